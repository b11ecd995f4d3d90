"""Sending one request to a provider, once. MLflow's providers give its address, its key and its form."""

import json
import os
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import requests
from cachetools import TTLCache
from requests.adapters import HTTPAdapter
from urllib3.exceptions import MaxRetryError

from alignment.errors import SamepageError
from alignment.judges.allowed_addresses import own_headers
from alignment.judges.definition import Definition
from alignment.judges.models import address_of, chat_url, provider_of
from alignment.judges.provider_errors import Refusal, without_secrets
from alignment.mlflow_internals.providers import MlflowProvider, is_supported_provider, workspace_headers
from alignment.workspace import workspace

CONNECT_SECONDS = 3
_OLLAMA_PORT = 11434
_ROLE_SECONDS = 600  # MLflow assumes an AWS role for 15 minutes.


class Unreachable(Exception):
    """No connection could be made."""


class Dropped(Exception):
    """The connection broke before the reply was whole."""


class TimedOut(Exception):
    """The request was sent, and no reply came in time."""


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    retry_after: str = ""


class HttpTransport:
    """Calls an address of the judge's own, MLflow's gateway, or a provider that MLflow knows."""

    def __init__(self, definition: Definition, connections: int, timeout: float) -> None:
        kind, name = provider_of(definition.model), definition.model.partition(":/")[2].lstrip("/")
        own, base_url = address_of(definition), definition.options.get("base_url")
        self._definition, self._timeout = definition, timeout
        # MLflow would build a client for each job, and each costs a new token.
        with workspace("The Databricks workspace") if kind == "databricks" else nullcontext() as client:
            # MLflow's Ollama provider speaks OpenAI's protocol and, unlike its OpenAI one, needs no key.
            self._provider = MlflowProvider("ollama" if own else kind, name, base_url, client)
        self._url = chat_url(own) if own else self._provider.url
        self._other_url = self._provider.other_url
        self._extra = workspace_headers() if kind == "gateway" else {}
        self._extra |= definition.options.get("extra_headers", {})
        self.secrets: Mapping[str, str] = self._headers()  # So that missing credentials end the job at once.
        self.is_ollama = kind == "ollama" or urlsplit(self._url).port == _OLLAMA_PORT
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=connections))
        # Every call goes to one host, and `requests` would else search the environment for each.
        found = self._session.merge_environment_settings(self._url, {}, None, None, None)
        self._session.proxies, self._session.verify = found["proxies"], found["verify"]
        self._session.auth, self._session.trust_env = requests.utils.get_netrc_auth(self._url), False

    @property
    def address(self) -> str:
        parts = urlsplit(self._url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def send(self, request: dict[str, Any]) -> Response:
        if "messages" not in request:
            url = self._url.replace("/chat/completions", "/embeddings")
            return self._post(url, {"model": self._provider.model, **request})
        body, url = self._provider.translated(request), self._url
        response = self._post(url, body)
        if response.status in (404, 405) and self._other_url and url != self._other_url:
            self._url = self._other_url  # As in MLflow, `base_url` may be the root of the API.
            return self._post(self._url, body)
        return response

    @cached_property
    def drops_images(self) -> bool:
        """Whether this is a model of Ollama's without vision, which would answer as if there were none."""
        if not self.is_ollama:
            return False
        url = self._url.partition("/v1")[0] + "/api/show"
        try:
            shown = json.loads(self._post(url, {"model": self._provider.model}).text)
            return "vision" not in shown["capabilities"]
        except (Unreachable, Dropped, TimedOut, ValueError, KeyError, TypeError):
            return False

    def close(self) -> None:
        self._session.close()

    def _headers(self) -> dict[str, str]:
        """They are read for each request, since a token can expire during a job."""
        if address_of(self._definition):
            return own_headers(self._definition)
        return {**self._provider.headers, **self._extra}

    def _post(self, url: str, body: Mapping[str, Any]) -> Response:
        self.secrets = headers = self._headers()
        try:
            # A redirect would carry the traces to an address that nobody named.
            timeout = (CONNECT_SECONDS, self._timeout)
            sent = self._session.post(url, json=body, headers=headers, timeout=timeout, allow_redirects=False)
        except requests.ReadTimeout as error:
            raise TimedOut from error
        except (requests.exceptions.InvalidHeader, UnicodeEncodeError):
            raise ValueError("its key holds a line break, a leading space or a foreign letter.") from None
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
            raise (Unreachable if isinstance(error.args[0], MaxRetryError) else Dropped) from error
        return Response(
            sent.status_code, sent.content.decode(errors="replace"), sent.headers.get("Retry-After", "")
        )


class BedrockTransport:
    """Calls Bedrock through boto3.

    MLflow's own client would retry by itself, unseen by the count and by Cancel.
    """

    secrets: Mapping[str, str] = {}

    def __init__(self, definition: Definition, connections: int, timeout: float) -> None:
        try:
            from botocore.config import Config  # type: ignore[import-untyped]
        except ImportError as error:
            raise SamepageError(f"{definition.model} needs boto3. Run `pip install boto3`.") from error
        self._name = definition.model.partition(":/")[2]
        self._provider = MlflowProvider("bedrock", self._name)
        self._config = Config(
            connect_timeout=CONNECT_SECONDS,
            read_timeout=timeout,
            max_pool_connections=connections,
            retries={"total_max_attempts": 1},
        )
        self._clients: TTLCache[None, Any] = TTLCache(1, _ROLE_SECONDS)
        self._lock = threading.Lock()
        self.address = self._client().meta.endpoint_url

    def send(self, request: dict[str, Any]) -> Response:
        from botocore import exceptions  # type: ignore[import-untyped]

        body = json.dumps(self._provider.translated(request))
        try:
            form = "application/json"
            sent = self._client().invoke_model(body=body, modelId=self._name, accept=form, contentType=form)
            return Response(200, sent["body"].read().decode(errors="replace"))
        except exceptions.ClientError as error:
            details = error.response["Error"]
            refusal = {"error": {"message": details.get("Message"), "code": details.get("Code")}}
            return Response(error.response["ResponseMetadata"]["HTTPStatusCode"], json.dumps(refusal))
        except exceptions.ReadTimeoutError as error:
            raise TimedOut from error
        except exceptions.ConnectionError as error:
            raise Unreachable from error
        except (exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            raise Dropped from error

    def close(self) -> None:
        self._clients.clear()

    def _client(self) -> Any:
        with self._lock:
            if (client := self._clients.get(None)) is None:
                client = self._clients[None] = self._provider.bedrock_client(self._config)
            return client


class LiteLLMTransport:
    """Calls the providers that MLflow does not know itself."""

    address = "LiteLLM"

    def __init__(self, definition: Definition, timeout: float) -> None:
        try:
            import litellm
        except ImportError as error:
            raise SamepageError(
                f"{definition.model} needs LiteLLM. Install Samepage with the extra `optimizers`."
            ) from error
        provider = provider_of(definition.model)
        if provider not in litellm.provider_list:
            raise SamepageError(f"Neither MLflow nor LiteLLM knows the provider of {definition.model}.")
        litellm.suppress_debug_info = True  # It would print to stdout, where `--json` does.
        self.secrets: Mapping[str, str] = {
            name: value for name, value in os.environ.items() if len(value) > 8
        }
        self._options = {
            "model": definition.model.replace(":/", "/", 1),
            "api_base": definition.options.get("base_url"),
            "extra_headers": definition.options.get("extra_headers"),
            "timeout": timeout,
            "max_retries": 0,
        }

    def send(self, request: dict[str, Any]) -> Response:
        import litellm
        import openai

        try:
            return Response(200, litellm.completion(**{**self._options, **request}).model_dump_json())
        except openai.APITimeoutError as error:
            raise TimedOut from error
        except openai.APIError as error:  # LiteLLM's errors are all of OpenAI's kinds.
            headers = getattr(error, "litellm_response_headers", None) or {}
            refusal = json.dumps({"error": {"message": error.message}})
            return Response(getattr(error, "status_code", 500), refusal, headers.get("retry-after", ""))

    def close(self) -> None:
        """Do nothing: LiteLLM keeps its own connections."""


def transport_for(
    definition: Definition, connections: int, timeout: float
) -> HttpTransport | BedrockTransport | LiteLLMTransport:
    """Return a way to `send` requests in OpenAI's form. Its `secrets` are settings that may hold a key."""
    provider = provider_of(definition.model)
    if provider == "bedrock":
        return BedrockTransport(definition, connections, timeout)
    if address_of(definition) or provider == "gateway" or is_supported_provider(provider):
        return HttpTransport(definition, connections, timeout)
    return LiteLLMTransport(definition, timeout)


def complaint(response: requests.Response, headers: Mapping[str, str]) -> str:
    """Return what the server said, without the key that some servers quote."""
    refusal = Refusal.of(response.status_code, response.text)
    return without_secrets(refusal.message if refusal else response.text, headers.items())

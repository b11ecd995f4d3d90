"""Apps behind HTTP: an OpenAI-compatible address, a Databricks serving endpoint or a Databricks App."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import mlflow
import requests
from mlflow.entities import LiveSpan, Trace
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from alignment.domain.reader import reply_text
from alignment.errors import SamepageError
from alignment.judges.models import chat_url, choose_model
from alignment.mlflow_internals.constants import SpanAttributeKey
from alignment.user_app.remote_traces import tracing_headers
from alignment.workspace import workspace

OnText = Callable[[str], None]

HISTORY = "history"  # The input that holds the earlier messages, as Chat records them.
KEY_VARIABLE = "SAMEPAGE_APP_KEY"
TIMEOUT_SECONDS = 300
MAX_CONCURRENCY = 64
APP_TRACE = "samepage.app_trace"  # An attribute of our span: the id of the trace that the app logged itself.


@dataclass(frozen=True)
class RemoteApp:
    """An app behind HTTP. It takes messages in `chat_field`, if known, and `settings` with every request."""

    name: str
    url: str
    headers: Callable[[], Mapping[str, str]]
    chat_field: str | None
    settings: Mapping[str, Any]

    def check(self, inputs: Mapping[str, Any]) -> None:
        self._body(inputs)

    def send(self, inputs: Mapping[str, Any], span: LiveSpan, on_text: OnText | None) -> Any:
        from alignment.judges.transport import CONNECT_SECONDS, complaint

        headers, body = self.headers(), self._body(inputs) | ({"stream": True} if on_text else {})
        try:
            # A redirect would carry the records and the key to an address that nobody named.
            with _session().post(
                self.url,
                json=body,
                headers={**tracing_headers(), **headers},
                timeout=(CONNECT_SECONDS, TIMEOUT_SECONDS),
                allow_redirects=False,
                stream=True,
            ) as response:
                if response.status_code != 200:
                    raise SamepageError(f"HTTP {response.status_code}: {complaint(response, headers)}")
                if on_text and "text/event-stream" in response.headers.get("Content-Type", ""):
                    return _streamed(response, span, on_text)
                return _without_tracing(response.json(), span)
        except json.JSONDecodeError as error:
            raise SamepageError(f"{self.url} did not answer with JSON.") from error
        except requests.RequestException as error:
            # Its message can quote the key.
            raise SamepageError(f"{self.url} could not be reached ({type(error).__name__}).") from None

    def _body(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if self.chat_field and (messages := as_messages(inputs)):
            inputs = {self.chat_field: messages}
        if self.chat_field and self.chat_field not in inputs:
            raise SamepageError(
                f"{self.name} takes `{self.chat_field}` or one text, but the record's inputs are "
                f"({', '.join(inputs)})."
            )
        return {**{name: value for name, value in inputs.items() if name != "stream"}, **self.settings}


def as_messages(inputs: Mapping[str, Any]) -> list[Any] | None:
    """Return one text, after its `history` if it has one, as chat messages. None for any other inputs."""
    history = inputs.get(HISTORY) or []
    asked = [value for name, value in inputs.items() if name != HISTORY]
    is_talk = isinstance(history, list) and all(isinstance(each, dict) and "role" in each for each in history)
    if is_talk and len(asked) == 1 and isinstance(asked[0], str):
        return [*history, {"role": "user", "content": asked[0]}]
    return None


def address_app(model: str, address: str) -> RemoteApp:
    address = choose_model(model, address)[1]["api_base"]

    def headers() -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if (key := os.environ.get(KEY_VARIABLE)) else {}

    return RemoteApp(f"{model}@{address}", chat_url(address), headers, "messages", {"model": model})


def endpoint_app(name: str) -> RemoteApp:
    with workspace(f"The serving endpoint '{name}'") as client:
        found: Any = client.api_client.do("GET", f"/api/2.0/serving-endpoints/{name}")
    task = found.get("task") or ""
    field = "input" if task.endswith("/responses") else "messages" if task.endswith("/chat") else None
    # An agent can return its own trace. The Foundation Model API refuses to be asked.
    is_plain = found.get("endpoint_type") == "FOUNDATION_MODEL_API"
    settings = {} if is_plain else {"databricks_options": {"return_trace": True}}
    url = f"{client.config.host}/serving-endpoints/{name}/invocations"
    return RemoteApp(f"endpoints:/{name}", url, client.config.authenticate, field, settings)


def databricks_app(name: str) -> RemoteApp:
    with workspace(f"The Databricks App '{name}'") as client:
        url = client.apps.get(name).url
    if not url:
        raise SamepageError(f"The Databricks App '{name}' has no address. Deploy it first.")
    return RemoteApp(f"apps:/{name}", f"{url}/invocations", client.config.authenticate, None, {})


@cache
def _session() -> requests.Session:
    # Only what the app turned away is sent again. After any other fault it may have acted already.
    retry = Retry(4, 1, 0, allowed_methods=None, status_forcelist=(429, 503), backoff_factor=0.5)
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(MAX_CONCURRENCY, MAX_CONCURRENCY, retry.new(raise_on_status=False)))
    return session


def _streamed(response: requests.Response, span: LiveSpan, on_text: OnText) -> str:
    """Return the text of server-sent events, in the Chat Completions, ChatAgent or Responses form."""
    pieces, finished = [], []
    for line in response.iter_lines(chunk_size=None):
        if not line.startswith(b"data:") or (data := line[5:].strip()) == b"[DONE]":
            continue
        event = _without_tracing(json.loads(data), span)
        if event.get("error"):
            raise SamepageError(f"The app broke off its reply: {str(event['error'])[:300]}")
        delta = next(iter(event.get("choices") or [event])).get("delta")
        if isinstance(delta, dict):
            delta = delta.get("content")
        if isinstance(delta, str) and event.get("type") in (None, "response.output_text.delta"):
            pieces.append(delta)
            on_text(delta)
        elif event.get("type") == "response.output_item.done":
            finished.append(event["item"])
    return "".join(pieces) or reply_text({"output": finished})


def _pop_trace_id(reply: dict[str, Any]) -> Any:
    """Take out the trace id that MLflow's AgentServer adds to a reply, or streams as an event of its own."""
    if not isinstance(metadata := reply.get("metadata"), dict) or "trace_id" not in metadata:
        return reply.get("trace_id")
    if len(metadata) == 1:
        del reply["metadata"]
    return metadata.pop("trace_id")


def _without_tracing(reply: Any, span: LiveSpan) -> Any:
    """Move the app's own trace or its id, and else its use of tokens, from its reply to the span."""
    if not isinstance(reply, dict):
        return reply
    if trace_id := _pop_trace_id(reply):
        span.set_attribute(APP_TRACE, trace_id)
    if trace := (reply.pop("databricks_output", None) or {}).get("trace"):
        span.set_attribute(APP_TRACE, Trace.from_dict(trace).info.trace_id)
        mlflow.add_trace(trace, span)
    elif {"prompt_tokens", "completion_tokens"} <= (usage := reply.get("usage") or {}).keys():
        read, written = usage["prompt_tokens"], usage["completion_tokens"]
        tokens = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        span.set_attributes({SpanAttributeKey.CHAT_USAGE: tokens, SpanAttributeKey.MODEL: reply.get("model")})
    return reply

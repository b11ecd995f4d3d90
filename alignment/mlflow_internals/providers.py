"""MLflow's model providers: where a request goes, with which key, and in which form."""

import json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.gateway.constants import MLFLOW_GATEWAY_CALLER_HEADER, GatewayCaller
    from mlflow.gateway.exceptions import AIGatewayException
    from mlflow.gateway.provider_registry import is_supported_provider
    from mlflow.gateway.providers.anthropic import AnthropicAdapter
    from mlflow.gateway.providers.gemini import GeminiAdapter
    from mlflow.gateway.providers.sap_ai_core import SapAiCoreAdapter
    from mlflow.gateway.providers.vertex_ai import _classify_model
    from mlflow.metrics.genai.model_utils import _get_provider_instance
    from mlflow.utils.workspace_context import get_request_workspace
    from mlflow.utils.workspace_utils import WORKSPACE_HEADER_NAME

_ADAPTERS = {
    "anthropic": AnthropicAdapter,
    "bedrock": AnthropicAdapter,
    "claude": AnthropicAdapter,
    "gemini": GeminiAdapter,
    "sap-ai-core": SapAiCoreAdapter,
}


class MlflowProvider:
    """One model at one of MLflow's providers. Without a `workspace`, Databricks' builds its own client."""

    def __init__(self, kind: str, name: str, base_url: str | None = None, workspace: Any = None) -> None:
        self._kind, self._base_url = kind, base_url
        self._mlflow: Any = _get_provider_instance(kind, name, base_url=base_url)
        if workspace:
            setattr(self._mlflow, "_workspace_client", workspace)  # noqa: B010

    @property
    def model(self) -> str:
        return str(self._mlflow.config.model.name)

    @property
    def url(self) -> str:
        return str(self._base_url or self._mlflow.get_endpoint_url("llm/v1/chat"))

    @property
    def other_url(self) -> str | None:
        """Where MLflow tries next if `base_url` is only the root of the API. Before 3.19 it does not."""
        from mlflow.genai.judges.adapters import gateway_adapter

        find = getattr(gateway_adapter, "_get_base_url_fallback_endpoint", None)
        return find(self._kind, self._mlflow, self._base_url) if find and self._base_url else None

    @property
    def headers(self) -> dict[str, str]:
        headers = dict(self._mlflow.headers or {})
        if self._kind == "gateway":
            headers[MLFLOW_GATEWAY_CALLER_HEADER] = GatewayCaller.JUDGE.value
        return headers

    def translated(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Put a request that is in OpenAI's form into the provider's."""
        copy = json.loads(json.dumps({key: value for key, value in request.items() if key != "messages"}))
        messages = [dict(message) for message in request["messages"]]  # The adapters change what they get.
        adapter, config = self._mlflow.adapter_class, self._mlflow.config
        return dict(adapter.chat_to_model({"messages": messages, **copy}, config))

    def bedrock_client(self, config: Any) -> Any:
        import boto3  # type: ignore[import-untyped]

        with relied_on():
            session_args, client_args = (
                self._mlflow._construct_session_args,
                self._mlflow._construct_client_args,
            )
        session = boto3.Session(**session_args())
        return session.client("bedrock-runtime", config=config, **client_args(session))


def workspace_headers() -> dict[str, str]:
    """Name this thread's MLflow workspace to the gateway."""
    return {WORKSPACE_HEADER_NAME: name} if (name := get_request_workspace()) else {}


def adapter_of(provider: str, model: str) -> Any:
    """Give MLflow's translation, for the providers that do not take OpenAI's form as it is."""
    return _ADAPTERS.get(_classify_model(model) if provider == "vertex_ai" else provider)


def config_of(model: str) -> Any:
    """Give as much of a provider's configuration as an adapter reads."""
    return SimpleNamespace(model=SimpleNamespace(name=model))

"""The models that a judge may use, and how one with an address of its own is stored."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from alignment.errors import SamepageError
from alignment.judges.definition import Definition

# Registration drops `base_url`, which would send an `openai:/` judge to OpenAI. Plain MLflow passes this
# provider to LiteLLM, which speaks OpenAI's protocol to LLAMAFILE_API_BASE, or else to loopback.
OWN_ADDRESS = "llamafile"
OWN_ADDRESS_KEY = "SAMEPAGE_MODEL_KEY"
DATABRICKS_JUDGE = "databricks"  # The model that Databricks manages for judges. It has no name of its own.
_CHAT_PATH = "/chat/completions"
_DEFAULT_EMBEDDER = "openai:/text-embedding-3-small"


@dataclass(frozen=True)
class Provider:
    """A provider of models.

    `variables` must all be set, the key first. MLflow's judges read the same ones.
    """

    title: str
    example: str
    variables: tuple[str, ...] = ()

    @property
    def missing(self) -> list[str]:
        return [name for name in self.variables if not os.environ.get(name)]

    @property
    def is_set_up(self) -> bool:
        """Whether the environment shows that the operator means to use this provider."""
        return bool(self.variables) and not self.missing


PROVIDERS = {
    "local": Provider("Embedded (no key)", "google/flan-t5-base"),
    "openai": Provider("OpenAI", "gpt-4.1-mini", ("OPENAI_API_KEY",)),
    "anthropic": Provider("Anthropic", "claude-haiku-4-5", ("ANTHROPIC_API_KEY",)),
    "gemini": Provider("Gemini", "gemini-3.5-flash", ("GEMINI_API_KEY",)),
    "azure": Provider(
        "Azure OpenAI", "the deployment's name", ("AZURE_API_KEY", "AZURE_API_BASE", "AZURE_API_VERSION")
    ),
    "bedrock": Provider("Amazon Bedrock", "global.anthropic.claude-haiku-4-5-20251001-v1:0"),
    "vertex_ai": Provider("Vertex AI", "gemini-3.5-flash", ("VERTEX_PROJECT",)),
    "openrouter": Provider("OpenRouter", "openai/gpt-4.1-mini", ("OPENROUTER_API_KEY",)),
    "groq": Provider("Groq", "openai/gpt-oss-120b", ("GROQ_API_KEY",)),
    "mistral": Provider("Mistral", "mistral-small-latest", ("MISTRAL_API_KEY",)),
    "deepseek": Provider("DeepSeek", "deepseek-v4-flash", ("DEEPSEEK_API_KEY",)),
    "xai": Provider("xAI", "grok-4.7", ("XAI_API_KEY",)),
    "togetherai": Provider("Together AI", "zai-org/GLM-5.3-Flash", ("TOGETHERAI_API_KEY",)),
    "sap-ai-core": Provider("SAP AI Core", "the model's name", ("MLFLOW_GENAI_JUDGE_BASE_URL",)),
    "typesafe": Provider("TypeSafe", "the model's name", ("TYPESAFE_API_KEY",)),
    "ollama": Provider("Ollama", "llama3.2"),
    "databricks": Provider("Databricks", "the serving endpoint's name"),
    "gateway": Provider("MLflow AI Gateway", "the endpoint's name"),
    OWN_ADDRESS: Provider("OpenAI-compatible address", "the model's name on that server"),
}


def choose_model(model: str, address: str | None = None) -> tuple[str, dict[str, Any]]:
    """Return the model URI and inference parameters to store for what the user typed."""
    model = model.strip()
    provider, separator, name = model.partition(":/")
    if address:
        name = name if separator else model
        if not name or provider == "local":
            raise SamepageError("Name the model that the server at this address should run.")
        return f"{OWN_ADDRESS}:/{name}", {"api_base": _checked_address(address)}
    if provider == OWN_ADDRESS:
        raise SamepageError(
            "Give the address of the OpenAI-compatible server, such as http://localhost:8000/v1."
        )
    is_named = name.strip("/ ") and (provider_of(model) in PROVIDERS or _is_litellms(provider, name))
    if not is_named and model != DATABRICKS_JUDGE:
        names = ", ".join(each for each in PROVIDERS if each != OWN_ADDRESS)
        raise SamepageError(
            f"'{model}' is not a model. Write PROVIDER:/NAME, such as openai:/gpt-4.1-mini, or give a name "
            f"and an address. The providers are {names}, and LiteLLM's with the extra `optimizers`."
        )
    return model, {}


def _is_litellms(provider: str, name: str) -> bool:
    """Whether MLflow would hand the model to LiteLLM, which takes an address in a name as a place to call."""
    from alignment.mlflow_internals.providers import is_supported_provider

    if is_supported_provider(provider) or "://" in name or not find_spec("litellm"):
        return False
    import litellm

    return provider in litellm.provider_list


def provider_of(model: str) -> str:
    provider = model.partition(":/")[0]
    return "bedrock" if provider == "amazon-bedrock" else provider


def is_chat_model(definition: Definition) -> bool:
    """Tell whether the judge's requests are chat requests.

    MLflow sends the others with clients of their own.
    """
    return not (
        definition.model == DATABRICKS_JUDGE
        or provider_of(definition.model) in ("local", "typesafe", "endpoints")
        or definition.options.get("model_api") == "decisions"
    )


@cache
def catalogue_entry(model: str) -> Mapping[str, Any] | None:
    """Return what the catalogue that MLflow ships says of a model: its prices, and what it can take."""
    from alignment.mlflow_internals.catalogue import get_models

    provider, name = provider_of(model), model.partition(":/")[2]
    if not name:
        return None
    entries = get_models({"togetherai": "together_ai", "sap-ai-core": "sap"}.get(provider, provider))
    return next((each for each in entries if each["model"] == name), None)


def require_vision(definition: Definition) -> None:
    """Raise unless the model may take images. One that MLflow's catalogue does not list is left to refuse."""
    # The catalogue has gaps for Databricks, and a deployment on Azure can have any model's name.
    is_listed = provider_of(definition.model) not in ("databricks", "azure")
    entry = catalogue_entry(definition.model) if is_listed else None
    if not is_chat_model(definition) or (entry and not entry["supports_vision"]):
        raise SamepageError(f"The trace has an image, which {describe_model(definition)} cannot see.")


def with_model(definition: Definition, model: str, address: str | None = None) -> Definition:
    """Return the same judge on another model. The old model's parameters do not carry over."""
    uri, parameters = choose_model(model, address)
    options = {key: v for key, v in definition.options.items() if key not in ("model_api", "extra_headers")}
    return replace(definition, model=uri, inference_params=parameters, options=options)


def address_of(definition: Definition) -> str | None:
    is_own = definition.model.startswith(f"{OWN_ADDRESS}:/")
    return definition.inference_params.get("api_base") if is_own else None


def chat_url(address: str) -> str:
    return address.rstrip("/") + _CHAT_PATH


def describe_model(definition: Definition) -> str:
    address = address_of(definition)
    return (
        f"{definition.model.partition(':/')[2]} at {address}" if address else definition.model or "no model"
    )


def require_model(definition: Definition) -> None:
    """Raise unless the judge names a model that it can use.

    MLflow would pick a provider for a built-in that names none, and send it the traces.
    """
    if not definition.model:
        raise SamepageError(
            f"'{definition.name}' names no model, and Samepage will not pick a provider for your data. "
            "Choose one on the Judges screen, or with `samepage judges set-model`."
        )
    embedder = definition.memory.get("embedding_model")
    if embedder == _DEFAULT_EMBEDDER and not definition.model.startswith("openai:/"):
        raise SamepageError(
            f"'{definition.name}' would send each trace to {_DEFAULT_EMBEDDER}, which is MemAlign's default "
            "and not the judge's provider. Align it in MLflow with another embedding_model."
        )
    if provider_of(definition.model) == "bedrock" and "anthropic." not in definition.model:
        raise SamepageError(
            f"On Bedrock, MLflow's judges can call only Anthropic's models, which {definition.model} is not. "
            "Put it behind MLflow's AI Gateway, and name that endpoint."
        )
    if definition.builtin and definition.is_embedded:
        raise SamepageError(
            "MLflow's built-in judges need a chat model, which the embedded one is not. Name another model, "
            "or create a judge from a question."
        )


def require_key(definition: Definition) -> None:
    provider = PROVIDERS.get(provider_of(definition.model))
    if provider and (missing := provider.missing):
        needs = "a key" if missing[0].endswith("_KEY") else "a setting"
        raise SamepageError(
            f"{definition.model} needs {needs}. Set {' and '.join(missing)} and start Samepage again."
        )


def _checked_address(address: str) -> str:
    address = address.strip().rstrip("/").removesuffix(_CHAT_PATH)
    try:
        parts = urlsplit(address)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise SamepageError("The address must look like http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise SamepageError(
            f"The address is stored, so it cannot hold a key or a query. Put a key in {OWN_ADDRESS_KEY}."
        )
    return address

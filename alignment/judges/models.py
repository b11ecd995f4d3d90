"""The models that a judge may use, and how one with an address of its own is stored."""

import os
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from alignment.errors import SamepageError
from alignment.judges.definition import Definition

# Registration drops `base_url`, which would send an `openai:/` judge to OpenAI. Plain MLflow passes this
# provider to LiteLLM, which speaks OpenAI's protocol to LLAMAFILE_API_BASE, or else to loopback.
OWN_ADDRESS = "llamafile"
OWN_ADDRESS_KEY = "SAMEPAGE_MODEL_KEY"
_CHAT_PATH = "/chat/completions"
_DEFAULT_EMBEDDER = "openai:/text-embedding-3-small"


@dataclass(frozen=True)
class Provider:
    title: str
    example: str
    key_variable: str | None = None


PROVIDERS = {
    "local": Provider("Embedded (no key)", "google/flan-t5-base"),
    "openai": Provider("OpenAI", "gpt-4.1-mini", "OPENAI_API_KEY"),
    "anthropic": Provider("Anthropic", "claude-haiku-4-5", "ANTHROPIC_API_KEY"),
    "ollama": Provider("Ollama", "llama3.2"),
    "databricks": Provider("Databricks", "the serving endpoint's name"),
    "gateway": Provider("MLflow AI Gateway", "the endpoint's name"),
    OWN_ADDRESS: Provider("OpenAI-compatible address", "the model's name on that server"),
}


def choose_model(model: str, address: str | None = None) -> tuple[str, dict[str, Any]]:
    """The model URI and inference parameters to store for what the user typed."""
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
    if provider not in PROVIDERS or not name.strip("/ "):
        forms = ", ".join(f"{each}:/NAME" for each in PROVIDERS if each != OWN_ADDRESS)
        raise SamepageError(f"'{model}' is not a model. Write one of {forms}, or give a name and an address.")
    return model, {}


def with_model(definition: Definition, model: str, address: str | None = None) -> Definition:
    """The same judge on another model. The old model's parameters do not carry over."""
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
    """MLflow would pick a provider for a built-in that names none, and send it the traces."""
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
    if definition.builtin and definition.is_embedded:
        raise SamepageError(
            "MLflow's built-in judges need a chat model, which the embedded one is not. Name another model, "
            "or create a judge from a question."
        )


def require_key(definition: Definition) -> None:
    provider = PROVIDERS.get(definition.model.partition(":/")[0])
    if provider and provider.key_variable and not os.environ.get(provider.key_variable):
        raise SamepageError(
            f"{definition.model} needs a key. Set {provider.key_variable} and start Samepage again."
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

"""Requests that ask for no verdict: an optimizer's requests for guidelines and for embeddings.

Each is sent to a judge's model, and retried, counted and remembered like a verdict.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from alignment.domain.digest import digest
from alignment.judges.definition import Definition
from alignment.judges.models import OWN_ADDRESS, is_chat_model, provider_of
from alignment.judges.replies import after_thinking
from alignment.judges.usage import CallTally

if TYPE_CHECKING:
    from alignment.judges.client import ModelClient

# They give embeddings in OpenAI's form.
EMBEDDING_PROVIDERS = ("openai", "azure", "mistral", "openrouter", "ollama", "databricks", OWN_ADDRESS)

_FOR_VERDICTS = ("max_tokens", "max_completion_tokens", "response_format")


@dataclass(frozen=True)
class ChatRequest:
    """Messages in OpenAI's form, answered with text. A stored answer is reused only within its `scope`."""

    messages: Sequence[Mapping[str, Any]]
    response_format: Mapping[str, Any] | None = None
    scope: str = "chat"

    def send(self, client: "ModelClient", tally: CallTally) -> str:
        return after_thinking(client.chat({**_parameters(client.definition), **self._body}, tally).text)

    def key(self, model: Definition) -> str:
        """Name the answer in a log. Logs of earlier releases use this recipe, so it must not change."""
        asked = digest(
            self.scope, "A chat request: {{ inputs }}", model.model, "str", _parameters(model), {}, None
        )
        return digest(asked, {"request": digest(self._body)})

    @property
    def _body(self) -> dict[str, Any]:
        schema = {"response_format": self.response_format} if self.response_format else {}
        return {"messages": list(self.messages), **schema}


@dataclass(frozen=True)
class EmbeddingRequest:
    """Texts, answered with a vector for each."""

    texts: Sequence[str]

    def send(self, client: "ModelClient", tally: CallTally) -> list[list[float]]:
        return [[round(number, 4) for number in vector] for vector in client.embed(self.texts, tally)]

    def key(self, model: Definition) -> str:
        return digest(model.model, model.inference_params, self.texts)


ModelRequest = ChatRequest | EmbeddingRequest


def takes_requests(model: Definition) -> bool:
    """Tell whether the judge's model can also be sent these.

    Only OpenAI's and Gemini's both decide and chat.
    """
    is_both = provider_of(model.model) in ("openai", "gemini")
    return is_chat_model(replace(model, options={}) if is_both else model)


def _parameters(model: Definition) -> dict[str, Any]:
    return {name: value for name, value in model.inference_params.items() if name not in _FOR_VERDICTS}

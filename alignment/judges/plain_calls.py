"""Requests that ask for no verdict, such as an optimizer's request for guidelines or for embeddings.

Each takes the form of a definition and a reading, so that it is sent, retried and counted like a verdict.
"""

import uuid
from typing import TYPE_CHECKING, Any

from alignment.judges.answer import Answer, Reading
from alignment.judges.definition import Definition
from alignment.judges.models import OWN_ADDRESS, is_chat_model
from alignment.judges.replies import after_thinking
from alignment.judges.usage import Tally
from alignment.labels.case import Case

if TYPE_CHECKING:
    from alignment.judges.client import ModelClient

# They give embeddings in OpenAI's form.
EMBEDDING_PROVIDERS = (
    "openai",
    "azure",
    "mistral",
    "openrouter",
    "togetherai",
    "ollama",
    "databricks",
    OWN_ADDRESS,
)

_CHAT = "A chat request: {{ inputs }}"
_EMBEDDINGS = "An embeddings request: {{ inputs }}"
_FOR_VERDICTS = ("max_tokens", "max_completion_tokens", "response_format")


def chat_on(model: Definition, *, afresh: bool) -> Definition:
    """Answers with text. With `afresh`, no stored answer will do."""
    parameters = {key: value for key, value in model.inference_params.items() if key not in _FOR_VERDICTS}
    route = {key: value for key, value in model.options.items() if key in ("base_url", "extra_headers")}
    return Definition(
        uuid.uuid4().hex if afresh else "chat", _CHAT, model.model, str, parameters, None, route
    )


def can_write(model: Definition) -> bool:
    """Whether the judge's model also takes chat requests. Those for decisions on Databricks do not."""
    is_service = model.options.get("model_api") == "decisions" and model.model.startswith(
        ("databricks", "gateway")
    )
    return is_chat_model(chat_on(model, afresh=False)) and not is_service


def embeddings_on(model: Definition) -> Definition:
    """Answers with a vector for each text of the request's `input`."""
    return Definition("embeddings", _EMBEDDINGS, model.model, list[list[float]], model.inference_params)


def request(**body: Any) -> Reading:
    """`body` is in OpenAI's form, without the model."""
    return Reading(Case("request", inputs={key: value for key, value in body.items() if value}))


def is_plain_call(definition: Definition) -> bool:
    return definition.instructions in (_CHAT, _EMBEDDINGS)


def plain_call(client: "ModelClient", reading: Reading, tally: Tally) -> Answer:
    if client.definition.instructions == _EMBEDDINGS:
        vectors = client.embed(reading.case.inputs["input"], tally)
        return Answer([[round(number, 4) for number in vector] for vector in vectors])
    reply = client.chat({**client.definition.inference_params, **reading.case.inputs}, tally)
    return Answer(after_thinking(reply.text))

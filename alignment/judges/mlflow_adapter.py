"""Routes the chat requests of MLflow's judges through our model client.

MLflow still writes each prompt, its schema and its tools, and turns the answer into feedback. Its own sending
ignores Retry-After, has no settings, and misreads a model that thinks aloud.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.types.llm import ChatMessage

from alignment.errors import SamepageError
from alignment.judges.client import ModelClient, Refused
from alignment.judges.provider_errors import is_too_long
from alignment.judges.replies import is_misread_by_mlflow, json_in
from alignment.judges.usage import CallTally
from alignment.mlflow_internals.constants import MLFLOW_JUDGE_MAX_ITERATIONS
from alignment.mlflow_internals.judges import JudgeCall, intercepted, refusal, without_oldest_tool_call

Images = Sequence[tuple[str, str]]  # Each is a caption and a data URL.


def routed(client: ModelClient, tally: CallTally, images: Images = ()) -> AbstractContextManager[None]:
    """Send the chat requests that MLflow's judges make in this thread to the client's model, and no other."""
    return intercepted(partial(_answer, client, tally, images))


def _answer(client: ModelClient, tally: CallTally, images: Images, call: JudgeCall) -> tuple[str, int, int]:
    if call.base_url and call.base_url != client.definition.options.get("base_url"):
        raise SamepageError("This judge holds an address that Samepage cannot check, so it is not called.")
    schema, messages = call.response_format, _with_images(call.messages, images)
    for _ in range(most_calls := MLFLOW_JUDGE_MAX_ITERATIONS.get()):
        try:
            reply = client.chat(call.request(messages), tally)
        except Refused as error:
            if is_too_long(str(error)) and (fewer := without_oldest_tool_call(messages)):
                messages = fewer
                continue
            raise MlflowException(str(error)) from refusal(error.refusal.status, error.refusal.message)
        if not reply.tool_calls:
            answer = json_in(reply.text, schema.model_fields) if schema else json_in(reply.text)
            tally.is_misread_by_mlflow |= is_misread_by_mlflow(reply, answer)
            return answer, reply.input_tokens, reply.output_tokens
        messages = [*messages, *call.run_tools(reply.text, reply.tool_calls)]
        if call.is_nearly_full(reply.input_tokens):
            messages = without_oldest_tool_call(messages) or messages
    raise SamepageError(f"The judge gave no verdict in {most_calls} calls (MLFLOW_JUDGE_MAX_ITERATIONS).")


def _with_images(messages: Sequence[ChatMessage], images: Images) -> list[ChatMessage]:
    """Return the messages with the images after the first user message's text, in OpenAI's form."""
    first = next(place for place, message in enumerate(messages) if message.role == "user")
    text = str(messages[first].content)
    parts: list[dict[str, Any]] = [{"type": "text", "text": text}]
    for caption, url in images:
        parts += [{"type": "text", "text": caption}, {"type": "image_url", "image_url": {"url": url}}]
    return [*messages[:first], ChatMessage("user", parts if images else text), *messages[first + 1 :]]

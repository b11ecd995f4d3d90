"""Routes the chat requests of MLflow's judges through our model client.

MLflow still writes each prompt, its schema and its tools, and turns the answer into feedback. Its own sending
ignores Retry-After, has no settings, and misreads a model that thinks aloud. So inside `routed`, and only
there, three methods of its `GatewayAdapter` are ours.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mlflow.environment_variables import MLFLOW_JUDGE_MAX_ITERATIONS
from mlflow.exceptions import MlflowException
from mlflow.genai.judges.adapters import gateway_adapter
from mlflow.genai.judges.adapters.gateway_adapter import GatewayAdapter, InvokeOutput
from mlflow.genai.judges.adapters.utils import ChatCompletionError
from mlflow.genai.judges.tools import list_judge_tools
from mlflow.genai.judges.utils.tool_calling_utils import _process_tool_calls, _remove_oldest_tool_call_pair
from mlflow.types.llm import ChatMessage

from alignment.errors import SamepageError
from alignment.judges.client import ModelClient, Refused
from alignment.judges.images import with_images
from alignment.judges.refusals import is_too_long
from alignment.judges.replies import Reply, is_misread_by_mlflow, json_in
from alignment.judges.usage import Tally

_route: ContextVar[tuple[ModelClient, Tally] | None] = ContextVar("route", default=None)
_mlflow: dict[str, Any] = dict(vars(GatewayAdapter))


@contextmanager
def routed(client: ModelClient, tally: Tally) -> Iterator[None]:
    """Send the chat requests that MLflow's judges make in this thread to the client's model, and no other."""
    token = _route.set((client, tally))
    try:
        yield
    finally:
        _route.reset(token)


def _is_applicable(cls: type[GatewayAdapter], model_uri: str, prompt: Any) -> bool:
    return bool(_route.get() or _mlflow["is_applicable"].__func__(cls, model_uri, prompt))


def _invoke(self: GatewayAdapter, input_params: Any) -> Any:
    return _mlflow["_invoke_with_tools" if _route.get() else "_invoke"](self, input_params)


def _invoke_and_handle_tools(self: GatewayAdapter, **call: Any) -> Any:
    if not (route := _route.get()):
        return _mlflow["_invoke_and_handle_tools"](self, **call)
    client, tally = route
    if call.get("base_url") and call["base_url"] != client.definition.options.get("base_url"):
        raise SamepageError("This judge holds an address that Samepage cannot check, so it is not called.")
    schema, trace = call.get("response_format"), call["trace"]
    tools = [tool.get_definition().to_dict() for tool in list_judge_tools()] if trace else None
    most_tokens = gateway_adapter._get_max_context_tokens(call["provider"], call["model_name"])
    messages = _with_images(call["messages"])
    for _ in range(most_calls := MLFLOW_JUDGE_MAX_ITERATIONS.get()):
        request = gateway_adapter._build_request(messages, tools, schema, True, call.get("inference_params"))
        try:
            reply = client.chat(request, tally)
        except Refused as error:
            if is_too_long(str(error)) and (fewer := _remove_oldest_tool_call_pair(messages)):
                messages = fewer
                continue
            # By this cause MLflow knows a gateway's endpoint that serves decisions, and asks it again as one.
            cause = ChatCompletionError(error.refusal.status, error.refusal.message)
            raise MlflowException(str(error)) from cause
        if not reply.tool_calls:
            answer = json_in(reply.text, schema.model_fields) if schema else json_in(reply.text)
            tally.is_misread_by_mlflow |= is_misread_by_mlflow(reply, answer)
            return InvokeOutput(answer, None, reply.input_tokens, reply.output_tokens)
        asked = _assistant_message(reply)
        messages = [*messages, asked, *_process_tool_calls(asked.tool_calls or [], trace)]
        if gateway_adapter._should_proactively_prune({"prompt_tokens": reply.input_tokens}, most_tokens):
            messages = _remove_oldest_tool_call_pair(messages) or messages
    raise SamepageError(f"The judge gave no verdict in {most_calls} calls (MLFLOW_JUDGE_MAX_ITERATIONS).")


def _with_images(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    first = next(place for place, message in enumerate(messages) if message.role == "user")
    with_them = ChatMessage("user", with_images(str(messages[first].content)))
    return [*messages[:first], with_them, *messages[first + 1 :]]


def _assistant_message(reply: Reply) -> ChatMessage:
    calls: list[Any] = [
        {"id": call["id"], "function": {key: call["function"][key] for key in ("name", "arguments")}}
        for call in reply.tool_calls
    ]
    message = ChatMessage("assistant", reply.text or None, tool_calls=calls)
    signatures = [call.get("thought_signature") for call in reply.tool_calls]  # Gemini wants them back.
    setattr(message, gateway_adapter._THOUGHT_SIGNATURES_ATTR, signatures)
    return message


for _name, _ours in {
    "is_applicable": classmethod(_is_applicable),
    "_invoke": _invoke,
    "_invoke_and_handle_tools": _invoke_and_handle_tools,
}.items():
    setattr(GatewayAdapter, _name, _ours)

"""The patch that hands the chat requests of MLflow's judges to us, and the helpers that answering them takes.

Inside `intercepted`, and only there, three methods of MLflow's `GatewayAdapter` are ours.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from mlflow.entities import Trace
from mlflow.genai.judges import make_judge
from mlflow.types.llm import ChatMessage

from alignment.mlflow_internals.reply_schemas import cache_reply_schemas
from alignment.mlflow_internals.versions import UnsupportedMlflow, relied_on

with relied_on():
    from mlflow.genai.judges.adapters import gateway_adapter
    from mlflow.genai.judges.adapters.gateway_adapter import (
        GatewayAdapter,
        InvokeOutput,
        _build_request,
        _get_max_context_tokens,
        _should_proactively_prune,
    )
    from mlflow.genai.judges.adapters.utils import ChatCompletionError, get_adapter, is_response_format_error
    from mlflow.genai.judges.tools import list_judge_tools
    from mlflow.genai.judges.utils.parsing_utils import _strip_markdown_code_blocks as strip_code_blocks
    from mlflow.genai.judges.utils.tool_calling_utils import _process_tool_calls
    from mlflow.genai.judges.utils.tool_calling_utils import (
        _remove_oldest_tool_call_pair as without_oldest_tool_call,
    )
    from mlflow.genai.utils.message_utils import pydantic_to_response_format
    from mlflow.genai.utils.trace_utils import extract_retrieval_context_from_trace

    _their_is_applicable = GatewayAdapter.is_applicable
    _their_invoke, _their_invoke_with_tools = GatewayAdapter._invoke, GatewayAdapter._invoke_with_tools
    _their_handle_tools = GatewayAdapter._invoke_and_handle_tools

_PROBE_MODEL, _PROBE_ADDRESS = "samepage:/probe", "probe"  # Neither leads anywhere.


@dataclass(frozen=True)
class JudgeCall:
    """What a judge asks of its model. `trace` is given to a judge that reads it through tools."""

    provider: str
    model_name: str
    messages: list[ChatMessage]
    trace: Trace | None
    response_format: Any
    inference_params: dict[str, Any] | None
    base_url: str | None

    def request(self, messages: list[ChatMessage]) -> dict[str, Any]:
        """Build the request as MLflow does, in OpenAI's form."""
        tools = [tool.get_definition().to_dict() for tool in list_judge_tools()] if self.trace else None
        return _build_request(messages, tools, self.response_format, True, self.inference_params)

    def run_tools(self, text: str, calls: Sequence[Mapping[str, Any]]) -> list[ChatMessage]:
        """Give the model's message that asked for these tools, and then their results."""
        plain: list[Any] = [
            {"id": call["id"], "function": {key: call["function"][key] for key in ("name", "arguments")}}
            for call in calls
        ]
        asked = ChatMessage("assistant", text or None, tool_calls=plain)
        # Gemini wants its signatures back, which MLflow sends from 3.19 on.
        if attribute := getattr(gateway_adapter, "_THOUGHT_SIGNATURES_ATTR", None):
            setattr(asked, attribute, [call.get("thought_signature") for call in calls])
        return [asked, *_process_tool_calls(asked.tool_calls or [], self.trace)]

    def is_nearly_full(self, input_tokens: int) -> bool:
        most = _get_max_context_tokens(self.provider, self.model_name)
        return _should_proactively_prune({"prompt_tokens": input_tokens}, most)


# It gives the answer's JSON, and the tokens read and written.
Answerer = Callable[[JudgeCall], tuple[str, int, int]]

_answerer: ContextVar[Answerer | None] = ContextVar("answerer", default=None)


@contextmanager
def intercepted(answerer: Answerer) -> Iterator[None]:
    """Have `answerer` answer the chat requests that MLflow's judges make in this thread."""
    token = _answerer.set(answerer)
    try:
        yield
    finally:
        _answerer.reset(token)


@cache
def require_interception(model: str) -> None:
    """Raise unless a judge's request for this model would reach us. Caps and addresses depend on that.

    Names that still exist prove little, so a judge is run, with no trace and on a model that does not exist.
    """
    seen: list[JudgeCall] = []

    def stop(call: JudgeCall) -> tuple[str, int, int]:
        seen.append(call)
        raise InterruptedError

    with intercepted(stop), suppress(Exception):
        if isinstance(get_adapter(model, ""), GatewayAdapter):
            make_judge("probe", "{{ outputs }}", _PROBE_MODEL, base_url=_PROBE_ADDRESS)(outputs="probe")
    if [call.base_url for call in seen] != [_PROBE_ADDRESS]:
        raise UnsupportedMlflow(
            "its judges send their requests in a new way, which would pass by caps and addresses. "
            "No trace was sent"
        )


def refusal(status: int, message: str) -> Exception:
    """Make the cause by which MLflow knows a gateway's endpoint that serves decisions, and asks it again."""
    return ChatCompletionError(status, message)


def load_memory(judge: Any) -> None:
    """Load a MemAlign judge's examples now, where it would on first use."""
    with relied_on():
        load = judge._lazy_init
    load()


def embedding_model_of(judge: Any) -> str:
    return str(judge._embedding_model)


def _is_applicable(cls: type[GatewayAdapter], model_uri: str, prompt: Any) -> bool:
    return bool(_answerer.get() or _their_is_applicable(model_uri, prompt))


def _invoke(self: GatewayAdapter, input_params: Any) -> Any:
    return (_their_invoke_with_tools if _answerer.get() else _their_invoke)(self, input_params)


def _invoke_and_handle_tools(self: GatewayAdapter, *arguments: Any, **call: Any) -> Any:
    if not (answerer := _answerer.get()):
        return _their_handle_tools(self, *arguments, **call)
    call.setdefault("base_url", None)  # Not passed where a built-in asks which tools a trace had.
    answer, read, written = answerer(JudgeCall(*(call[name] for name in JudgeCall.__annotations__)))
    return InvokeOutput(answer, None, read, written)


for _name, _ours in {
    "is_applicable": classmethod(_is_applicable),
    "_invoke": _invoke,
    "_invoke_and_handle_tools": _invoke_and_handle_tools,
}.items():
    setattr(GatewayAdapter, _name, _ours)
cache_reply_schemas(_answerer.get)

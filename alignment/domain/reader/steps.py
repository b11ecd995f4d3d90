"""From a trace's steps to its request, reply, passages and tool calls."""

import re
from collections.abc import Sequence
from dataclasses import replace

from alignment.domain.case import Case, Step, ToolCall
from alignment.domain.reader.opentelemetry import completed, outermost
from alignment.domain.reader.passages import passage_counts, passages_in
from alignment.domain.reader.streams import joined
from alignment.domain.step_ids import StepId

_MODELS = ("LLM", "CHAT_MODEL")
_HELPERS = {"EMBEDDING", "EVALUATOR", "GUARDRAIL", "MEMORY", "PARSER", "RERANKER", "RETRIEVER", "TOOL"}
# How MLflow stores a stream that the app returned unread, as with Pydantic AI's `run_stream`.
_OBJECT = re.compile(r"<[\w. <>]+ at 0x[0-9a-f]+>$|\{'_all_messages': ")


def case_from(trace_id: str, recorded: Sequence[Step], root_at: int | None) -> Case:
    """Make the case of steps that each come before their parts. `root_at` is None until the root arrives."""
    steps = tuple(map(completed, recorded))
    inputs = outputs = error = stored = None
    if root_at is not None:
        root, as_stored = steps[root_at], recorded[root_at]
        first, last = _answering(root, steps)
        inputs, error = first.inputs, root.error
        outputs = joined(last.outputs) if last.streamed else last.outputs
        if error and last is not root:  # What a model wrote before the app failed did not reach the user.
            outputs = None
        if inputs is not as_stored.inputs or outputs is not as_stored.outputs:
            stored = (as_stored.inputs, as_stored.outputs)
    return Case(
        trace_id,
        inputs,
        outputs,
        passages_in(steps),
        tuple(ToolCall(step.name, step.inputs, step.outputs, step.error) for step in _tools(steps)),
        steps=steps,
        error=error,
        stored=stored,
    )


def tool_spans(steps: Sequence[Step]) -> tuple[str, ...]:
    """Return the ids of the spans of a case's `tool_calls`, in their order."""
    return tuple(step.span_id for step in _tools(steps))


def case_of_step(case: Case, step: StepId) -> Case:
    """Return the trace's case with one step picked out. It has none if the trace has no such step."""
    tools = [(span_id, None) for span_id in tool_spans(case.steps)]
    passages = [(span_id, n + 1) for span_id, found in passage_counts(case.steps) for n in range(found)]
    tool_at, passage_at = (
        next((at for at, each in enumerate(steps) if each == step[1:]), None) for steps in (tools, passages)
    )
    return replace(case, trace_id=str(step), tool_at=tool_at, passage_at=passage_at)


def _tools(steps: Sequence[Step]) -> list[Step]:
    return sorted((step for step in steps if step.kind == "TOOL"), key=lambda step: step.start_ns)


def _answering(root: Step, steps: Sequence[Step]) -> tuple[Step, Step]:
    """Return the steps that hold the request and the reply. A root that is a web request holds neither."""
    if isinstance(root.outputs, str) and _OBJECT.match(root.outputs):
        models = outermost(
            steps[1:], lambda step: step.kind in _MODELS and not _OBJECT.match(str(step.outputs))
        )
        return root, next((step for step in reversed(models) if step.outputs is not None), root)
    if _has_content(root):
        return root, root
    inner = outermost(steps, lambda step: step.kind in _HELPERS or _has_content(step))
    inner = [step for step in inner if step.kind not in _HELPERS]
    inner = [step for step in inner if step.kind != "UNKNOWN"] or inner or [root]
    return inner[0], inner[-1]


def _has_content(step: Step) -> bool:
    return step.inputs is not None or step.outputs is not None

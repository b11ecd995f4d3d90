"""How one trace is put to an MLflow judge."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from alignment.domain.case import Case, Part, Passage
from alignment.errors import SamepageError
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.convert import to_judge
from alignment.judges.definition import (
    EACH_PASSAGE_LINE,
    EACH_TOOL_LINE,
    EXPECTED_CALLS_LINE,
    PASSAGES_LINE,
    TOOLS_LINE,
    Definition,
)
from alignment.judges.models import require_model

if TYPE_CHECKING:
    from mlflow.entities import Feedback

_IN_REQUEST = {
    EACH_TOOL_LINE: "The tool call to judge: under `tool_call` in {{ inputs }}. Other calls are only context",
    EACH_PASSAGE_LINE: "The passage to judge: under `passage` in {{ inputs }}",
    PASSAGES_LINE: "Retrieved passages: under `retrieved_passages` in {{ inputs }}",
    TOOLS_LINE: "Tool calls: under `tool_calls` in {{ inputs }}, beside `tools_offered`",
    EXPECTED_CALLS_LINE: "Expected tool calls, if any: under `expected_tool_calls` in {{ inputs }}",
}


def prepare_call(definition: Definition) -> Callable[[JudgeInput], Answer]:
    """Return a function that asks the judge about one input, which `rendering.render` gave.

    Call that inside `mlflow_adapter.routed`. The answer's value is not yet checked.
    """
    require_model(definition)
    instructions = definition.instructions
    for stored, sent in _IN_REQUEST.items():
        instructions = instructions.replace(stored, sent)
    judge = to_judge(replace(definition, instructions=instructions))
    judge.timeout = 0  # The client times each request. MLflow would time them all together, in a new thread.
    if definition.memory:
        _load_memory(judge)
    arguments = _for_builtin if definition.builtin else _for_template

    def call(judge_input: JudgeInput) -> Answer:
        feedback = judge.run(**arguments(definition, judge_input))
        return _one_answer(definition, feedback) if isinstance(feedback, list) else _answer_of(feedback)

    return call


def _load_memory(judge: Any) -> None:
    """MemAlign loads it on first use. Calls meanwhile, and all after a failure, would go without examples."""
    from alignment.mlflow_internals.judges import embedding_model_of, load_memory

    try:
        load_memory(judge)
    except Exception as error:  # LiteLLM raises each provider's own errors.
        raise SamepageError(
            f"The MemAlign judge '{judge.name}' could not load its examples. It needs its embedding model, "
            f"{embedding_model_of(judge)}, and the extra `optimizers`. The cause: {type(error).__name__}."
        ) from error


def _for_template(definition: Definition, judge_input: JudgeInput) -> dict[str, Any]:
    reads, case = definition.reads, judge_input.case
    expectations = dict(case.expectations)
    if Part.CONVERSATION in reads:
        if Part.TOOLS in reads:
            wanted = expectations if Part.EXPECTATIONS in reads else {}
            expectations = {**wanted, "tool_calls": [_tool_calls(turn) for turn in judge_input.turns]}
        return {"session": list(judge_input.session), "expectations": expectations or None}
    added: dict[str, Any] = {}
    if Part.PASSAGES in reads:
        added["retrieved_passages"] = list(map(_passage, case.passages or ()))
    if Part.TOOLS in reads:
        added |= {"tools_offered": case.tools_offered, "tool_calls": _tool_calls(case)}
    if Part.EACH_TOOL in reads and case.tool_at is not None:
        *earlier, call = _tool_calls(case)[: case.tool_at + 1]
        context = {"tools_offered": case.tools_offered, "earlier_tool_calls": earlier}
        if Part.TOOLS not in reads:
            added |= {name: value for name, value in context.items() if value}
        added["tool_call"] = call
    if Part.EACH_PASSAGE in reads and case.passage:
        added["passage"] = _passage(case.passage)
    if EXPECTED_CALLS_LINE in definition.instructions:
        added["expected_tool_calls"] = expectations.get("expected_tool_calls")
    request = {"request": case.inputs} if Part.REQUEST in reads else {}
    return {
        "inputs": request | added if added else case.inputs,
        "outputs": case.outputs,
        "expectations": expectations or None,
        "trace": judge_input.trace if Part.TRACE in reads else None,
    }


def _passage(passage: Passage) -> object:
    return {"source": passage.source, "text": passage.text} if passage.source else passage.text


def _tool_calls(case: Case) -> list[dict[str, Any]]:
    return [{key: v for key, v in asdict(call).items() if v is not None} for call in case.tool_calls]


def _for_builtin(definition: Definition, judge_input: JudgeInput) -> dict[str, Any]:
    reads, case = definition.reads, judge_input.case
    if Part.CONVERSATION in reads:
        return {"session": list(judge_input.session)}
    expectations = dict(case.expectations)
    if expectations.get("expected_response"):
        expectations.pop("expected_facts", None)  # Correctness refuses to be given both.
    return {
        "inputs": case.inputs,
        "outputs": case.outputs,
        "expectations": expectations or None,
        "trace": judge_input.trace if reads & {Part.PASSAGES, Part.EACH_PASSAGE, Part.TOOLS} else None,
    }


def _one_answer(definition: Definition, feedbacks: "list[Feedback]") -> Answer:
    """Relevance is judged for each passage, and half must pass. The others for each search, and one must.

    What one search backs up, all the passages together back up, and raters see them together.
    """
    if not definition.builtin:
        raise SamepageError(
            "This judge gives several verdicts for one trace, which cannot be compared with a label."
        )
    parts = [_answer_of(feedback) for feedback in feedbacks if feedback.name == definition.name]
    passed = sum(part.value == "yes" for part in parts)
    is_by_passage = definition.builtin == "RetrievalRelevance"
    unit, needed = ("Passage", max(len(parts) / 2, 1)) if is_by_passage else ("Search", 1)
    reasons = [f"{unit} {n}: {part.value}. {part.rationale}" for n, part in enumerate(parts, 1)]
    odd = [part.value for part in parts if part.value not in ("yes", "no")]
    return Answer(
        value=odd[0] if odd else "yes" if passed >= needed else "no",
        rationale=parts[0].rationale if len(parts) == 1 else "\n".join(reasons) or "No passage was found.",
        input_tokens=sum(part.input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
    )


def _answer_of(feedback: Any) -> Answer:
    if feedback.error:
        raise SamepageError(feedback.error_message or "The judge reported an error.")
    usage = feedback.metadata or {}
    return Answer(
        value=getattr(feedback.value, "value", feedback.value),  # Built-in judges answer with an enum.
        rationale=feedback.rationale or "",
        input_tokens=int(usage.get("mlflow.assessment.judgeInputTokens", 0)),
        output_tokens=int(usage.get("mlflow.assessment.judgeOutputTokens", 0)),
    )

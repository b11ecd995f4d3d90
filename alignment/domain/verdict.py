"""Verdicts: judges' answers, read from a trace's assessments."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from alignment.domain.case import Part
from alignment.domain.reader import attachments_in
from alignment.domain.records import LLM_JUDGE, Assessment, Content, TraceInfo
from alignment.domain.scale import Scale, Value
from alignment.domain.step_ids import trace_id_of

# Keys of a verdict's metadata.
JUDGE_DIGEST = "samepage.judge"
JUDGE_VERSION = "samepage.version"
VERDICT_KEY = "samepage.key"
PROBABILITIES = "samepage.probabilities"
TAUGHT = "samepage.taught"  # The version learned from this trace, so the verdict must not be counted.
MISREAD = "samepage.misread_by_mlflow"  # Plain MLflow would not have found this verdict in the reply.

_RENDERING = 2  # Raise it when a `rendered` or `converted` part is put to judges in yet another form.


@dataclass(frozen=True, slots=True)
class Verdict:
    """`probabilities` follow the scale's values, where the model gives them."""

    value: Value
    rationale: str = ""
    probabilities: tuple[float, ...] = ()
    is_misread_by_mlflow: bool = False


def what_was_read(
    reads: Collection[Part],
    trace_id: str,
    content: Content,
    expectations: Mapping[str, Any],
    *,
    as_text: bool = False,
) -> dict[str, Any]:
    """All of a trace that decides a verdict, for its key. `as_text` is for a judge that reads plain text."""
    parts = {
        Part.REQUEST: content.inputs,
        Part.REPLY: content.outputs,
        Part.PASSAGES: content.passages,
        Part.EXPECTATIONS: expectations,
        Part.TRACE: trace_id,
        Part.TOOLS: trace_id,
        Part.EACH_TOOL: trace_id,
        Part.EACH_PASSAGE: (content.passages, trace_id.removeprefix(trace_id_of(trace_id))),
        Part.CONVERSATION: (trace_id, content.inputs, content.outputs),
    }
    read: dict[str, Any] = {part: parts[part] for part in reads if part in parts}
    reworked = content.rendered | content.converted if as_text else content.rendered
    if Part.EXPECTATIONS in reads and any(attachments_in(expectations)):
        reworked |= {Part.EXPECTATIONS}
    return read if reworked.isdisjoint(reads) else read | {"rendering": _RENDERING}


def verdict_assessments(trace: TraceInfo, judge: str) -> list[Assessment]:
    """What any model has answered under this name, the newest first.

    A verdict that a person overrode in MLflow is marked invalid, but it is still what the judge said.
    Leaving it out would drop exactly the judge's mistakes.
    """
    redone = {assessment.overrides for assessment in trace.assessments if assessment.source_type == LLM_JUDGE}
    return [
        assessment
        for assessment in reversed(trace.assessments)
        if assessment.name == judge
        and assessment.source_type == LLM_JUDGE
        and not (assessment.is_expectation or assessment.error or assessment.id in redone)
    ]


def verdict_of(assessment: Assessment, scale: Scale) -> Verdict | None:
    """None where the answer is no verdict on this scale."""
    if (value := scale.read_verdict(assessment.value)) is None:
        return None
    probabilities = tuple(json.loads(assessment.metadata.get(PROBABILITIES, "[]")))
    return Verdict(value, assessment.rationale, probabilities, MISREAD in assessment.metadata)

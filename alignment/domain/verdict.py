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
    """A judge's answer on its scale. `probabilities` follow the scale's values, if the model gives any."""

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
    """Return all of a trace that decides a verdict, for its key. `as_text` is for a judge of plain text."""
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


def verdict_assessments(trace: TraceInfo, judge: str, by: str | None = None) -> list[Assessment]:
    """Return the assessments that are this judge's verdicts on the trace, the newest first.

    `by` says whose count. None is any model's under the name. A version's digest is that version's, on
    whatever the trace held then. A verdict key is that version's, on exactly what the key was made from.

    A verdict that a person overrode in MLflow is marked invalid, but it is still what the judge said.
    Leaving it out would drop exactly the judge's mistakes.
    """
    return [each for each in _model_feedback(trace, judge, by) if not each.error]


def error_assessments(trace: TraceInfo, judge: str, by: str | None = None) -> list[Assessment]:
    """Return the errors that stand where `verdict_assessments` would have a verdict."""
    return [each for each in _model_feedback(trace, judge, by) if each.error]


def _model_feedback(trace: TraceInfo, judge: str, by: str | None) -> list[Assessment]:
    redone = {each.overrides for each in trace.assessments if each.source_type == LLM_JUDGE}
    return [
        each
        for each in reversed(trace.assessments)
        if each.name == judge
        and each.source_type == LLM_JUDGE
        and not (each.is_expectation or each.id in redone)
        and (by is None or by in (each.metadata.get(VERDICT_KEY), each.metadata.get(JUDGE_DIGEST)))
    ]


def find_verdict(trace: TraceInfo, judge: str, scale: Scale, by: str | None = None) -> Verdict | None:
    """Return the newest of the `verdict_assessments` as a verdict, if there is one and it is on the scale."""
    return next((verdict_of(each, scale) for each in verdict_assessments(trace, judge, by)), None)


def verdict_of(assessment: Assessment, scale: Scale) -> Verdict | None:
    """Return the assessment's verdict, or None where its value is not on this scale."""
    if (value := scale.read_verdict(assessment.value)) is None:
        return None
    probabilities = tuple(json.loads(assessment.metadata.get(PROBABILITIES, "[]")))
    return Verdict(value, assessment.rationale, probabilities, MISREAD in assessment.metadata)

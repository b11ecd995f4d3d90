"""Labels: each rater's current answer, read from a trace's assessments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from alignment.domain.records import HUMAN, Assessment, TraceInfo
from alignment.domain.scale import Scale, Value

# Keys of a label's metadata.
ADJUDICATION = "samepage.adjudication"
MODEL_LABELLED = "samepage.model_labelled"

MODEL_RATER = "model-labelled"  # A spreadsheet has no metadata, so this rater's name says the same.


@dataclass(frozen=True, slots=True)
class Label:
    """One rater's current answer, as a value of the judge's scale.

    An edited one has `began_ms`, when its rater gave the answer that the edits go back to.
    """

    id: str
    trace_id: str
    rater: str
    value: Value
    rationale: str = ""
    time_ms: int = 0
    metadata: Mapping[str, Any] = field(default_factory=dict)
    began_ms: int | None = field(default=None, compare=False)

    @property
    def is_adjudication(self) -> bool:
        return ADJUDICATION in self.metadata

    @property
    def is_model_labelled(self) -> bool:
        return MODEL_LABELLED in self.metadata or self.rater == MODEL_RATER


def rater_key(rater: str) -> str:
    """Return one key for a person, however they type their name. MLflow's review queues lower-case too."""
    return " ".join(rater.casefold().split())


def own_answers(labels: Iterable[Label]) -> dict[str, Value]:
    """Return each rater's answer. An adjudication is no independent opinion, and is left out."""
    return {rater_key(label.rater): label.value for label in labels if not label.is_adjudication}


def is_human_feedback(assessment: Assessment) -> bool:
    return (
        assessment.valid
        and assessment.source_type == HUMAN
        and not assessment.is_expectation
        and assessment.error is None
    )


def current_labels(trace: TraceInfo, judge: str, scale: Scale) -> list[Label]:
    """Return each rater's newest answer under exactly this name, oldest first, if it is on the scale.

    An adjudication stands beside its author's own label and does not replace it.
    """
    newest: dict[tuple[str, bool], Assessment] = {}
    for assessment in trace.assessments:
        if assessment.name == judge and is_human_feedback(assessment):
            key = (rater_key(assessment.source_id), ADJUDICATION in assessment.metadata)
            newest.pop(key, None)
            newest[key] = assessment
    return [
        Label(a.id, trace.trace_id, a.source_id, value, a.rationale, a.time_ms, a.metadata, _began(trace, a))
        for a in newest.values()
        if (value := scale.read(a.value)) is not None
    ]


def _began(trace: TraceInfo, label: Assessment) -> int | None:
    first = label
    if label.overrides:
        earlier = {each.id: each for each in trace.assessments if each.source_type == HUMAN}
        while first.overrides in earlier:
            first = earlier.pop(first.overrides)
    began_ms = first.created_ms or first.time_ms  # They differ after an edit in place in MLflow.
    return began_ms if began_ms < label.time_ms else None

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
    """An edited label has `began_ms`, when its rater gave the answer that the edits go back to."""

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
    """One person, however they type their name. MLflow's review queues lower-case it too."""
    return " ".join(rater.casefold().split())


def own_answers(labels: Iterable[Label]) -> dict[str, Value]:
    """By rater. An adjudication is no independent opinion, and is left out."""
    return {rater_key(label.rater): label.value for label in labels if not label.is_adjudication}


def is_human_feedback(note: Assessment) -> bool:
    return note.valid and note.source_type == HUMAN and not note.is_expectation and note.error is None


def current_labels(trace: TraceInfo, judge: str, scale: Scale) -> list[Label]:
    """Each rater's newest answer under exactly this name, oldest first, if it is on the scale.

    An adjudication stands beside its author's own label and does not replace it.
    """
    newest: dict[tuple[str, bool], Assessment] = {}
    for note in trace.notes:
        if note.name == judge and is_human_feedback(note):
            key = (rater_key(note.source_id), ADJUDICATION in note.metadata)
            newest.pop(key, None)
            newest[key] = note
    return [
        Label(
            note.id,
            trace.trace_id,
            note.source_id,
            value,
            note.rationale,
            note.time_ms,
            note.metadata,
            _began_ms(trace, note) if note.overrides else None,
        )
        for note in newest.values()
        if (value := scale.read(note.value)) is not None
    ]


def _began_ms(trace: TraceInfo, label: Assessment) -> int:
    earlier = {note.id: note for note in trace.notes if note.source_type == HUMAN}
    while label.overrides in earlier:
        label = earlier.pop(label.overrides)
    return label.time_ms

"""Verdicts: judges' answers, read from a trace's notes."""

import json
from dataclasses import dataclass

from alignment.labels.records import LLM_JUDGE, Listing, Note
from alignment.labels.scale import Scale, Value

# Keys of a verdict's metadata.
JUDGE_DIGEST = "samepage.judge"
JUDGE_VERSION = "samepage.version"
VERDICT_KEY = "samepage.key"
PROBABILITIES = "samepage.probabilities"
TAUGHT = "samepage.taught"  # The version learned from this trace, so the verdict must not be counted.


@dataclass(frozen=True, slots=True)
class Verdict:
    """`probabilities` follow the scale's values, where the model gives them."""

    value: Value
    rationale: str = ""
    probabilities: tuple[float, ...] = ()


def verdict_notes(trace: Listing, judge: str) -> list[Note]:
    """What any model has answered under this name, the newest first.

    A verdict that a person overrode in MLflow is marked invalid, but it is still what the judge said.
    Leaving it out would drop exactly the judge's mistakes.
    """
    redone = {note.overrides for note in trace.notes if note.source_type == LLM_JUDGE}
    return [
        note
        for note in reversed(trace.notes)
        if note.name == judge
        and note.source_type == LLM_JUDGE
        and not (note.is_expectation or note.error or note.id in redone)
    ]


def verdict_of(note: Note, scale: Scale) -> Verdict | None:
    """None where the answer is no verdict on this scale."""
    if (value := scale.read_verdict(note.value)) is None:
        return None
    return Verdict(value, note.rationale, tuple(json.loads(note.metadata.get(PROBABILITIES, "[]"))))

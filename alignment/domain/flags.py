"""What people say about a trace besides an answer. It has a name of its own, so no judge learns it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from alignment.domain.label import ADJUDICATION, rater_key
from alignment.domain.records import HUMAN, Assessment, TraceInfo

FLAG_NAME = "samepage_flag"  # The feedback name of every judge's flags. The value is a FlagKind.
FLAGGED_JUDGE = "samepage.for"  # The key of a flag's metadata that names its judge.


class FlagKind(StrEnum):
    CANT_TELL = "cant_tell"
    DISCUSS = "discuss"
    WITHDRAWN = "withdrawn"  # It only overrides the assessment that was taken back.
    ASK_AGAIN = "ask_again"
    SPOT_CHECK = "spot_check"  # Monitoring drew this live trace for the experts.
    FROM_ALERT = "from_alert"  # Written up to 0.2.0. An alert now sends a list.
    PICKED = "picked"  # An owner sent this held-out trace to the experts before it had an answer.
    VERDICT_OPENED = "verdict_opened"
    JUDGE_WRONG = "judge_wrong"  # A meeting's note, for the next alignment.
    EXAMPLE = "example"  # Pinned: every rater can read the trace and how it was settled.


@dataclass(frozen=True, slots=True)
class Flag:
    """A flag that stands, with its kind read."""

    id: str
    trace_id: str
    kind: FlagKind
    rater: str
    rationale: str
    time_ms: int
    metadata: Mapping[str, str]


def current_flags(trace: TraceInfo, judge: str, *kinds: FlagKind) -> list[Flag]:
    """Return the flags that stand, oldest first: "can't tell" and "discuss", unless `kinds` has others."""
    wanted = kinds or (FlagKind.CANT_TELL, FlagKind.DISCUSS)
    return [
        Flag(a.id, trace.trace_id, FlagKind(a.value), a.source_id, a.rationale, a.time_ms, a.metadata)
        for a in trace.assessments
        if a.valid and is_flag(a, judge, *wanted)
    ]


def is_flag(assessment: Assessment, judge: str, *kinds: FlagKind) -> bool:
    return (
        assessment.name == FLAG_NAME
        and assessment.metadata.get(FLAGGED_JUDGE) == judge
        and assessment.value in kinds
    )


def is_example(trace: TraceInfo) -> bool:
    """Tell whether the trace is pinned, for any judge."""
    return any(a.valid and a.name == FLAG_NAME and a.value == FlagKind.EXAMPLE for a in trace.assessments)


def assessments_by(trace: TraceInfo, rater: str) -> list[Assessment]:
    key = rater_key(rater)
    return [a for a in trace.assessments if a.source_type == HUMAN and rater_key(a.source_id) == key]


def answers_by(trace: TraceInfo, judge: str, rater: str) -> list[Assessment]:
    """Return every label and "can't tell" of the rater's, oldest first. Those replaced are not `valid`."""
    return [
        each
        for each in assessments_by(trace, rater)
        if (each.name == judge and not each.is_expectation and ADJUDICATION not in each.metadata)
        or is_flag(each, judge, FlagKind.CANT_TELL)
    ]


def current_answer(trace: TraceInfo, judge: str, rater: str) -> Assessment | None:
    """Return the rater's newest label or "can't tell" that stands."""
    return next((each for each in reversed(answers_by(trace, judge, rater)) if each.valid), None)

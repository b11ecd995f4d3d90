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
    WITHDRAWN = "withdrawn"  # It only overrides the note that was taken back.
    ASK_AGAIN = "ask_again"
    SPOT_CHECK = "spot_check"  # Monitoring drew this live trace for the experts.
    FROM_ALERT = "from_alert"  # Written up to 0.2.0. An alert now sends a list.
    PICKED = "picked"  # An owner sent this held-out trace to the experts before it had an answer.
    VERDICT_OPENED = "verdict_opened"
    JUDGE_WRONG = "judge_wrong"  # A meeting's note, for the next alignment.
    EXAMPLE = "example"  # Pinned: every rater can read the trace and how it was settled.


@dataclass(frozen=True, slots=True)
class Flag:
    id: str
    trace_id: str
    kind: FlagKind
    rater: str
    rationale: str
    time_ms: int
    metadata: Mapping[str, str]


def current_flags(trace: TraceInfo, judge: str, *kinds: FlagKind) -> list[Flag]:
    """The flags that stand, oldest first: raters' "can't tell" and "discuss", unless `kinds` names others."""
    wanted = kinds or (FlagKind.CANT_TELL, FlagKind.DISCUSS)
    return [
        Flag(n.id, trace.trace_id, FlagKind(n.value), n.source_id, n.rationale, n.time_ms, n.metadata)
        for n in trace.assessments
        if n.valid and is_flag(n, judge, *wanted)
    ]


def is_flag(assessment: Assessment, judge: str, *kinds: FlagKind) -> bool:
    return (
        assessment.name == FLAG_NAME
        and assessment.metadata.get(FLAGGED_JUDGE) == judge
        and assessment.value in kinds
    )


def is_example(trace: TraceInfo) -> bool:
    """Whether the trace is pinned, for any judge."""
    return any(n.valid and n.name == FLAG_NAME and n.value == FlagKind.EXAMPLE for n in trace.assessments)


def assessments_by(trace: TraceInfo, rater: str) -> list[Assessment]:
    key = rater_key(rater)
    return [
        assessment
        for assessment in trace.assessments
        if assessment.source_type == HUMAN and rater_key(assessment.source_id) == key
    ]


def answers_by(trace: TraceInfo, judge: str, rater: str) -> list[Assessment]:
    """Every label and "can't tell" that the rater has given, oldest first. Those replaced are not `valid`."""
    return [
        assessment
        for assessment in assessments_by(trace, rater)
        if (
            assessment.name == judge
            and not assessment.is_expectation
            and ADJUDICATION not in assessment.metadata
        )
        or is_flag(assessment, judge, FlagKind.CANT_TELL)
    ]

"""Settled cases that raters may read: pinned examples, and their own disagreements. All are teach traces."""

from dataclasses import dataclass, replace

from alignment.domain.evidence import Labelled
from alignment.domain.flags import FlagKind, current_flags
from alignment.domain.label import ADJUDICATION, Label, rater_key
from alignment.domain.records import TraceInfo
from alignment.domain.sides import Side
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState, evidence_for
from alignment.labeling.saving import answered_traces, new_flag, opened
from alignment.store.assessments import write_assessment
from alignment.store.connection import Store

MAX_PINNED = 10
_MAX_OWN = 20


@dataclass(frozen=True)
class SettledCase:
    """A teach trace with its adjudication. `own` is the reader's label, if they gave one."""

    judge: str
    trace: TraceInfo
    adjudication: Label
    is_pinned: bool
    own: Label | None = None


def settled_cases(store: Store, judge: JudgeState, rater: str) -> list[SettledCase]:
    """Return the pinned examples, then the rater's most recently settled disagreements."""
    pinned, disputed = [], []
    for item, adjudication in _settled(store, judge):
        answers = {rater_key(label.rater): label for label in item.labels if not label.is_adjudication}
        own = answers.get(rater_key(rater))
        case = SettledCase(judge.name, item.trace, adjudication, is_pinned(item.trace, judge.name), own)
        if case.is_pinned:
            pinned.append(case)
        elif own and len({label.value for label in item.labels}) > 1:
            disputed.append(case)
    return pinned + disputed[:_MAX_OWN]


def is_pinned(trace: TraceInfo, judge: str) -> bool:
    return bool(current_flags(trace, judge, FlagKind.EXAMPLE))


def can_pin(store: Store, judge: JudgeState, trace_id: str) -> bool:
    """Tell whether the trace may be an example, once it is settled."""
    evidence = evidence_for(store, judge)
    held_out = {item.trace.content.inputs for item in evidence.labelled if item.side is Side.HELD_OUT}
    return any(
        item.trace_id == trace_id
        and item.side is Side.TEACH
        and item.trace.content.inputs not in held_out - {None}
        for item in (*evidence.teach, *evidence.unresolved)
    )


def set_pinned(store: Store, judge: JudgeState, trace_id: str, by: str, pinned: bool) -> None:
    """Show a settled teach trace to every rater as an example, or stop showing it."""
    if pinned:
        settled = {item.trace_id: item.trace for item, _ in _settled(store, judge)}
        if settled.pop(trace_id, None) is None:
            raise SamepageError("Only a settled trace from the teach side can be an example.")
        if sum(is_pinned(trace, judge.name) for trace in settled.values()) >= MAX_PINNED:
            raise SamepageError(f"A judge has at most {MAX_PINNED} examples. Unpin one first.")
    with opened(store, trace_id) as trace:
        pins = current_flags(trace, judge.name, FlagKind.EXAMPLE)
        if pinned and not pins:
            write_assessment(store, trace, new_flag(judge, FlagKind.EXAMPLE, by))
        for pin in () if pinned else pins:
            write_assessment(store, trace, replace(new_flag(judge, FlagKind.WITHDRAWN, by), overrides=pin.id))


def _settled(store: Store, judge: JudgeState) -> list[tuple[Labelled, Label]]:
    """Return the settled teach traces, the newest first. With none, no spans are read."""
    assessments = (each for trace in answered_traces(store, judge.name) for each in trace.assessments)
    if not any(each.name == judge.name and ADJUDICATION in each.metadata for each in assessments):
        return []
    found = [
        (item, adjudications[-1])
        for item in evidence_for(store, judge).teach
        if (adjudications := [label for label in item.labels if label.is_adjudication])
    ]
    return sorted(found, key=lambda each: -each[1].time_ms)

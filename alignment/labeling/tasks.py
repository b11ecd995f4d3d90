"""What a rater is shown of a trace. It holds their own words only, so labeling stays blind."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from alignment.domain.case import Case, Part
from alignment.domain.flags import FlagKind, answers_by, assessments_by, is_flag
from alignment.domain.reader import preview
from alignment.domain.records import Assessment, TraceInfo
from alignment.domain.step_ids import step_id
from alignment.errors import SamepageError
from alignment.labeling.queue import Assignment
from alignment.labeling.queue_cases import recent_cases
from alignment.labeling.queue_order import Pick
from alignment.labeling.saving import EXPECTATIONS, answered_traces
from alignment.labeling.tickets import Asked, ticket_for
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_cases, load_conversation, load_trace_info

_EARLIER_TURNS = 10


@dataclass(frozen=True)
class TaskQuestion:
    """One question on a task. `ticket` comes back with the answer. The rest is what the rater said."""

    judge: str
    ticket: str
    answer: Assessment | None
    discuss: bool


@dataclass(frozen=True)
class LabelTask:
    """For a judge of conversations, `case` is the last turn, and `trace_id` the first."""

    trace_id: str
    case: Case
    earlier: tuple[Case, ...]
    asks: tuple[TaskQuestion, ...]
    expectations: Mapping[str, str]
    is_listed: bool


@dataclass(frozen=True)
class OwnAnswer:
    """`history` is oldest first. Its last note is not `valid` where the answer was withdrawn."""

    trace_id: str
    judge: str
    ticket: str
    preview: str
    history: Sequence[Assessment]


def tasks_for(
    assignment: Assignment, picks: Sequence[Pick], turns: Mapping[str, Sequence[str]]
) -> list[LabelTask]:
    """A trace that was deleted is left out."""
    shown = [
        _shown(assignment.parts_read(pick.judges), pick.trace, turns.get(pick.trace.conversation or "", ()))
        for pick in picks
    ]
    cases = recent_cases(assignment.store, list({trace_id for ids in shown for trace_id in ids}))
    for pick in picks:
        if case := cases.get(pick.trace_id):
            cases[pick.trace_id] = replace(case, expectations=pick.trace.expectations)
    return [
        _task(
            assignment, pick, [cases[trace_id] for trace_id in ids if trace_id in cases], with_answers=False
        )
        for pick, ids in zip(picks, shown, strict=True)
        if pick.trace_id in cases
    ]


def reopened_task(assignment: Assignment, trace_id: str) -> LabelTask | None:
    """A trace that the rater has answered, with their answers."""
    store = assignment.store
    trace = load_trace_info(store, trace_id)
    judges = tuple(name for name in assignment.asked if answers_by(trace, name, assignment.rater))
    if not judges:
        return None
    cases = cases_shown(store, trace, assignment.parts_read(judges), judges[0])
    return _task(assignment, Pick(trace, judges), cases, with_answers=True)


def cases_shown(
    store: Store, trace: TraceInfo, reads: Collection[Part], judge: str | None = None
) -> list[Case]:
    """The turns that its raters see, the one to judge last.

    With the name of a judge of conversations, it has the turns as they were labelled.
    """
    labelled_for = judge if Part.CONVERSATION in reads else None
    conversation = None if step_id(trace.trace_id) else trace.conversation
    turns = map(case_of, load_conversation(store, conversation, labelled_for)) if conversation else ()
    cases = {case.trace_id: case for case in turns} or load_cases(store, [trace.trace_id])
    if trace.trace_id not in cases:
        raise SamepageError("This trace was deleted.")
    return [cases[each] for each in _shown(reads, trace, list(cases))]


def own_answers(assignment: Assignment, start: int, count: int) -> tuple[list[OwnAnswer], int]:
    """A page of the rater's answers, the newest first, and how many there are."""
    store = assignment.store
    found = [
        (history, trace, judge)
        for judge in assignment.asked.values()
        for trace in answered_traces(store, judge.name)
        if (history := answers_by(trace, judge.name, assignment.rater))
    ]
    found.sort(key=lambda each: each[0][-1].time_ms, reverse=True)
    page = found[start : start + count]
    cases = load_cases(store, list({trace.trace_id for _, trace, _ in page}))
    answers = []
    for history, trace, judge in page:
        if case := cases.get(trace.trace_id):
            if Part.CONVERSATION in judge.reads:
                case = cases_shown(store, trace, judge.reads, judge.name)[-1]
            ticket = _ticket(assignment, judge.name, Pick(trace, (judge.name,)))
            answers.append(OwnAnswer(trace.trace_id, judge.name, ticket, preview(case), history))
    return answers, len(found)


def _ticket(assignment: Assignment, judge: str, pick: Pick, last_turn: str = "") -> str:
    is_own = not pick.is_listed and assignment.counts(judge, assignment.session_id)
    session_id = assignment.session_id if is_own else None
    asked = Asked(judge, session_id, pick.origin, len(pick.judges), last_turn)
    return ticket_for(assignment.store, assignment.rater, pick.trace_id, asked)


def _shown(reads: Collection[Part], trace: TraceInfo, turns: Sequence[str]) -> Sequence[str]:
    if trace.trace_id not in turns:
        return [trace.trace_id]
    if Part.CONVERSATION in reads:
        return turns
    return turns[: turns.index(trace.trace_id) + 1][-_EARLIER_TURNS - 1 :]


def _task(assignment: Assignment, pick: Pick, cases: Sequence[Case], *, with_answers: bool) -> LabelTask:
    rater = assignment.rater
    own = [assessment for assessment in assessments_by(pick.trace, rater) if assessment.valid]
    asks = []
    for judge in pick.judges:
        is_whole = Part.CONVERSATION in assignment.asked[judge].reads
        standing = [
            assessment
            for assessment in answers_by(pick.trace, judge, rater)
            if assessment.valid and with_answers
        ]
        asks.append(
            TaskQuestion(
                judge,
                _ticket(assignment, judge, pick, cases[-1].trace_id if is_whole else ""),
                standing[-1] if standing else None,
                any(is_flag(assessment, judge, FlagKind.DISCUSS) for assessment in own),
            )
        )
    expectations = {
        assessment.name: "\n".join(map(str, assessment.value))
        if isinstance(assessment.value, list)
        else str(assessment.value)
        for assessment in own
        if assessment.is_expectation and assessment.name in EXPECTATIONS
    }
    return LabelTask(pick.trace_id, cases[-1], tuple(cases[:-1]), tuple(asks), expectations, pick.is_listed)

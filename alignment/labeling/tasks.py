"""What a rater is shown of a trace. It holds their own words only, so labeling stays blind."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from alignment.domain.case import Case, Part
from alignment.domain.flags import FlagKind, answers_by, assessments_by, current_answer, is_flag
from alignment.domain.reader import preview
from alignment.domain.records import Assessment, TraceInfo
from alignment.domain.step_ids import step_id
from alignment.errors import SamepageError
from alignment.labeling.assignment import Assignment
from alignment.labeling.case_cache import recent_cases
from alignment.labeling.saving import EXPECTATIONS, answered_traces
from alignment.labeling.signed_tickets import Ticket, sign
from alignment.labeling.trace_order import Pick
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_cases, load_conversation, load_trace_info

_EARLIER_TURNS = 10


@dataclass(frozen=True)
class TaskQuestion:
    """One question on a task. `ticket` comes back with the answer. The rest is the rater's own."""

    judge: str
    ticket: str
    answer: Assessment | None
    discuss: bool


@dataclass(frozen=True)
class LabelTask:
    """One card's trace and questions. For a conversation, `case` is the last turn, `trace_id` the first."""

    trace_id: str
    case: Case
    earlier: tuple[Case, ...]
    asks: tuple[TaskQuestion, ...]
    expectations: Mapping[str, str]
    is_from_list: bool


@dataclass(frozen=True)
class OwnAnswer:
    """A row of My labels. `history` is oldest first, and its last is not `valid` if it was withdrawn."""

    trace_id: str
    judge: str
    ticket: str
    preview: str
    history: Sequence[Assessment]


def tasks_for(
    assignment: Assignment, picks: Sequence[Pick], turns: Mapping[str, Sequence[str]]
) -> list[LabelTask]:
    """Return a task for each pick, with no answer filled in. A trace that was deleted is left out."""
    shown = [
        _shown(assignment.parts_read(pick.judges), pick.trace, turns.get(pick.trace.conversation or "", ()))
        for pick in picks
    ]
    cases = recent_cases(assignment.store, list({trace_id for ids in shown for trace_id in ids}))
    for pick in picks:
        if case := cases.get(pick.trace_id):
            cases[pick.trace_id] = replace(case, expectations=pick.trace.expectations)
    return [
        _task(assignment, pick, [cases[each] for each in ids if each in cases], with_answers=False)
        for pick, ids in zip(picks, shown, strict=True)
        if pick.trace_id in cases
    ]


def reopened_task(assignment: Assignment, trace_id: str) -> LabelTask | None:
    """Return the task of a trace that the rater has answered, with their answers."""
    store = assignment.store
    trace = load_trace_info(store, trace_id)
    judges = tuple(name for name in assignment.all_judges if answers_by(trace, name, assignment.rater))
    if not judges:
        return None
    cases = cases_shown(store, trace, assignment.parts_read(judges), judges[0])
    return _task(assignment, Pick(trace, judges), cases, with_answers=True)


def cases_shown(
    store: Store, trace: TraceInfo, reads: Collection[Part], judge: str | None = None
) -> list[Case]:
    """Return the turns that a trace's raters see, the one to judge last.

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
    """Return a page of the rater's answers, the newest first, and how many there are."""
    store = assignment.store
    found = [
        (history, trace, judge)
        for judge in assignment.all_judges.values()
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
    is_own = not pick.is_from_list and assignment.counts(judge, assignment.session_id)
    session_id = assignment.session_id if is_own else None
    ticket = Ticket(judge, session_id, pick.origin, len(pick.judges), last_turn)
    return sign(assignment.store, assignment.rater, pick.trace_id, ticket)


def _shown(reads: Collection[Part], trace: TraceInfo, turns: Sequence[str]) -> Sequence[str]:
    if trace.trace_id not in turns:
        return [trace.trace_id]
    if Part.CONVERSATION in reads:
        return turns
    return turns[: turns.index(trace.trace_id) + 1][-_EARLIER_TURNS - 1 :]


def _task(assignment: Assignment, pick: Pick, cases: Sequence[Case], *, with_answers: bool) -> LabelTask:
    rater = assignment.rater
    own = [each for each in assessments_by(pick.trace, rater) if each.valid]
    asks = []
    for judge in pick.judges:
        last_turn = cases[-1].trace_id if Part.CONVERSATION in assignment.parts_read([judge]) else ""
        answer = current_answer(pick.trace, judge, rater) if with_answers else None
        discuss = any(is_flag(each, judge, FlagKind.DISCUSS) for each in own)
        asks.append(TaskQuestion(judge, _ticket(assignment, judge, pick, last_turn), answer, discuss))
    expectations = {
        each.name: "\n".join(map(str, each.value)) if isinstance(each.value, list) else str(each.value)
        for each in own
        if each.is_expectation and each.name in EXPECTATIONS
    }
    return LabelTask(
        pick.trace_id, cases[-1], tuple(cases[:-1]), tuple(asks), expectations, pick.is_from_list
    )

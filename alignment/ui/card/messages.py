"""What the card and the server say to each other. Everything that the browser gets is written here."""

from itertools import zip_longest
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from alignment.clock import now_ms
from alignment.domain.flags import FLAG_NAME
from alignment.domain.open_question import OPEN_QUESTION, every_part
from alignment.domain.pairs import PAIR_QUESTION
from alignment.domain.question import Question
from alignment.domain.reader import preview
from alignment.domain.records import Assessment
from alignment.domain.scale import Kind, Scale, as_number
from alignment.domain.step_ids import trace_id_of
from alignment.labeling.assignment import Assignment
from alignment.labeling.calibration import SettledCase
from alignment.labeling.outbox import OutboxEntry, Token, trouble_with
from alignment.labeling.rater_queue import MAX_AHEAD, RaterQueue
from alignment.labeling.saving import MAX_TEXT_CHARS
from alignment.labeling.session_plan import WEEK_MS
from alignment.labeling.tasks import LabelTask, cases_shown, own_answers, reopened_task
from alignment.ui.trace_view import trace_html
from alignment.ui.trace_view.layout import pair_html

Json = dict[str, Any]

MAX_ENTRIES = 500
MAX_SKIPPED = 5000
MINE_PAGE = 20
_REPLY_CHARS = 1_000_000  # Traces beyond this wait for the next reply.


class Message(BaseModel):
    """What the card sends. `have` is its traces, from the one on screen. `mine` asks for My labels."""

    model_config = ConfigDict(strict=True, extra="forbid")

    id: Token
    entries: Annotated[list[Json], Field(max_length=MAX_ENTRIES)]
    have: Annotated[list[Token], Field(max_length=2 * MAX_AHEAD)]
    skipped: Annotated[list[Token], Field(max_length=MAX_SKIPPED)]
    mine: Annotated[int, Field(ge=0)] | None = None
    reopen: Token | None = None
    settled: bool = False


def reply_to(rater_queue: RaterQueue, raw: object) -> Json:
    """Answer the card. With no message, or one that cannot be read, give what a new card starts from."""
    try:
        message = Message.model_validate(raw)
    except ValidationError:
        return _state(rater_queue, set())
    entries, refused = [], {}
    for fields in message.entries:
        try:
            entries.append(OutboxEntry.model_validate(fields))
        except ValidationError as error:
            refused[str(fields.get("id"))[:256]] = f"Its {error.errors()[0]['loc'][0]} could not be read."
    rater_queue.receive(entries, message.have, message.skipped)
    outcomes = {**rater_queue.outbox.outcomes, **refused}
    reply = _state(rater_queue, set(message.have)) | {"to": message.id, "outcomes": outcomes}
    try:
        return reply | _asked_for(rater_queue, message)
    except Exception as error:  # noqa: BLE001  An error in place of the card would hide unsaved answers.
        return reply | {"failed": trouble_with(error)}


def _state(rater_queue: RaterQueue, have: set[str]) -> Json:
    # Read before the queue: a refill that ends in between must not look like an empty queue.
    is_refilling = rater_queue.is_refilling
    prefetched, cards, size = dict(rater_queue.prefetched), [], 0
    assignment = rater_queue.assignment  # After the queue, whose questions it must have.
    for task in prefetched.values():
        if task.trace_id not in have and size < _REPLY_CHARS:
            cards.append(_card(assignment, task))
            size += len(cards[-1]["html"])
    session = assignment.session
    next_week = (
        session and session.plan.weekly and max(session.round_start(now_ms()), session.started_ms) + WEEK_MS
    )
    return {
        "scope": assignment.scope,
        "key": assignment.key,
        "questions": {name: _question(judge.question) for name, judge in assignment.all_judges.items()},
        "session": session and {"nextWeek": next_week, "open": session.is_open},
        "limits": {"entries": MAX_ENTRIES, "skipped": MAX_SKIPPED, "text": MAX_TEXT_CHARS},
        "order": list(prefetched),
        "cards": cards,
        "refilling": is_refilling,
        "examples": sum(case.is_pinned for case in _settled(rater_queue)),
        "disputes": sum(not case.is_pinned for case in _settled(rater_queue)),
        "done": rater_queue.done,
        "goal": rater_queue.goal,
        "saveTrouble": rater_queue.outbox.trouble,
        "refillTrouble": rater_queue.trouble,
    }


def _settled(rater_queue: RaterQueue) -> list[SettledCase]:
    """Return the settled cases, less any that the rater is about to be asked, for any judge."""
    prefetched, asked = rater_queue.prefetched, rater_queue.assignment.all_judges
    return [
        case for case in rater_queue.settled if case.trace.trace_id not in prefetched and case.judge in asked
    ]


def _settled_case(assignment: Assignment, settled: SettledCase) -> Json:
    judge = assignment.all_judges[settled.judge]
    *earlier, case = cases_shown(assignment.store, settled.trace, judge.reads, judge.name)
    return {
        "question": judge.name,
        "pinned": settled.is_pinned,
        "answer": judge.scale.caption(settled.adjudication.value),
        "reason": settled.adjudication.rationale,
        "own": settled.own and judge.scale.caption(settled.own.value),
        "preview": preview(case),
        "html": trace_html(case, judge.reads, earlier),
    }


def _asked_for(rater_queue: RaterQueue, message: Message) -> Json:
    assignment = rater_queue.assignment
    if message.settled:
        return {"settled": [_settled_case(assignment, case) for case in _settled(rater_queue)]}
    if message.reopen:
        task = reopened_task(assignment, message.reopen)
        return {"reopened": _card(assignment, task)} if task else {"failed": "You have no answer there."}
    if message.mine is None:
        return {}
    answers, total = own_answers(assignment, message.mine, MINE_PAGE)
    rows = [
        {
            "trace": each.trace_id,
            "question": each.judge,
            "ticket": each.ticket,
            "preview": each.preview,
            "history": [_answer(answer, assignment.all_judges[each.judge].scale) for answer in each.history],
        }
        for each in answers
    ]
    return {"mine": {"rows": rows, "start": message.mine, "size": MINE_PAGE, "total": total}}


def answer_keys(scale: Scale) -> list[str]:
    """Return the keys of the scale's first values. With none, the rater types a number.

    A digit never gives another number than its own, nor does the 1 of a typed 10 answer by itself.
    """
    captions = [scale.caption(value) for value in scale.values]
    if scale.kind is not Kind.PASS_FAIL and all(as_number(each) is not None for each in captions):
        return captions if all(len(each) == 1 for each in captions) else []
    return list("123456789"[: len(captions)])


def _question(question: Question) -> Json:
    scale, is_pair = question.scale, question == PAIR_QUESTION
    keys = list("ABT") if is_pair else answer_keys(scale)
    return {
        "text": question.text,
        "guidance": question.guidance,
        "version": question.version,
        "options": [
            {"value": each, "caption": scale.caption(each), "negative": scale.is_negative(each), "key": key}
            for each, key in zip_longest(scale.values, keys)
        ],
        "typed": not keys,
        "open": question == OPEN_QUESTION,
        "pair": is_pair,
        "low": scale.low,
        "high": scale.high,
    }


def _card(assignment: Assignment, task: LabelTask) -> Json:
    judges = [ask.judge for ask in task.asks]
    reads = assignment.parts_read(judges)
    if OPEN_QUESTION.judge in judges:
        reads = every_part(task.case)
    return {
        "trace": task.trace_id,
        "whole": trace_id_of(task.trace_id),
        "html": pair_html(task.case)
        if PAIR_QUESTION.judge in judges
        else trace_html(task.case, reads, task.earlier),
        "extra": not assignment.counts(judges[0], None if task.is_from_list else assignment.session_id),
        "preview": preview(task.case),
        "expectations": dict(task.expectations),
        "asks": [
            {
                "question": ask.judge,
                "ticket": ask.ticket,
                "answer": ask.answer and _answer(ask.answer, assignment.all_judges[ask.judge].scale),
                "discuss": ask.discuss,
            }
            for ask in task.asks
        ],
    }


def _answer(assessment: Assessment, scale: Scale) -> Json:
    common: Json = {"text": assessment.rationale, "time": assessment.time_ms, "stands": assessment.valid}
    if assessment.name == FLAG_NAME:
        return common | {"kind": "cant_tell", "value": None, "caption": "Can’t tell"}
    value = scale.read(assessment.value)
    caption = str(assessment.value) if value is None else scale.caption(value)
    return common | {"kind": "label", "value": value, "caption": caption}

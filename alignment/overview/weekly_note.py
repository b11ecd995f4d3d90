"""The weekly note: what is new, and what waits for each expert. It has no trace text or sign-in link."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from alignment.clock import now_ms
from alignment.domain.step_ids import noun_for
from alignment.errors import SamepageError
from alignment.judge_management.archive import active_names
from alignment.judging.judges import NO_JUDGE, PAIR_JUDGE, STAND_INS, FreeText, find_judge
from alignment.labeling.lists import open_lists, still_waiting
from alignment.labeling.session_plan import WEEK_MS
from alignment.labeling.sessions import list_sessions
from alignment.overview.news import news, traces_left
from alignment.stats.wording import counted, moment
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.locks import work_lock
from alignment.webhook import WEBHOOK_VARIABLE, post, screen_link, webhook

KIND = "weekly_note"
RETRY_MS = 3_600_000
_NEXT = "next"  # When the next note is due. Empty while none is wanted.
_MOST_EXPERTS = 50  # Teams refuses a card over 28 KB.
_TASKS = {NO_JUDGE.name: ("trace", "read for what goes wrong"), PAIR_JUDGE.name: ("pair", "vote on")}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WeeklyNote:
    """The text of a weekly note, and how many traces are `waiting` for each expert in the open sessions."""

    text: str
    waiting: dict[str, int]


def weekly_note(store: Store) -> WeeklyNote:
    """Write the note as it would be sent now."""
    store = store.fresh()
    found, waiting, lines = news(store), dict[str, int](), []
    sessions = {each.plan.name: each for each in list_sessions(store) if each.is_open}
    for share in found.shares:
        left = traces_left(store, sessions[share.session], share.rater, share.target - share.done)
        waiting[share.rater] = waiting.get(share.rater, 0) + left
        if left:
            lines.append(f"{share.rater}: {counted(left, 'trace')} to label in “{share.session}”.")
    if len(lines) > _MOST_EXPERTS:
        lines[_MOST_EXPERTS:] = [f"And {len(lines) - _MOST_EXPERTS:,} more, on the Team screen."]
    asked = {*active_names(store), *STAND_INS}
    for sent in open_lists(store):
        with suppress(FreeText):
            if sent.judge in asked and (ids := still_waiting(store, find_judge(store, sent.judge), sent)):
                noun, task = _TASKS.get(sent.judge, (noun_for(ids[0]), f"label for {sent.judge}"))
                lines.append(f"Anyone: {counted(len(ids), noun)} to {task}.")
    since = f"since the meeting of {moment(found.since_ms)}" if found.has_met else "in the last 7 days"
    head = f"{store.experiment_name}, {since}: {found.summary}"
    link = screen_link(store, "label") if lines else None
    body = lines or ["Nothing is waiting for the experts."]
    return WeeklyNote("\n".join([head, *body, *([f"Label them: {link}"] if link else [])]), waiting)


def send_note(store: Store) -> WeeklyNote:
    """Post the note to the webhook now, or raise with why it was not taken."""
    note = weekly_note(store)
    fields = {"kind": KIND, "waiting": note.waiting}
    if problem := post(store, note.text, screen_link(store, "label"), fields):
        raise SamepageError(f"The note was not sent: {problem}.")
    return note


def set_weekly_note(store: Store, is_on: bool) -> None:
    """Have a running app send the note now and at this time every week, or stop that."""
    if is_on and not webhook():
        raise SamepageError(f"Set {WEBHOOK_VARIABLE} to the address that the note should go to.")
    if is_on != (next_note_ms(store := store.fresh()) is not None):
        record = note_record(store) or runs.start(store, KIND, "", "Weekly note")
        runs.update(store, record, {_NEXT: str(now_ms()) * is_on, "tried": "0"}, status="FINISHED")


def note_record(store: Store) -> runs.Record | None:
    """Return the run that holds the setting. Of two that were made at once, the first counts."""
    return next(reversed(runs.find(store, KIND)), None)


def next_note_ms(store: Store) -> int | None:
    """Return when the next note is due, or None if none is wanted."""
    record = note_record(store)
    return int(record.tags[_NEXT]) if record and record.tags.get(_NEXT) else None


def send_due_note(store: Store) -> None:
    """Send the note if it is due, once however many apps run. Missed weeks are not made up for."""
    if not (webhook() and _due(store := store.fresh())):
        return
    with work_lock(store, KIND):
        if not (record := _due(store)):
            return
        runs.update(store, record, {"tried": str(now := now_ms())})
        try:
            send_note(store)
        except SamepageError as error:
            _log.warning("%s It is tried again in an hour.", error)
            return
        due_ms = int(record.tags[_NEXT])
        runs.update(store, record, {_NEXT: str(now + WEEK_MS - (now - due_ms) % WEEK_MS)})


def _due(store: Store) -> runs.Record | None:
    record = note_record(store)
    if not (record and record.tags.get(_NEXT)):
        return None
    return record if now_ms() >= max(int(record.tags[_NEXT]), int(record.tags["tried"]) + RETRY_MS) else None

"""Saves what a browser has in its outbox. The browser sends each entry again until it has the outcome."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from alignment.domain.scale import Value
from alignment.errors import OUR_FAULT, SamepageError, explain
from alignment.judging.judges import STAND_INS, find_judge, judge_names
from alignment.labeling import saving
from alignment.labeling.assignment import Assignment
from alignment.labeling.sessions import list_sessions
from alignment.labeling.signed_tickets import Ticket, read_keys, verify

_log = logging.getLogger(__name__)
_SAVED_AT_ONCE = 8

Token = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[\w:/.=-]+$")]


class OutboxEntry(BaseModel):
    """One thing that a rater did. It names neither rater nor judge: its `ticket` came with the trace."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    id: Token
    trace: Token
    ticket: Token
    kind: Literal["label", "cant_tell", "withdraw", "discuss", "expectation"]
    value: Value | None = None  # The answer; whether to discuss; or the expectation's name.
    text: str = ""
    seconds: float = Field(default=0, ge=0, le=86_400)
    version: int = Field(default=0, ge=0)


class _Writers(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(_SAVED_AT_ONCE, thread_name_prefix="samepage-save")


@dataclass
class Outbox:
    """The saving of one rater's entries.

    `outcomes` has None for an entry that is saved, and the reason for one that never can be.
    `trouble` says why the last try failed, where a later one may succeed.
    """

    outcomes: dict[str, str | None] = field(default_factory=dict)
    trouble: str | None = None
    _saving: dict[str, "Future[None]"] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def accept(self, assignment: Assignment, entries: Sequence[OutboxEntry]) -> list["Future[None]"]:
        """Start saving. One trace's entries are saved in order, and different traces side by side."""
        writers = assignment.store.state.part(_Writers)
        with self._lock:
            # An outcome is forgotten once the browser stops asking. To save an entry twice does no harm.
            for entry_id in self.outcomes.keys() - {entry.id for entry in entries}:
                del self.outcomes[entry_id]
            self._saving = {trace: work for trace, work in self._saving.items() if not work.done()}
            waiting = defaultdict(list)
            for entry in entries:
                if entry.id not in self.outcomes and entry.trace not in self._saving:
                    waiting[entry.trace].append(entry)
            for trace_id, in_order in waiting.items():
                self._saving[trace_id] = writers.submit(self._save_all, assignment, in_order)
            return list(self._saving.values())

    def _save_all(self, assignment: Assignment, entries: Sequence[OutboxEntry]) -> None:
        for entry in entries:
            refusal = None
            try:
                _save(assignment, entry)
            except SamepageError as error:
                refusal = str(error)
            except Exception as error:  # noqa: BLE001  Whatever it was, the entry must stay unsaved.
                self.trouble = trouble_with(error)
                return
            with self._lock:
                self.outcomes[entry.id], self.trouble = refusal, None


def trouble_with(error: Exception) -> str:
    """Word an error for a rater. Its cause goes to the log, since it may quote the store's rows."""
    if isinstance(error, SamepageError):
        return str(error)
    if cause := explain(error):
        _log.warning("%s", cause)
        return "The store is not answering."
    _log.error("Labeling failed", exc_info=error)
    return OUR_FAULT


def ticket_of(assignment: Assignment, entry: OutboxEntry) -> Ticket | None:
    """Return the entry's ticket, if it is for one of this screen's questions. The store is not asked."""
    return verify(assignment.store, assignment.rater, entry.trace, entry.ticket, _questions(assignment))


def _save(assignment: Assignment, entry: OutboxEntry) -> None:
    if not (ticket := ticket_of(assignment, entry)):
        read_keys(assignment.store)
        questions = chain(_questions(assignment), _earlier_questions(assignment))
        ticket = verify(assignment.store, assignment.rater, entry.trace, entry.ticket, questions)
    if not ticket:
        raise SamepageError("This reply was not sent to you, or its question is no longer asked.")
    judge = assignment.all_judges.get(ticket.judge) or find_judge(assignment.store, ticket.judge)
    where = (assignment.store, judge, entry.trace, assignment.rater)
    metadata = saving.provenance(entry.version, entry.seconds, ticket)
    match entry.kind:
        case "label":
            saving.save_label(*where, entry.value, entry.text, key=entry.id, metadata=metadata)
        case "cant_tell":
            saving.save_cant_tell(*where, entry.text, key=entry.id, metadata=metadata)
        case "withdraw":
            saving.withdraw_label(*where, key=entry.id)
        case "discuss":
            saving.set_discuss(*where, entry.value is True, entry.text, key=entry.id)
        case "expectation":
            saving.save_expectation(*where, str(entry.value), entry.text, key=entry.id)


def _questions(assignment: Assignment) -> list[tuple[str, str | None]]:
    own = [(judge.name, assignment.session_id) for judge in assignment.judges]
    return [*own, *((judge.name, None) for judge in assignment.list_judges)]


def _earlier_questions(assignment: Assignment) -> Iterator[tuple[str, str | None]]:
    """Yield the questions whose answers the rater may have left unsaved on an earlier visit."""
    for earlier in list_sessions(assignment.store):
        if earlier.plan.includes(assignment.rater):
            yield from ((name, earlier.id) for name in earlier.plan.judges)
    yield from ((name, None) for name in (*judge_names(assignment.store), *STAND_INS))

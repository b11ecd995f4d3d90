"""Saves what a browser has in its outbox. The browser sends each entry again until it hears the outcome."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from alignment.domain.scale import Value
from alignment.errors import OUR_FAULT, SamepageError, explain
from alignment.judging.judges import STAND_INS, find_judge, judge_names
from alignment.labeling import saving
from alignment.labeling.queue import Assignment
from alignment.labeling.sessions import list_sessions
from alignment.labeling.tickets import Asked, read_keys, redeemed

_log = logging.getLogger(__name__)
_writers = ThreadPoolExecutor(8, thread_name_prefix="samepage-save")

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


@dataclass
class Outbox:
    """`outcomes` has None for an entry that is saved, and the reason for one that never can be.

    `trouble` says why the last try failed, where a later one may succeed.
    """

    outcomes: dict[str, str | None] = field(default_factory=dict)
    trouble: str | None = None
    _saving: dict[str, "Future[None]"] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def accept(self, assignment: Assignment, entries: Sequence[OutboxEntry]) -> list["Future[None]"]:
        """Start saving. One trace's entries are saved in order, and different traces side by side."""
        with self._lock:
            # An outcome is forgotten once the browser stops asking. To save an entry twice does no harm.
            for heard in self.outcomes.keys() - {entry.id for entry in entries}:
                del self.outcomes[heard]
            self._saving = {trace: work for trace, work in self._saving.items() if not work.done()}
            waiting = defaultdict(list)
            for entry in entries:
                if entry.id not in self.outcomes and entry.trace not in self._saving:
                    waiting[entry.trace].append(entry)
            for trace_id, in_order in waiting.items():
                self._saving[trace_id] = _writers.submit(self._save_all, assignment, in_order)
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
    """For the rater, who cannot mend it. The cause goes to the log, since it may quote the store's rows."""
    if isinstance(error, SamepageError):
        return str(error)
    if cause := explain(error):
        _log.warning("%s", cause)
        return "The store is not answering."
    _log.error("Labeling failed", exc_info=error)
    return OUR_FAULT


def _save(assignment: Assignment, entry: OutboxEntry) -> None:
    asked = _redeem(assignment, entry)
    judge = assignment.asked.get(asked.judge) or find_judge(assignment.store, asked.judge)
    where = (assignment.store, judge, entry.trace, assignment.rater)
    marks = saving.provenance(entry.version, entry.seconds, asked)
    match entry.kind:
        case "label":
            saving.save_label(*where, entry.value, entry.text, key=entry.id, metadata=marks)
        case "cant_tell":
            saving.save_cant_tell(*where, entry.text, key=entry.id, metadata=marks)
        case "withdraw":
            saving.withdraw_label(*where, key=entry.id)
        case "discuss":
            saving.set_discuss(*where, entry.value is True, entry.text, key=entry.id)
        case "expectation":
            saving.save_expectation(*where, str(entry.value), entry.text, key=entry.id)


def asked_here(assignment: Assignment, entry: OutboxEntry) -> Asked | None:
    """Which of this screen's questions the entry answers."""
    return _match(assignment, entry, _asked(assignment))


def _redeem(assignment: Assignment, entry: OutboxEntry) -> Asked:
    if not (found := _match(assignment, entry, _asked(assignment))):
        read_keys(assignment.store)
        found = _match(assignment, entry, chain(_asked(assignment), _asked_before(assignment)))
    if not found:
        raise SamepageError("This trace was not handed to you, or its question is no longer asked.")
    return found


def _match(
    assignment: Assignment, entry: OutboxEntry, asked: Iterable[tuple[str, str | None]]
) -> Asked | None:
    return redeemed(assignment.store, assignment.rater, entry.trace, entry.ticket, asked)


def _asked(assignment: Assignment) -> list[tuple[str, str | None]]:
    own = [(judge.name, assignment.session_id) for judge in assignment.judges]
    return [*own, *((judge.name, None) for judge in assignment.listed)]


def _asked_before(assignment: Assignment) -> Iterator[tuple[str, str | None]]:
    """The questions whose answers the rater may have left unsaved on an earlier visit."""
    for earlier in list_sessions(assignment.store):
        if earlier.plan.includes(assignment.rater):
            yield from ((name, earlier.id) for name in earlier.plan.judges)
    yield from ((name, None) for name in (*judge_names(assignment.store), *STAND_INS))

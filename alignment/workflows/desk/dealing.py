"""One rater's traces in hand. They are dealt ahead, in the background, so that no key waits for the store.

A desk belongs to the process: a reload finds it again, and it sees what the other raters hold.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from alignment.labels.label import rater_key
from alignment.labels.provenance import Origin
from alignment.labels.step_ids import trace_id_of
from alignment.labels.teach_order import BATCH
from alignment.store import index
from alignment.store.connection import Store
from alignment.workflows.desk.calibration import SettledCase, settled_cases
from alignment.workflows.desk.labeling import answered_traces
from alignment.workflows.desk.lists import TraceList, open_lists
from alignment.workflows.desk.outbox import Entry, Outbox, asked_here, trouble_with
from alignment.workflows.desk.queue import Assignment, Deal, deal
from alignment.workflows.desk.queue_cases import size_of
from alignment.workflows.desk.sessions import list_sessions
from alignment.workflows.desk.sheets import Sheet, sheets_for
from alignment.workflows.desk.tickets import prepare_tickets
from alignment.workflows.judging.judges import find_judge

AHEAD = 120  # Traces in hand, where the experiment has plenty.
MAX_AHEAD = 300  # For a rater who gets through them in seconds.
ROUND = 50  # With no session, the goal is the next multiple of this.

_HAND_CHARS = 20_000_000  # Large traces make a smaller hand, though never under `_FIRST_SHEETS`.
_FIRST_SHEETS = 10
_PACE_SECONDS = 2
_RESERVE_SECONDS = 10
_IN_VIEW = 2  # The trace on screen and the next stay in place. A new deal may replace the rest.
_HOLD_SECONDS = 300  # After this long without a word from the browser, the traces are free again.
_HOLD_LISTED_SECONDS = 30  # Someone is waiting for these.
_STALE_SECONDS = 15
_OPENING_AFTER_SECONDS = 1.0
_SAVE_PATIENCE_SECONDS = 0.03

_lock = threading.RLock()  # Guards every desk's state. It is never held while the store is asked.
_desks: dict[str, "Desk"] = {}


def desk_for(assignment: Assignment) -> "Desk":
    key = assignment.key
    with _lock:
        for idle in [each for each, desk in _desks.items() if desk.is_idle]:
            del _desks[idle]
        if key not in _desks:
            _desks[key] = Desk(assignment)
        return _desks[key]


class _Heard(NamedTuple):
    """What an entry said of one question on one trace. It `counts` if that is towards the goal."""

    has_answer: bool
    counts: bool
    entry_id: str


class Desk:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.outbox = Outbox()
        self.hand: dict[str, Sheet] = {}
        self.skipped: set[str] = set()
        self.trouble: str | None = None
        self.settled: Sequence[SettledCase] = ()
        self._done: set[str] = set()
        self._heard: dict[tuple[str, str], _Heard] = {}  # By trace and judge, until a deal has seen it.
        self._lists: list[TraceList] = []
        self._unsaved: set[str] = set()
        self._in_browser: Sequence[str] = ()
        self._passed_at: deque[float] = deque(maxlen=MAX_AHEAD)
        self._changes = 0
        self._heard_at = self._read_at = time.monotonic()
        self._dealt_at: float | None = None
        self._dealer: threading.Thread | None = None

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self._heard_at > _HOLD_SECONDS

    @property
    def is_dealing(self) -> bool:
        """Whether more traces may be on their way."""
        return self._dealer is not None or (not self.hand and self._changes > 0)

    @property
    def done(self) -> int:
        """The traces that count towards the goal, saved or not."""
        with _lock:
            heard = [(trace, said.has_answer) for (trace, _), said in self._heard.items() if said.counts]
            unfinished = {*self.hand, *self.skipped, *self._in_browser}
            withdrawn = {trace for trace, has_answer in heard if not has_answer}
            return len((self._done | ({trace for trace, _ in heard} - unfinished)) - withdrawn)

    @property
    def goal(self) -> int:
        session = self.assignment.session
        return session.plan.target if session else (self.done // ROUND + 1) * ROUND

    def open(self, assignment: Assignment) -> None:
        """When the screen is opened. It returns with traces in hand, unless none can be found quickly."""
        prepare_tickets(assignment.store)
        lists = open_lists(assignment.store)
        with _lock:
            self.assignment, self._in_browser = replace(assignment, listed=self.assignment.listed), ()
            if lists != self._lists:
                self._lists, self.hand, self._changes = lists, {}, self._changes + 1
            self._heard_at = self._read_at = time.monotonic()
            dealer = self._start_dealing()
        if not self.hand:
            dealer.join(_OPENING_AFTER_SECONDS)
        if self._dealt_at is None and not self.hand and not self.trouble:
            opening = deal(assignment, BATCH, *self._held_by_others(), opening=True)
            sheets = self._sheets(assignment, opening)
            with _lock:
                if self._dealt_at is None:
                    self._take(opening, sheets, set())

    def hear(self, entries: Sequence[Entry], in_browser: Sequence[str], skipped: Collection[str]) -> None:
        """What the browser has not yet seen saved, the traces that it holds in order, and those skipped."""
        saving = self.outbox.accept(self.assignment, entries)
        with _lock:
            self._heard_at, self._in_browser = time.monotonic(), in_browser
            new = [entry for entry in entries if entry.id not in self._unsaved]
            self._unsaved = {entry.id for entry in entries}
            for entry in new:
                asked = asked_here(self.assignment, entry)
                if asked and entry.kind in ("label", "cant_tell", "withdraw"):
                    counts = self.assignment.counts(asked.judge, asked.session_id)
                    self._heard[entry.trace, asked.judge] = _Heard(entry.kind != "withdraw", counts, entry.id)
            self._changes += any(entry.kind == "withdraw" for entry in new) + len(self.skipped - set(skipped))
            self.skipped = set(skipped)
            held, self.hand = len(self.hand), self._unanswered(self.hand.values())
            self._passed_at += [self._heard_at] * (held - len(self.hand))
            self._changes += held - len(self.hand)
            is_stale = self._heard_at - (self._dealt_at or 0) > _STALE_SECONDS
            if is_stale or self.trouble or self._changes >= min(BATCH, len(self.hand) // 2 + 1):
                self._start_dealing()
        wait(saving, _SAVE_PATIENCE_SECONDS)

    def _unanswered(self, sheets: Iterable[Sheet]) -> dict[str, Sheet]:
        answered = {key for key, said in self._heard.items() if said.has_answer}
        left = {}
        for sheet in sheets:
            asks = tuple(ask for ask in sheet.asks if (sheet.trace_id, ask.judge) not in answered)
            if asks and sheet.trace_id not in self.skipped:
                left[sheet.trace_id] = replace(sheet, asks=asks)
        return left

    def _start_dealing(self) -> threading.Thread:
        if self._dealer is None:
            self._dealer = threading.Thread(target=self._deal_behind, daemon=True)
            self._dealer.start()
        return self._dealer

    def _deal_behind(self) -> None:
        try:
            self._deal()
            self.trouble = None
        except Exception as error:  # noqa: BLE001  It is shown, and the next message tries again.
            self.trouble = trouble_with(error)
        finally:
            with _lock:
                self._dealer = None

    def _deal(self) -> None:
        if time.monotonic() - self._read_at > _STALE_SECONDS:
            self._reread_assignment()
        assignment = self.assignment
        # The slow part, which other raters' deals need not queue behind.
        is_early = not index.is_whole(assignment.store)
        for judge in assignment.judges:
            answered_traces(assignment.store, judge.name)
        if not (is_early and self._deal_once(assignment, opening=True)):
            index.whole(assignment.store)
            self._deal_once(assignment, opening=False)
        store, rater, judges = assignment.store, assignment.rater, self.assignment.asked.values()
        self.settled = [case for judge in judges for case in settled_cases(store, judge, rater)]

    def _deal_once(self, assignment: Assignment, *, opening: bool) -> bool:
        """Whether it found any traces."""
        with _turn_to_deal(assignment.store):
            lists = open_lists(assignment.store)
            with _lock:
                if lists != self._lists:  # Only the trace on screen comes before a new list.
                    self.hand = {key: self.hand[key] for key in self._in_browser[:1] if key in self.hand}
                self._lists, self._changes = lists, self._changes + (lists != self._lists)
                changes, (holders, taken) = self._changes, self._held_by_others()
                seen = {key: said for key, said in self._heard.items() if said.entry_id not in self._unsaved}
                unseen = {trace_id for trace_id, _ in self._heard.keys() - seen.keys()}
                kept = {*unseen, *self._in_view(), *self._in_browser[:1]}
                extra = {trace_id for (trace_id, _), said in self._heard.items() if not said.counts}
                extra |= {sheet.trace_id for sheet in self.hand.values() if sheet.is_listed}
                counting, passed = kept - extra - self.skipped, taken | self.skipped | (kept & extra)
                for trace_id in counting:
                    holders[trace_id].add(rater_key(assignment.rater))
                pace = sum(at > time.monotonic() - _PACE_SECONDS for at in self._passed_at) / _PACE_SECONDS
            count = min(AHEAD + int(pace * _RESERVE_SECONDS), MAX_AHEAD)
            dealt = deal(assignment, count, holders, passed, counting, opening=opening)
            sheets = self._sheets(assignment, dealt)
            with _lock:
                self._changes -= changes
                self._take(dealt, sheets, kept | {trace_id for trace_id, _ in seen})
                self._done, self._dealt_at = dealt.done, time.monotonic()
                self._heard = {key: said for key, said in self._heard.items() if seen.get(key) != said}
        return bool(sheets)

    def _sheets(self, assignment: Assignment, dealt: Deal) -> list[Sheet]:
        with _lock:  # A judge stays when its list is closed, since an answer to it can still be changed.
            listed = tuple({judge.name: judge for judge in (*self.assignment.listed, *dealt.listed)}.values())
            self.assignment = replace(self.assignment, listed=listed)
        sheets: list[Sheet] = []
        start, count, size = 0, _FIRST_SHEETS, 0
        while count > 0 and (picks := dealt.picks[start : start + count]):
            new = sheets_for(replace(assignment, listed=listed), picks, dealt.turns)
            size += sum(size_of(case) for sheet in new for case in (sheet.case, *sheet.earlier))
            sheets, start = sheets + new, start + count
            count = start * (_HAND_CHARS - size) // max(size, 1)
        return sheets

    def _reread_assignment(self) -> None:
        """The owner may have edited the guidance, or closed the session."""
        store, session = self.assignment.store, self.assignment.session
        judges = tuple(find_judge(store, judge.name) for judge in self.assignment.judges)
        if session:
            closed = replace(session, is_open=False)
            session = next((each for each in list_sessions(store) if each.id == session.id), closed)
        self.assignment = replace(self.assignment, judges=judges, session=session)
        self._read_at = time.monotonic()

    def _take(self, dealt: Deal, sheets: Sequence[Sheet], kept: set[str]) -> None:
        """`kept` are the traces that the deal knew this rater to have."""
        # Opening deals do not take turns, so another rater may have just got the same trace.
        for_one = {p.trace_id for p in dealt.picks if p.origin is Origin.TEACH_ORDER or p.is_listed}
        holders, taken = self._held_by_others()
        lost = for_one & {*holders, *taken}
        self._changes += len(lost)
        # Each trace that the rater has come to since the deal began takes the place of one that was dealt.
        reached = {*self._in_view(), *(trace_id for trace_id, _ in self._heard)} - kept - dealt.done
        new = [sheet for sheet in sheets if sheet.trace_id not in lost | reached]
        in_view = [self.hand[trace_id] for trace_id in self._in_view()]
        self.hand = self._unanswered([*in_view, *new[: max(len(sheets) - len(reached), 0)]])

    def _in_view(self) -> list[str]:
        """What is on screen and next, with any further steps of the same traces."""
        held = [trace_id for trace_id in self._in_browser or self.hand if trace_id in self.hand]
        traces = set(map(trace_id_of, held[:_IN_VIEW]))
        return list(takewhile(lambda each: trace_id_of(each) in traces, held))

    def _held_by_others(self) -> tuple[defaultdict[str, set[str]], set[str]]:
        """Which raters of the same session hold each trace, and the traces that anyone else has taken.

        A trace is held until its answer is stored. Someone with no session yields to those who have one,
        and keeps only what is before their eyes.
        """
        holders: defaultdict[str, set[str]] = defaultdict(set)
        taken: set[str] = set()
        mine, names = self.assignment, {judge.name for judge in self.assignment.judges}
        listed = {trace_id for sent in self._lists for trace_id in sent.trace_ids}
        with _lock:
            for desk in _desks.values():
                other, rater = desk.assignment, rater_key(desk.assignment.rater)
                if other.store != mine.store or rater == rater_key(mine.rater) or desk.is_idle:
                    continue
                answered = {trace for (trace, _), said in desk._heard.items() if said.has_answer}
                held = {*desk.hand, *desk._in_browser, *answered}
                is_there = time.monotonic() - desk._heard_at <= _HOLD_LISTED_SECONDS
                taken |= listed & (held if is_there else answered)
                if not any(judge.name in names for judge in other.judges):
                    continue
                if other.session_id == mine.session_id:
                    for trace_id in held - listed:
                        holders[trace_id].add(rater)
                elif other.session and other.session.is_open:
                    taken |= held - listed
                else:
                    taken |= {*desk._in_view(), *answered} - listed
        return holders, taken


@cache
def _turn_to_deal(store: Store) -> threading.Lock:
    return threading.Lock()

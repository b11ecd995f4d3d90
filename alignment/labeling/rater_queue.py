"""One rater's prefetched traces. They are selected in the background, so that no key waits for the store.

A rater queue belongs to the process: a reload finds it again, and it sees what the other raters hold.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import wait
from dataclasses import replace
from itertools import takewhile

from alignment.domain.label import rater_key
from alignment.domain.provenance import Origin
from alignment.domain.step_ids import trace_id_of
from alignment.judging.judges import find_judge
from alignment.labeling.assignment import Assignment
from alignment.labeling.calibration import SettledCase, settled_cases
from alignment.labeling.case_cache import forget_cases, size_of
from alignment.labeling.lists import TraceList, open_lists
from alignment.labeling.outbox import Outbox, OutboxEntry, ticket_of, trouble_with
from alignment.labeling.saving import answered_traces
from alignment.labeling.selection import Selection, select_traces
from alignment.labeling.sessions import list_sessions
from alignment.labeling.signed_tickets import signing_key
from alignment.labeling.tasks import LabelTask, tasks_for
from alignment.labeling.teach_order import BATCH
from alignment.store import index

AHEAD = 120  # Prefetched traces, where the experiment has plenty.
MAX_AHEAD = 300  # For a rater who gets through them in seconds.
ROUND = 50  # With no session, the goal is the next multiple of this.

_PREFETCH_CHARS = 20_000_000  # Large traces make a smaller queue, though never under `_FIRST_TASKS`.
_FIRST_TASKS = 10
_PACE_SECONDS = 2
_RESERVE_SECONDS = 10
_IN_VIEW = 2  # The trace on screen and the next stay in place. A new refill may replace the rest.
_HOLD_SECONDS = 300  # After this long without a word from the browser, the traces are free again.
_HOLD_FROM_LIST_SECONDS = 30  # Someone is waiting for these.
_STALE_SECONDS = 15
_OPENING_AFTER_SECONDS = 1.0
_SAVE_PATIENCE_SECONDS = 0.03


class _RaterQueues(dict[str, "RaterQueue"]):
    """An experiment's rater queues, by their assignment's key."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # Guards all their state. It is never held while the store is asked.
        self.refill_lock = threading.Lock()


def rater_queue_for(assignment: Assignment) -> "RaterQueue":
    """Return the assignment's queue. Those that nobody uses any more are dropped."""
    key, queues = assignment.key, assignment.store.state.part(_RaterQueues)
    with queues.lock:
        for idle in [each for each, queue in queues.items() if queue.is_idle]:
            del queues[idle]
        return queues.get(key) or queues.setdefault(key, RaterQueue(assignment))


class RaterQueue:
    """The traces that one rater has coming, their outbox, and their count towards the goal."""

    def __init__(self, assignment: Assignment) -> None:
        self._all = assignment.store.state.part(_RaterQueues)
        self.assignment = assignment
        self.outbox = Outbox()
        self.prefetched: dict[str, LabelTask] = {}
        self.skipped: set[str] = set()
        self.trouble: str | None = None
        self.settled: Sequence[SettledCase] = ()
        self._done: set[str] = set()
        # The newest entry by trace and judge, until a refill has seen it stored.
        self._recent: dict[tuple[str, str], OutboxEntry] = {}
        self._extra: set[tuple[str, str]] = set()  # Those of them that do not count towards the goal.
        self._lists: list[TraceList] = []
        self._unsaved: set[str] = set()
        self._in_browser: Sequence[str] = ()
        self._passed_at: deque[float] = deque(maxlen=MAX_AHEAD)
        self._changes = 0
        self._message_at = self._read_at = time.monotonic()
        self._refilled_at: float | None = None
        self._refiller: threading.Thread | None = None

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self._message_at > _HOLD_SECONDS

    @property
    def is_refilling(self) -> bool:
        """Whether more traces may be on their way."""
        return self._refiller is not None or (not self.prefetched and self._changes > 0)

    @property
    def done(self) -> int:
        """The traces that count towards the goal, saved or not."""
        with self._all.lock:
            counted = [entry for key, entry in self._recent.items() if key not in self._extra]
            unfinished = {*self.prefetched, *self.skipped, *self._in_browser}
            withdrawn = {entry.trace for entry in counted if entry.kind == "withdraw"}
            return len((self._done | ({entry.trace for entry in counted} - unfinished)) - withdrawn)

    @property
    def goal(self) -> int:
        session = self.assignment.session
        return session.plan.target if session else (self.done // ROUND + 1) * ROUND

    def open(self, assignment: Assignment) -> None:
        """Start a visit to the screen. It returns with prefetched traces, if any can be found quickly."""
        signing_key(assignment.store)
        lists = open_lists(assignment.store)
        with self._all.lock:
            self.assignment = replace(assignment, list_judges=self.assignment.list_judges)
            self._in_browser = ()
            if lists != self._lists:
                self._lists, self.prefetched, self._changes = lists, {}, self._changes + 1
            self._message_at = self._read_at = time.monotonic()
            refiller = self._start_refill()
        if not self.prefetched:
            refiller.join(_OPENING_AFTER_SECONDS)
        if self._refilled_at is None and not self.prefetched and not self.trouble:
            opening = select_traces(assignment, BATCH, *self._held_by_others(), opening=True)
            tasks = self._tasks(assignment, opening)
            with self._all.lock:
                if self._refilled_at is None:
                    self._take(opening, tasks, set())

    def receive(
        self, entries: Sequence[OutboxEntry], in_browser: Sequence[str], skipped: Collection[str]
    ) -> None:
        """Take a browser's message: its unsaved entries, the traces that it has in order, and its skips."""
        saving = self.outbox.accept(self.assignment, entries)
        with self._all.lock:
            self._message_at, self._in_browser = time.monotonic(), in_browser
            new = [entry for entry in entries if entry.id not in self._unsaved]
            self._unsaved = {entry.id for entry in entries}
            for entry in new:
                ticket = ticket_of(self.assignment, entry)
                if ticket and entry.kind in ("label", "cant_tell", "withdraw"):
                    self._recent[key := (entry.trace, ticket.judge)] = entry
                    counts = self.assignment.counts(ticket.judge, ticket.session_id)
                    (self._extra.discard if counts else self._extra.add)(key)
            self._changes += any(entry.kind == "withdraw" for entry in new) + len(self.skipped - set(skipped))
            self.skipped = set(skipped)
            held, self.prefetched = len(self.prefetched), self._unanswered(self.prefetched.values())
            self._passed_at += [self._message_at] * (held - len(self.prefetched))
            self._changes += held - len(self.prefetched)
            is_stale = self._message_at - (self._refilled_at or 0) > _STALE_SECONDS
            if is_stale or self.trouble or self._changes >= min(BATCH, len(self.prefetched) // 2 + 1):
                self._start_refill()
        wait(saving, _SAVE_PATIENCE_SECONDS)

    def _answered(self) -> set[tuple[str, str]]:
        return {key for key, entry in self._recent.items() if entry.kind != "withdraw"}

    def _unanswered(self, tasks: Iterable[LabelTask]) -> dict[str, LabelTask]:
        answered, left = self._answered(), {}
        for task in tasks:
            asks = tuple(ask for ask in task.asks if (task.trace_id, ask.judge) not in answered)
            if asks and task.trace_id not in self.skipped:
                left[task.trace_id] = replace(task, asks=asks)
        return left

    def _start_refill(self) -> threading.Thread:
        if self._refiller is None:
            self._refiller = self.assignment.store.state.start_thread("refill", self._refill_behind)
        return self._refiller

    def _refill_behind(self) -> None:
        try:
            self._refill()
            self.trouble = None
        except Exception as error:  # noqa: BLE001  It is shown, and the next message tries again.
            self.trouble = trouble_with(error)
        finally:
            with self._all.lock:
                self._refiller = None

    def _refill(self) -> None:
        if time.monotonic() - self._read_at > _STALE_SECONDS:
            self._reread_assignment()
        assignment = self.assignment
        # The slow part, which other raters' refills need not queue behind.
        is_early = not index.is_whole(assignment.store)
        for judge in assignment.judges:
            answered_traces(assignment.store, judge.name)
        if not (is_early and self._refill_once(assignment, opening=True)):
            index.whole(assignment.store)
            if not self._refill_once(assignment, opening=False) and self._free_half_of_others():
                self._refill_once(assignment, opening=False)
        store, rater, judges = assignment.store, assignment.rater, self.assignment.all_judges.values()
        self.settled = [case for judge in judges for case in settled_cases(store, judge, rater)]

    def _refill_once(self, assignment: Assignment, *, opening: bool) -> bool:
        """Select the prefetched traces anew, and tell whether any were found."""
        with self._all.refill_lock:
            lists = open_lists(assignment.store)
            with self._all.lock:
                if lists != self._lists:  # Only the trace on screen comes before a new list.
                    self.prefetched = {
                        key: self.prefetched[key] for key in self._in_browser[:1] if key in self.prefetched
                    }
                self._lists, self._changes = lists, self._changes + (lists != self._lists)
                changes, (holders, taken) = self._changes, self._held_by_others()
                stored = {key: each for key, each in self._recent.items() if each.id not in self._unsaved}
                unstored = {trace_id for trace_id, _ in self._recent.keys() - stored.keys()}
                held = {*unstored, *self._in_view(), *self._in_browser[:1]}
                extra = {trace_id for trace_id, _ in self._extra}
                extra |= {task.trace_id for task in self.prefetched.values() if task.is_from_list}
                counting, excluded = held - extra - self.skipped, taken | self.skipped | (held & extra)
                for trace_id in counting:
                    holders[trace_id].add(rater_key(assignment.rater))
                pace = sum(at > time.monotonic() - _PACE_SECONDS for at in self._passed_at) / _PACE_SECONDS
            count = min(AHEAD + int(pace * _RESERVE_SECONDS), MAX_AHEAD)
            selection = select_traces(assignment, count, holders, excluded, counting, opening=opening)
            tasks = self._tasks(assignment, selection)
            with self._all.lock:
                self._changes -= changes
                self._take(selection, tasks, held | {trace_id for trace_id, _ in stored})
                self._done, self._refilled_at = selection.done, time.monotonic()
                self._recent = {key: each for key, each in self._recent.items() if stored.get(key) != each}
                self._extra &= self._recent.keys()
        forget_cases(assignment.store, (trace_id for trace_id, _ in stored))
        return bool(tasks)

    def _free_half_of_others(self) -> bool:
        """Free the back half of others' queues, and tell whether there was one.

        With no session there are no shares, so whoever came first may hold every trace that is left.
        """
        mine, is_freed = self.assignment, False
        with self._all.lock:
            for other in () if mine.session or self.prefetched else self._all.values():
                theirs = other.assignment
                if other is self or theirs.session or theirs.judges[0].name != mine.judges[0].name:
                    continue
                order = [each for each, task in other.prefetched.items() if not task.is_from_list]
                freed = set(order[len(order) // 2 :]) - set(other._in_view())
                other.prefetched = {key: task for key, task in other.prefetched.items() if key not in freed}
                other._in_browser = [each for each in other._in_browser if each not in freed]
                other._changes += len(freed)
                is_freed |= bool(freed)
        return is_freed

    def _tasks(self, assignment: Assignment, selection: Selection) -> list[LabelTask]:
        # A judge stays when its list is closed, since an answer to it can still be changed.
        with self._all.lock:
            by_name = {judge.name: judge for judge in (*self.assignment.list_judges, *selection.list_judges)}
            self.assignment = replace(self.assignment, list_judges=tuple(by_name.values()))
        assignment = replace(assignment, list_judges=tuple(by_name.values()))
        tasks: list[LabelTask] = []
        start, count, size = 0, _FIRST_TASKS, 0
        while count > 0 and (picks := selection.picks[start : start + count]):
            new = tasks_for(assignment, picks, selection.turns)
            size += sum(size_of(case) for task in new for case in (task.case, *task.earlier))
            tasks, start = tasks + new, start + count
            count = start * (_PREFETCH_CHARS - size) // max(size, 1)
        return tasks

    def _reread_assignment(self) -> None:
        """Take in what the owner has done since, such as editing the guidance or closing the session."""
        store, session = self.assignment.store, self.assignment.session
        judges = tuple(find_judge(store, judge.name) for judge in self.assignment.judges)
        if session:
            closed = replace(session, is_open=False)
            session = next((each for each in list_sessions(store) if each.id == session.id), closed)
        self.assignment = replace(self.assignment, judges=judges, session=session)
        self._read_at = time.monotonic()

    def _take(self, selection: Selection, tasks: Sequence[LabelTask], held: set[str]) -> None:
        """Queue the tasks. `held` are the traces that their selection knew this rater to have."""
        # First refills take no lock, so another rater may have just got the same trace.
        for_one = {p.trace_id for p in selection.picks if p.origin is Origin.TEACH_ORDER or p.is_from_list}
        holders, taken = self._held_by_others()
        lost = for_one & {*holders, *taken}
        self._changes += len(lost)
        # Each trace that the rater has come to since the refill began takes the place of one that was queued.
        reached = {*self._in_view(), *(trace_id for trace_id, _ in self._recent)} - held - selection.done
        new = [task for task in tasks if task.trace_id not in lost | reached]
        in_view = [self.prefetched[trace_id] for trace_id in self._in_view()]
        self.prefetched = self._unanswered([*in_view, *new[: max(len(tasks) - len(reached), 0)]])

    def _in_view(self) -> list[str]:
        """Return what is on screen and next, with any further steps of the same traces."""
        held = [trace_id for trace_id in self._in_browser or self.prefetched if trace_id in self.prefetched]
        traces = set(map(trace_id_of, held[:_IN_VIEW]))
        return list(takewhile(lambda each: trace_id_of(each) in traces, held))

    def _held_by_others(self) -> tuple[defaultdict[str, set[str]], set[str]]:
        """Return which raters of the same session hold each trace, and the traces that others have taken.

        A trace is held until its answer is stored. Someone with no session yields to those who have one,
        and keeps only what is before their eyes.
        """
        holders: defaultdict[str, set[str]] = defaultdict(set)
        taken: set[str] = set()
        mine, names = self.assignment, {judge.name for judge in self.assignment.judges}
        on_lists = {trace_id for sent in self._lists for trace_id in sent.trace_ids}
        with self._all.lock:
            for rater_queue in self._all.values():
                other, rater = rater_queue.assignment, rater_key(rater_queue.assignment.rater)
                if rater == rater_key(mine.rater) or rater_queue.is_idle:
                    continue
                answered = {trace_id for trace_id, _ in rater_queue._answered()}
                held = {*rater_queue.prefetched, *rater_queue._in_browser, *answered}
                is_there = time.monotonic() - rater_queue._message_at <= _HOLD_FROM_LIST_SECONDS
                taken |= on_lists & (held if is_there else answered)
                if not any(judge.name in names for judge in other.judges):
                    continue
                if other.session_id == mine.session_id:
                    for trace_id in held - on_lists:
                        holders[trace_id].add(rater)
                elif other.session and other.session.is_open:
                    taken |= held - on_lists
                else:
                    taken |= {*rater_queue._in_view(), *answered} - on_lists
        return holders, taken

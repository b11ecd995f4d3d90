"""The traces that this process has read, without their text, and what it has written to them since."""

import heapq
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Set
from dataclasses import replace
from functools import lru_cache

from alignment.domain.flags import FLAG_NAME
from alignment.domain.pairs import PAIR_TAG
from alignment.domain.records import EVALUATION_TAG, HUMAN, LLM_JUDGE, Assessment, TraceInfo
from alignment.domain.sides import place_in_order
from alignment.store.connection import Store

FRONT = 5_000
_RECENT_WRITES = 10_000


def is_answer(assessment: Assessment) -> bool:
    """Tell whether it is a person's feedback or a flag, which MLflow's filters cannot pick out."""
    return assessment.name == FLAG_NAME or (assessment.source_type == HUMAN and not assessment.is_expectation)


class TraceIndex:
    """An experiment's trace infos, by what they have.

    Reads overlap, so each says when it `began`: an older one never undoes a newer one, or a write.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._traces: dict[str, TraceInfo] = {}
        self._read_at: dict[str, float] = {}
        self._writes: deque[tuple[float, str, Assessment]] = deque(maxlen=_RECENT_WRITES)
        self._answered: set[str] = set()
        self._expecting: set[str] = set()
        self._named: defaultdict[str, set[str]] = defaultdict(set)  # As MLflow's filter on a name has them.
        self._assessed: defaultdict[str, set[str]] = defaultdict(set)  # With anything but a verdict.
        self._turns: defaultdict[str, list[str]] = defaultdict(list)
        self._front: list[str] = []

    @property
    def size(self) -> int:
        return len(self._traces)

    def take(self, traces: Iterable[TraceInfo], began: float) -> None:
        with self._lock:
            written = self._written_since(began)
            for trace in traces:
                if self._read_at.get(trace.trace_id, began) <= began:
                    for assessment in written.get(trace.trace_id, ()):
                        trace = _with_assessment(trace, assessment)
                    self._put(trace)
                    self._read_at[trace.trace_id] = began

    def add_assessment(self, trace: TraceInfo, assessment: Assessment) -> None:
        with self._lock:
            self._writes.append((time.monotonic(), trace.trace_id, assessment))
            indexed = self._traces.get(trace.trace_id)
            # A trace with no time is only an id, from a writer that has not read it.
            if indexed or (trace.time_ms and (is_answer(assessment) or EVALUATION_TAG not in trace.tags)):
                self._put(_with_assessment(indexed or trace, assessment))

    def drop_unread(self, began: float, name: str | None = None, among: Iterable[str] | None = None) -> None:
        """Drop what a read missed: one of all traces, of those with this feedback, or of `among`."""
        with self._lock:
            written = self._written_since(began)
            if among is None:
                among = self._traces if name is None else self._named[name]
            for trace_id in [each for each in among if self._read_at.get(each, 0) < began]:
                if trace_id in written or trace_id not in self._traces:
                    continue
                if name is None:
                    self._unlist(self._traces.pop(trace_id))
                    self._read_at.pop(trace_id, None)
                else:  # The trace may still be there, with other feedback.
                    self._named[name].discard(trace_id)

    def everything(self) -> list[TraceInfo]:
        """Return the app's traces. Pairs of replies are found only by the name of their feedback."""
        return _of_the_app(self._having(lambda: self._traces))

    def named(self, name: str) -> list[TraceInfo]:
        """Return the traces with feedback of this name that stands."""
        return self._having(lambda: self._named[name])

    def labelled(self, name: str) -> list[TraceInfo]:
        return self._having(lambda: self._assessed[name] & self._named[name])

    def count_unanswered(self, name: str) -> int:
        with self._lock:
            return len(self._named[name]) - len(self._named[name] & self._answered)

    def answered(self, or_assessed: str = "") -> list[TraceInfo]:
        """Return the answered traces, and those that have anything but a verdict under `or_assessed`."""
        return self._having(lambda: self._answered | self._assessed[or_assessed])

    def with_expectations(self) -> list[TraceInfo]:
        return self._having(lambda: self._expecting)

    def turns(self, conversations: Set[str]) -> list[TraceInfo]:
        return self._having(lambda: [each for name in conversations for each in self._turns.get(name, ())])

    def front(self) -> list[TraceInfo]:
        """Return the answered traces, and the others that led the fixed random order at `find_front`."""
        if not self._front:
            return self.everything()
        return _of_the_app(self._having(lambda: self._answered.union(self._front)))

    def find_front(self) -> None:
        with self._lock:
            waiting = self._traces.keys() - self._answered
        # Without the key's cache, which this many ids would only fill.
        key = place_in_order.__wrapped__
        self._front = heapq.nsmallest(FRONT, waiting, key) if len(waiting) > FRONT else []

    def _having(self, trace_ids: Callable[[], Iterable[str]]) -> list[TraceInfo]:
        """The newest first, as MLflow lists them."""
        with self._lock:
            traces = [self._traces[each] for each in trace_ids() if each in self._traces]
        return sorted(traces, key=lambda trace: (-trace.time_ms, trace.trace_id))

    def _written_since(self, began: float) -> dict[str, list[Assessment]]:
        written: defaultdict[str, list[Assessment]] = defaultdict(list)
        for written_at, trace_id, assessment in reversed(self._writes):
            if written_at < began:
                break
            written[trace_id].insert(0, assessment)
        return written

    def _put(self, trace: TraceInfo) -> None:
        indexed = self._traces.get(trace.trace_id)
        if indexed != trace:
            if indexed:
                self._unlist(indexed)
            trace = self._traces[trace.trace_id] = _compact(trace)
            if trace.conversation:
                self._turns[trace.conversation].append(trace.trace_id)
        for assessment in _filterable(trace):
            if assessment.valid and not assessment.is_expectation:
                self._named[assessment.name].add(trace.trace_id)
            if assessment.source_type != LLM_JUDGE:
                self._assessed[assessment.name].add(trace.trace_id)
            if assessment.is_expectation:
                self._expecting.add(trace.trace_id)
            if is_answer(assessment):
                self._answered.add(trace.trace_id)

    def _unlist(self, trace: TraceInfo) -> None:
        self._answered.discard(trace.trace_id)
        self._expecting.discard(trace.trace_id)
        for assessment in _filterable(trace):
            self._named[assessment.name].discard(trace.trace_id)
            self._assessed[assessment.name].discard(trace.trace_id)
        if trace.conversation:
            self._turns[trace.conversation].remove(trace.trace_id)


def trace_index_of(store: Store) -> TraceIndex:
    return store.state.part(TraceIndex)


def _of_the_app(traces: list[TraceInfo]) -> list[TraceInfo]:
    return [trace for trace in traces if PAIR_TAG not in trace.tags]


def _with_assessment(trace: TraceInfo, assessment: Assessment) -> TraceInfo:
    if any(other.id == assessment.id for other in (*trace.assessments, *trace.step_assessments)):
        return trace
    is_on_step = bool(assessment.span_id)
    earlier = trace.step_assessments if is_on_step else trace.assessments
    after = (
        *(replace(each, valid=False) if each.id == assessment.overrides else each for each in earlier),
        assessment,
    )
    return replace(trace, step_assessments=after) if is_on_step else replace(trace, assessments=after)


def _filterable(trace: TraceInfo) -> tuple[Assessment, ...]:
    """As in MLflow's filters, feedback on a step makes its trace one that has feedback of that name."""
    return (
        *trace.assessments,
        *(assessment for assessment in trace.step_assessments if not assessment.is_expectation),
    )


@lru_cache(maxsize=4096)
def _shared(text: str) -> str:
    return text


def _compact(trace: TraceInfo) -> TraceInfo:
    """One copy of the texts that repeat. MLflow puts a judge's whole prompt in each verdict's metadata."""
    assessments = tuple(
        replace(
            assessment,
            name=_shared(assessment.name),
            source_type=_shared(assessment.source_type),
            source_id=_shared(assessment.source_id),
            metadata={_shared(key): _shared(value) for key, value in assessment.metadata.items()},
        )
        for assessment in trace.assessments
    )
    return replace(
        trace, tags={_shared(key): _shared(v) for key, v in trace.tags.items()}, assessments=assessments
    )

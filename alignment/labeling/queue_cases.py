"""The traces at the front of the queue, kept in memory so that each is read from the store once."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cachetools import LRUCache

from alignment.domain.case import Case
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_traces

_MAX_CHARS = 20_000_000

_lock = threading.Lock()


def recent_cases(store: Store, trace_ids: Sequence[str]) -> dict[str, Case]:
    """Like `load_cases`, but expectations may be out of date, and a deleted trace may still be given."""
    return {case.trace_id: case for case in each_recent_case(store, trace_ids)}


def each_recent_case(store: Store, trace_ids: Sequence[str]) -> Iterator[Case]:
    """Yield the `recent_cases` in any order, loading them as they are needed."""
    with _lock:
        found = {each: case for each in trace_ids if (case := _kept.get((store, each)))}
    missing = [each for each in trace_ids if each not in found]
    while found:
        yield found.popitem()[1]
    for case in map(case_of, load_traces(store, missing)):
        # A trace with neither may still be waiting for its root span.
        if case.inputs is not None or case.outputs is not None:
            with _lock, suppress(ValueError):  # It is larger than the cache.
                _kept[store, case.trace_id] = case
        yield case


def size_of(case: Case) -> int:
    return len(repr(case))


_kept: LRUCache[tuple[Store, str], Case] = LRUCache(_MAX_CHARS, size_of)

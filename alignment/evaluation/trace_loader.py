"""The traces of one evaluation, which it goes through several times without holding them all."""

import threading
from collections.abc import Iterable, Iterator

from cachetools import LRUCache
from mlflow.entities import Trace

from alignment.domain.case import Case
from alignment.errors import SamepageError
from alignment.stats.wording import counted
from alignment.store.batches import size_of
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_traces

_CACHE_BYTES = 16_000_000
_BYTES_A_TRACE = 5_000  # What even the smallest one takes.


class TraceLoader:
    """A loader of traces in batches, with a bounded cache. A small run downloads each trace once."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._cache: LRUCache[str, tuple[Trace, Case]] = LRUCache(
            _CACHE_BYTES, lambda loaded: min(size_of(loaded[0]) + _BYTES_A_TRACE, _CACHE_BYTES)
        )

    def load(self, trace_ids: Iterable[str]) -> Iterator[tuple[Trace, Case]]:
        """Yield each trace with its case, in any order. One that is gone or has no spans is left out."""
        missing = []
        for trace_id in trace_ids:
            with self._lock:
                loaded = self._cache.get(trace_id)
            if loaded:
                yield loaded
            else:
                missing.append(trace_id)
        for trace in load_traces(self._store, missing):
            if trace.data.spans:
                loaded = trace, case_of(trace)
                with self._lock:
                    self._cache[trace.info.trace_id] = loaded
                yield loaded

    def load_all(self, trace_ids: Iterable[str]) -> Iterator[tuple[Trace, Case]]:
        """Yield what `load` does, and then raise if a trace was left out."""
        lost = dict.fromkeys(trace_ids)
        for trace, case in self.load(list(lost)):
            del lost[case.trace_id]
            yield trace, case
        if lost:
            raise SamepageError(
                f"{counted(len(lost), 'trace')} did not reach the store, or left it. Check that the app "
                "neither turns MLflow's tracing off, samples it, nor sends it to another store."
            )

"""Reading and writing many things: in batches that suit their size, and several writes at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mlflow.entities import Trace

from alignment.store.connection import Store

Key = TypeVar("Key")
Loaded = TypeVar("Loaded")
T = TypeVar("T")

_BATCH_BYTES = 8_000_000
_FIRST, _MOST = 16, 500
# A server needs two of its 15 database connections at once to make a trace, so 15 such calls would deadlock.
_MOST_WRITES = 8


def in_batches(
    wanted: Sequence[Key],
    load: Callable[[Sequence[Key]], Sequence[Loaded]],
    traces_in: Callable[[Loaded], Iterable[Trace]],
) -> Iterator[Loaded]:
    """Yield what `load` gives. Each batch is sized by the one before, and loads while that one is used."""
    start, count, loader = _FIRST, _FIRST, ThreadPoolExecutor(1)
    batch = deque(load(wanted[:count]) if wanted else ())
    try:
        while start < len(wanted):
            size = sum(size_of(trace) for each in batch for trace in traces_in(each))
            count = max(min(count * _BATCH_BYTES // max(size, 1), count * 8, _MOST), 4)
            loading = loader.submit(load, wanted[start : start + count])
            start += count
            while batch:
                yield batch.popleft()
            batch.extend(loading.result())
            del loading  # It would keep the whole batch in memory.
        while batch:
            yield batch.popleft()
    finally:
        loader.shutdown(wait=False)


def size_of(trace: Trace) -> int:
    """Return roughly how many bytes the trace's spans hold."""
    return sum(
        len(str(value)) for span in trace.data.spans for value in span.to_dict()["attributes"].values()
    )


def chunks(items: Iterable[T], most: int, size: Callable[[T], int] = lambda item: 1) -> Iterator[list[T]]:
    """Yield the items in lists whose sizes add up to `most` at most. A larger item comes alone."""
    chunk: list[T] = []
    total = 0
    for item in items:
        if (total := total + (own := size(item))) > most and chunk:
            yield chunk
            chunk, total = [], own
        chunk.append(item)
    if chunk:
        yield chunk


def write_each(store: Store, write: Callable[[Key], T], items: Iterable[Key]) -> list[T]:
    """Call `write` on each item, several at once if the store allows, and return the results in order."""
    if store.writers == 1:
        return list(map(write, items))
    with ThreadPoolExecutor(min(store.writers, _MOST_WRITES)) as pool:
        return list(pool.map(write, items))

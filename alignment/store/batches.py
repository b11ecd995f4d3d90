"""Loading many traces in batches that suit their size, so that memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from mlflow.entities import Trace

Key = TypeVar("Key")
Loaded = TypeVar("Loaded")

_BATCH_BYTES = 8_000_000
_FIRST, _MOST = 16, 500


def in_batches(
    wanted: Sequence[Key],
    load: Callable[[Sequence[Key]], Sequence[Loaded]],
    traces_in: Callable[[Loaded], Iterable[Trace]],
) -> Iterator[Loaded]:
    """Yield what `load` gives. Each batch is sized by the one before, and loaded when it is needed."""
    start, count = 0, _FIRST
    while start < len(wanted):
        batch = list(load(wanted[start : start + count]))
        start += count
        size = sum(_size_of(trace) for each in batch for trace in traces_in(each))
        count = max(min(count * _BATCH_BYTES // max(size, 1), count * 8, _MOST), 4)
        batch.reverse()
        while batch:
            yield batch.pop()


def _size_of(trace: Trace) -> int:
    return sum(
        len(str(value)) for span in trace.data.spans for value in span.to_dict()["attributes"].values()
    )

"""A monitor's counts for each hour, as metrics of its run. Screens read these, and not the traces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TypeVar

from mlflow.entities import Metric

from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.runs import Record

HOUR_MS = 3_600_000


@dataclass(frozen=True)
class HourTally:
    """One version's verdicts in an hour. `worth` is the independent traces among those scored."""

    time_ms: int
    version: int
    scored: float
    passed: float
    errors: float
    worth: float


@dataclass(frozen=True)
class RequestTally:
    """All finished requests, and those that the app ended in an error. No judge is asked: `version` is 0."""

    time_ms: int
    version: int
    requests: float
    app_errors: float
    requests_worth: float


T = TypeVar("T", HourTally, RequestTally)


def hour_of(time_ms: int) -> int:
    return time_ms - time_ms % HOUR_MS


def save_tallies(store: Store, record: Record, tallies: Sequence[T], now_ms: int) -> None:
    """Store the tallies. A later one of an hour replaces an earlier one.

    A metric's step is the judge's version. Its time is the hour, and a millisecond for each second since.
    """
    stamped = [(t, t.time_ms + min((now_ms - t.time_ms) // 1000, HOUR_MS - 1)) for t in tallies]
    metrics = [Metric(n, getattr(t, n), ms, t.version) for t, ms in stamped for n in _counts(type(t))]
    if metrics:
        store.client.log_batch(record.run_id, metrics=metrics)
        forget(store, ("tallies", record.run_id, type(tallies[0]).__name__))


def load_tallies(store: Store, record: Record, kind: type[T]) -> list[T]:
    def load() -> list[T]:
        found: defaultdict[tuple[int, int], dict[str, float]] = defaultdict(dict)
        for name in (names := _counts(kind)):
            for metric in store.client.get_metric_history(record.run_id, name):
                found[metric.timestamp, metric.step][name] = metric.value
        newest = {
            (hour_of(time_ms), version): counts
            for (time_ms, version), counts in sorted(found.items())
            if len(counts) == len(names)
        }
        return [kind(hour, version, **counts) for (hour, version), counts in newest.items()]

    return cached(store, ("tallies", record.run_id, kind.__name__), load)


def _counts(kind: type[T]) -> list[str]:
    return [each.name for each in fields(kind) if each.name not in ("time_ms", "version")]

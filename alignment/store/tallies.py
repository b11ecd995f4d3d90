"""A monitor's counts for each hour, as metrics of its run. Screens read these, and not the traces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mlflow.entities import Metric

from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.runs import Record

HOUR_MS = 3_600_000
_COUNTS = ("scored", "passed", "errors", "worth", "lag_seconds")


@dataclass(frozen=True)
class Tally:
    """`worth` is the independent traces among those scored. The lag is the median wait for a verdict."""

    time_ms: int
    version: int
    scored: float
    passed: float
    errors: float
    worth: float
    lag_seconds: float


def save_tallies(store: Store, record: Record, tallies: Sequence[Tally], now_ms: int) -> None:
    """A later tally of an hour replaces an earlier one.

    A metric's step is the judge's version. Its time is the hour, and a millisecond for each second since.
    """
    stamped = [(t, t.time_ms + min((now_ms - t.time_ms) // 1000, HOUR_MS - 1)) for t in tallies]
    if metrics := [Metric(name, getattr(t, name), ms, t.version) for t, ms in stamped for name in _COUNTS]:
        store.client.log_batch(record.run_id, metrics=metrics)
        forget(store, ("tallies", record.run_id))


def load_tallies(store: Store, record: Record) -> list[Tally]:
    def load() -> list[Tally]:
        found: defaultdict[tuple[int, int], dict[str, float]] = defaultdict(dict)
        for name in _COUNTS:
            for metric in store.client.get_metric_history(record.run_id, name):
                found[metric.timestamp, metric.step][name] = metric.value
        newest = {
            (time_ms - time_ms % HOUR_MS, version): counts
            for (time_ms, version), counts in sorted(found.items())
            if len(counts) == len(_COUNTS)
        }
        return [Tally(hour, version, **counts) for (hour, version), counts in newest.items()]

    return cached(store, ("tallies", record.run_id), load)

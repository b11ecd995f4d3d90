"""The stored comparisons. Each is a run that names its pairs, and which way round each one is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from alignment.domain.pairs import Preference
from alignment.errors import SamepageError
from alignment.store import runs
from alignment.store.connection import Store

_KIND = "pairs"
_CLOSED = "closed"


class PairSource(StrEnum):
    RUNS = "runs"
    VERSIONS = "versions"
    FILE = "file"


@dataclass(frozen=True)
class Pair:
    """Two replies to one request, stored as the trace `trace_id`. They came from `traces`, if from any.

    With `is_swapped`, the second reply is shown as A. `verdicts` are judges' preferences from a file.
    `keys` tell it again in a copy of the experiment, where ids differ.
    """

    trace_id: str
    is_swapped: bool
    group: str
    traces: tuple[str, str] | None = None
    verdicts: Mapping[str, Preference] = field(default_factory=dict)
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class PairComparison:
    """A comparison of the two things that `sides` name, whose runs or versions are `ids`.

    `left_out` counts, by reason, the requests that made no pair. Those beyond a limit are not among them.
    """

    name: str
    source: PairSource
    sides: tuple[str, str]
    ids: tuple[str, str]
    pairs: tuple[Pair, ...] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)


def comparison_records(store: Store) -> dict[str, runs.Record]:
    """Return the last record of each comparison by its name, the newest first."""
    newest: dict[str, runs.Record] = {}
    for record in runs.find(store, _KIND):
        if record.is_finished:
            newest.setdefault(record.subject, record)
    return newest


def find_record(store: Store, name: str) -> runs.Record:
    if name not in (records := comparison_records(store)):
        hint = f"It has: {', '.join(records)}." if records else "Start one with `samepage pairs start`."
        raise SamepageError(f"The experiment has no comparison called '{name}'. {hint}")
    return records[name]


def read_comparison(store: Store, record: runs.Record) -> PairComparison:
    return runs.read(store, record, f"{_KIND}.json", PairComparison)


def save_comparison(store: Store, comparison: PairComparison) -> None:
    runs.save(store, _KIND, comparison.name, f"Pairs: {comparison.name}", comparison)


def is_open(record: runs.Record) -> bool:
    return _CLOSED not in record.tags


def mark_closed(store: Store, record: runs.Record) -> None:
    runs.update(store, record, {_CLOSED: "true"})

"""What is kept beside a dataset: the gate's thresholds, and which records it has held.

They are artifacts of one run for each dataset's name, because Databricks' datasets take no tags, and because
runs on a file or on traces have thresholds too.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from alignment.domain.dataset import Dataset
from alignment.store import runs
from alignment.store.connection import Store

T = TypeVar("T")

DATASET_SETTINGS = "dataset"
_THRESHOLDS, _SEEN = "thresholds", "seen"


@dataclass(frozen=True)
class _Seen:
    dataset_id: str
    times: dict[str, int]


def saved_thresholds(store: Store, name: str) -> str | None:
    """Return the TOML text, if any was saved. Runs on traces have the empty name."""
    return _read(store, name, _THRESHOLDS, str)


def write_thresholds(store: Store, name: str, text: str) -> None:
    _write(store, name, _THRESHOLDS, text)


def seen_records(store: Store, dataset: Dataset) -> Mapping[str, int]:
    """Return, by a record's key, when it was taken from a trace or removed."""
    seen = _read(store, dataset.name, _SEEN, _Seen)
    return seen.times if seen and seen.dataset_id == dataset.id else {}


def mark_seen(store: Store, dataset: Dataset, times: Mapping[str, int]) -> None:
    if times:
        earlier = seen_records(store.fresh(), dataset)
        _write(store, dataset.name, _SEEN, _Seen(dataset.id, {**earlier, **times}))


def delete_settings(store: Store, name: str) -> None:
    for record in runs.find(store.fresh(), DATASET_SETTINGS, _subject(name)):
        runs.update(store, record, status="KILLED")


def _subject(name: str) -> str:
    return name or "(traces)"  # No dataset's name starts with a bracket.


def _record(store: Store, name: str) -> runs.Record | None:
    """The oldest, so that two processes that each started one end up with the same."""
    found = runs.find(store, DATASET_SETTINGS, _subject(name))
    return next((record for record in reversed(found) if record.is_finished), None)


def _read(store: Store, name: str, part: str, kind: type[T]) -> T | None:
    record = _record(store, name)
    return runs.read(store, record, record.tags[part], kind) if record and part in record.tags else None


def _write(store: Store, name: str, part: str, value: object) -> None:
    """A tag names the newest file, so a reader never sees half of one."""
    if not (record := _record(store.fresh(), name)):
        record = runs.start(store, DATASET_SETTINGS, _subject(name), f"Dataset: {_subject(name)}")
        runs.update(store, record, status="FINISHED")
    runs.write(store, record, path := f"{part}/{uuid.uuid4().hex}.json", value)
    runs.update(store, record, {part: path})

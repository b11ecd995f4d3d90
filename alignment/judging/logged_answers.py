"""The files in which a run keeps the answers that it paid for, by their keys."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached

from alignment.judges.answer import Answer
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

_FOLDER = "answers"


@dataclass(frozen=True)
class _Batch:
    answers: dict[str, Answer]


def write_answers(store: Store, record: Record, answers: dict[str, Answer]) -> None:
    runs.write(store, record, f"{_FOLDER}/{uuid.uuid4().hex}.json", _Batch(answers))


def read_answers(store: Store, record: Record) -> Mapping[str, Answer]:
    return _read(store, record, tuple(runs.paths(store, record, _FOLDER)))


@cached(LRUCache(8), key=lambda store, record, paths: (record.run_id, paths), lock=Lock())
def _read(store: Store, record: Record, paths: tuple[str, ...]) -> Mapping[str, Answer]:
    batches = (runs.read(store, record, path, _Batch).answers for path in paths)
    return {key: answer for batch in batches for key, answer in batch.items()}

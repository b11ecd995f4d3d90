"""Samepage's own records, such as questions and alignments: MLflow runs with JSON artifacts."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from mlflow.entities import Metric, Run, RunTag
from mlflow.exceptions import MlflowException
from pydantic import TypeAdapter

from alignment.clock import now_ms
from alignment.errors import Cancelled, SamepageError
from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.paging import every

T = TypeVar("T")

FORMAT = 1
ALIVE = "alive"  # The tag that a running job renews with the time.
SILENT_SECONDS = 15  # A job that has not renewed it for this long has lost its process, or its store.
_BEAT_SECONDS = 3
_PREFIX = "samepage."

_beating: set[str] = set()


@dataclass(frozen=True)
class Record:
    """`subject` is what it is about, most often a judge's name. `tags` are ours, without their prefix."""

    run_id: str
    kind: str
    subject: str
    status: str
    time_ms: int
    tags: Mapping[str, str]
    is_interrupted: bool = False

    @property
    def is_finished(self) -> bool:
        return self.status == "FINISHED"


def start(store: Store, kind: str, subject: str, title: str, tags: Mapping[str, str] | None = None) -> Record:
    run = store.client.create_run(store.experiment_id, run_name=title, tags=tags_of(kind, subject, tags))
    forget(store, ("runs", kind))
    return record_of(run)


def tags_of(kind: str, subject: str, tags: Mapping[str, str] | None = None) -> dict[str, str]:
    """The tags that make a run one of our records."""
    ours = {"kind": kind, "subject": subject, "format": str(FORMAT), **(tags or {})}
    return {_PREFIX + key: value for key, value in ours.items()}


def update(
    store: Store,
    record: Record,
    tags: Mapping[str, str] | None = None,
    metrics: Mapping[str, float] | None = None,
    status: str | None = None,
) -> None:
    """`status` ends the run: FINISHED, FAILED or KILLED. Only a FINISHED record is whole."""
    if tags or metrics:
        store.client.log_batch(
            record.run_id,
            metrics=[Metric(key, value, record.time_ms, 0) for key, value in (metrics or {}).items()],
            tags=[RunTag(_PREFIX + key, value) for key, value in (tags or {}).items()],
        )
    if status:
        store.client.set_terminated(record.run_id, status)
    forget(store, ("runs", record.kind))


def save(
    store: Store, kind: str, subject: str, title: str, value: object, tags: Mapping[str, str] | None = None
) -> Record:
    """A whole record in one step. `read(store, record, f"{kind}.json", ...)` gives the value back."""
    record = start(store, kind, subject, title, tags)
    write(store, record, f"{kind}.json", value)
    update(store, record, status="FINISHED")
    return record


@contextmanager
def heartbeat(beat: Callable[[], object]) -> Iterator[threading.Thread]:
    """Call `beat` every few seconds, in the thread that is given, until the block ends."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(_BEAT_SECONDS):
            with suppress(MlflowException):  # The job itself finds out that the store is away.
                beat()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        stop.set()


@contextmanager
def beating(store: Store, record: Record) -> Iterator[None]:
    """Show other processes that this one is still working on the record."""
    _beating.add(record.run_id)
    try:
        with heartbeat(lambda: store.client.set_tag(record.run_id, _PREFIX + ALIVE, str(now_ms()))):
            yield
    finally:
        _beating.discard(record.run_id)
        forget(store, ("runs", record.kind))


def is_beating_here(record: Record) -> bool:
    return record.run_id in _beating


@contextmanager
def working(store: Store, record: Record) -> Iterator[None]:
    """`beating`, and then the status that says how the block ended."""
    status = "FAILED"
    with beating(store, record):
        try:
            yield
            status = "FINISHED"
        except (Cancelled, KeyboardInterrupt):
            status = "KILLED"
            raise
        finally:
            update(store, record, status=status)


def find(store: Store, kind: str, subject: str | None = None) -> list[Record]:
    """The records of a kind, in any status, the newest first."""
    found = cached(store, ("runs", kind), lambda: _search(store, kind))
    return [record for record in found if subject in (None, record.subject)]


def write(store: Store, record: Record, path: str, value: object) -> None:
    """Store a dataclass, or plain data, as JSON. Write each path once: readers cache it."""
    store.client.log_text(record.run_id, _adapter(cast(type, type(value))).dump_json(value).decode(), path)


def read(store: Store, record: Record, path: str, kind: type[T]) -> T:
    return cast(T, _read(store, record.run_id, path, cast(type, kind)))


def paths(store: Store, record: Record, folder: str) -> list[str]:
    return sorted(artifact.path for artifact in store.client.list_artifacts(record.run_id, folder))


@lru_cache(maxsize=64)
def _read(store: Store, run_id: str, path: str, kind: type) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return _adapter(kind).validate_json(
            Path(store.client.download_artifacts(run_id, path, folder)).read_bytes()
        )


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _search(store: Store, kind: str) -> list[Record]:
    wanted = f"tags.`{_PREFIX}kind` = '{kind}'"
    found = every(lambda token: store.client.search_runs([store.experiment_id], wanted, page_token=token))
    return list(map(record_of, found))


def record_of(run: Run) -> Record:
    tags = {
        key.removeprefix(_PREFIX): value for key, value in run.data.tags.items() if key.startswith(_PREFIX)
    }
    if int(tags["format"]) > FORMAT:
        raise SamepageError("A newer Samepage has written to this experiment. Upgrade Samepage to open it.")
    info = run.info
    is_silent = time.time() - int(tags.get(ALIVE, info.start_time)) / 1000 > SILENT_SECONDS
    is_interrupted = info.status == "RUNNING" and is_silent and info.run_id not in _beating
    return Record(
        info.run_id, tags["kind"], tags["subject"], info.status, info.start_time, tags, is_interrupted
    )

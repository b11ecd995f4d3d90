"""Samepage's own records, such as questions and alignments: MLflow runs with JSON artifacts."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar, cast

from mlflow.entities import Metric, Run, RunTag
from mlflow.exceptions import MlflowException
from pydantic import TypeAdapter

from alignment.clock import now_ms
from alignment.errors import Cancelled, SamepageError, explain
from alignment.judges.usage import NO_CAP, NOTHING, Cap, CapReached, Meter, Usage
from alignment.mlflow_internals.tracking import end_run
from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.paging import every

T = TypeVar("T")

FORMAT = 1
ALIVE = "alive"  # The tag that a running job renews with the time.
SILENT_SECONDS = 15  # A job that has not renewed it for this long has lost its process, or its store.
_BEAT_SECONDS = 3
_PREFIX = "samepage."
KIND_TAG = f"{_PREFIX}kind"
_SAME_JOB = ("original", "optimizer", "traces")  # The tags that a run shares with one that it resumes.

_running_here: set[str] = set()  # Run ids, which no two experiments share.


@dataclass(frozen=True)
class Record:
    """One of our runs. `subject` is most often a judge's name. `tags` are ours, without their prefix."""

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
    """Return the tags that make a run one of our records."""
    ours = {"kind": kind, "subject": subject, "format": str(FORMAT), **(tags or {})}
    return {_PREFIX + key: value for key, value in ours.items()}


def update(
    store: Store,
    record: Record,
    tags: Mapping[str, str] | None = None,
    metrics: Mapping[str, float] | None = None,
    status: str | None = None,
) -> None:
    """Add tags and metrics. `status` ends the run: FINISHED, which alone is whole, FAILED or KILLED."""
    if tags or metrics:
        _log(store, record, tags, metrics)
    if status:
        end_run(store.tracing, record.run_id, status, now_ms())
    forget(store, ("runs", record.kind))


def _log(
    store: Store, record: Record, tags: Mapping[str, str] | None, metrics: Mapping[str, float] | None = None
) -> None:
    store.client.log_batch(
        record.run_id,
        metrics=[Metric(key, value, record.time_ms, 0) for key, value in (metrics or {}).items()],
        tags=[RunTag(_PREFIX + key, value) for key, value in (tags or {}).items()],
    )


def save(
    store: Store, kind: str, subject: str, title: str, value: object, tags: Mapping[str, str] | None = None
) -> Record:
    """Store a whole record in one step. `read(store, record, f"{kind}.json", ...)` gives the value back."""
    record = start(store, kind, subject, title, tags)
    write(store, record, f"{kind}.json", value)
    update(store, record, status="FINISHED")
    return record


@contextmanager
def running(
    store: Store,
    kind: str,
    subject: str,
    title: str,
    tags: Mapping[str, str] | None = None,
    meter: Meter | None = None,
    *,
    resumed: Record | None = None,
) -> Iterator[Record]:
    """Start a run for the block's work, keep its heartbeat, and end it with the status that fits.

    `meter` counts and caps the block's model calls. Each beat records the usage, so a killed process loses
    little of it. Given an unfinished run as `resumed`, it goes on in that one.
    """
    tags = dict(tags or {})
    if meter:
        same = (r for r in find(store, kind, subject) if all(r.tags.get(t) == tags.get(t) for t in _SAME_JOB))
        stopped = takewhile(lambda record: not record.is_finished, same)
        meter.resumed = sum((usage_of(record) or NOTHING for record in stopped), NOTHING)
        tags["cap"] = _json(meter.cap)
    record = resumed or start(store, kind, subject, title, tags)
    if resumed:
        store.client.update_run(record.run_id, "RUNNING")

    def usage() -> dict[str, str]:
        return {"usage": _json(meter.spent)} if meter else {}

    status, ending = "FINISHED", {}
    _running_here.add(record.run_id)
    try:
        with (
            heartbeat(lambda: _log(store, record, {ALIVE: str(now_ms()), **usage()})),
            (meter or Meter()).running(),
        ):
            yield record
    except (Cancelled, KeyboardInterrupt):
        status = "KILLED"
        raise
    except BaseException as error:
        status = "KILLED" if isinstance(error, CapReached) else "FAILED"
        ending["error"] = (explain(error) or type(error).__name__)[:1000]
        raise
    finally:
        try:
            update(store, record, ending | usage(), status=status)
        finally:
            _running_here.discard(record.run_id)


@contextmanager
def heartbeat(beat: Callable[[], object]) -> Iterator[None]:
    """Call `beat` every few seconds until the block ends, and never after that."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(_BEAT_SECONDS):
            with suppress(MlflowException):  # The job itself finds out that the store is away.
                beat()

    # It is the block's and not the experiment's, or `Store.close` would wait for the block to end.
    thread = threading.Thread(target=repeat, name="samepage-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def is_running_here(record: Record) -> bool:
    return record.run_id in _running_here


def usage_of(record: Record) -> Usage | None:
    """Return what this run alone has used, as last recorded."""
    return _adapter(Usage).validate_json(record.tags["usage"]) if "usage" in record.tags else None


def cap_of(record: Record) -> Cap:
    return _adapter(Cap).validate_json(record.tags["cap"]) if "cap" in record.tags else NO_CAP


def find(store: Store, kind: str, subject: str | None = None) -> list[Record]:
    """Return the records of a kind, in any status, the newest first."""

    def load() -> list[Record]:
        wanted = f"tags.`{KIND_TAG}` = '{kind}'"
        found = every(lambda token: store.client.search_runs([store.experiment_id], wanted, page_token=token))
        return list(map(record_of, found))

    return [record for record in cached(store, ("runs", kind), load) if subject in (None, record.subject)]


def write(store: Store, record: Record, path: str, value: object) -> None:
    """Store a dataclass, or plain data, as JSON. Write each path once: readers cache it."""
    store.client.log_text(record.run_id, _json(value), path)


def read(store: Store, record: Record, path: str, kind: type[T]) -> T:
    """Return the value that `write` stored."""
    return cast(T, store.state.part(_Files, store).read(record.run_id, path, cast(type, kind)))


def paths(store: Store, record: Record, folder: str) -> list[str]:
    return sorted(artifact.path for artifact in store.client.list_artifacts(record.run_id, folder))


def download(store: Store, run_id: str, path: str) -> bytes:
    """Return the bytes of one of a run's artifacts."""
    with tempfile.TemporaryDirectory() as folder:
        return Path(store.client.download_artifacts(run_id, path, folder)).read_bytes()


class _Files:
    """The files that were last read."""

    def __init__(self, store: Store) -> None:
        self.read = lru_cache(64)(
            lambda run_id, path, kind: _adapter(kind).validate_json(download(store, run_id, path))
        )


def _json(value: object) -> str:
    return _adapter(cast(type, type(value))).dump_json(value).decode()


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def record_of(run: Run) -> Record:
    tags = {
        key.removeprefix(_PREFIX): value for key, value in run.data.tags.items() if key.startswith(_PREFIX)
    }
    if int(tags["format"]) > FORMAT:
        raise SamepageError("A newer Samepage has written to this experiment. Upgrade Samepage to open it.")
    info = run.info
    is_silent = time.time() - int(tags.get(ALIVE, info.start_time)) / 1000 > SILENT_SECONDS
    is_interrupted = info.status == "RUNNING" and is_silent and info.run_id not in _running_here
    return Record(
        info.run_id, tags["kind"], tags["subject"], info.status, info.start_time, tags, is_interrupted
    )

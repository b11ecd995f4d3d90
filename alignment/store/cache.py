"""The cache of reads from MLflow: screens seldom wait for the store, and an operation reads a thing once."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from alignment.store.connection import Store

T = TypeVar("T")

PATIENCE_SECONDS = 0.5  # How long a screen waits for a newer value before it shows the one that it has.
IDLE_SECONDS = 30  # A value that is this long overdue is too old to show, and is worth a longer wait.
LONG_PATIENCE_SECONDS = 5
REST_FACTOR = 10  # A slow read is repeated so rarely that it takes a tenth of the time at most.


@dataclass
class _Entry:
    value: Any = None
    loaded_at: float | None = None
    seconds_to_load: float = 0
    loading: "Future[Any] | None" = None
    awaited_until: float = 0


@dataclass
class _Reads:
    entries: dict[Hashable, _Entry] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)
    forgotten_at: float = 0
    outdated_at: float = 0


def cached(store: Store, key: Hashable, load: Callable[[], T], *, waits: bool = True) -> T:
    """Return what `load` gives, no older than the store allows unless the store is slow to answer.

    Unless it `waits`, a value that is overdue by less than `IDLE_SECONDS` is given while it is read again.
    """
    reads = store.state.part(_Reads)
    with reads.lock:
        entry = reads.entries.setdefault(key, _Entry())
        if was_read(store, key):
            return cast(T, entry.value)
        allowed_age = max(store.max_age, REST_FACTOR * entry.seconds_to_load)
        now = time.monotonic()
        overdue = now - entry.loaded_at - allowed_age if entry.loaded_at else 0
        if store.max_age and overdue < 0:
            return cast(T, entry.value)
        if store.max_age and entry.loading is None:
            entry.loading = Future()
            entry.awaited_until = now + (
                LONG_PATIENCE_SECONDS if overdue > IDLE_SECONDS else PATIENCE_SECONDS * waits
            )
            store.state.start_thread("read", partial(_load_behind, entry, load, entry.loading))
        loading = entry.loading
    if not store.max_age or loading is None:
        return _load(entry, load)
    if entry.loaded_at is None or wait([loading], max(entry.awaited_until - now, 0)).done:
        return cast(T, loading.result())
    return cast(T, entry.value)


def was_read(store: Store, key: Hashable) -> bool:
    """Tell whether the operation that has this `fresh` store has read this already."""
    reads = store.state.part(_Reads)
    entry, since = reads.entries.get(key), max(store.good_since, reads.outdated_at)
    return bool(entry and entry.loaded_at and entry.loaded_at - entry.seconds_to_load > since)


def outdate(store: Store) -> None:
    """Have operations read everything again, as others may have written. Screens keep what they have."""
    store.state.part(_Reads).outdated_at = time.monotonic()


def forget(store: Store, key: Hashable | None = None) -> None:
    """Drop one value after writing it, or all that were read of the experiment."""
    reads = store.state.part(_Reads)
    with reads.lock:
        if key is None:
            reads.entries.clear()
            reads.forgotten_at = time.monotonic()
        else:
            reads.entries.pop(key, None)


def forgotten_at(store: Store) -> float:
    return store.state.part(_Reads).forgotten_at


def _load(entry: _Entry, load: Callable[[], T]) -> T:
    start = time.monotonic()
    value = load()
    entry.value, entry.loaded_at = value, time.monotonic()
    entry.seconds_to_load = entry.loaded_at - start
    return value


def _load_behind(entry: _Entry, load: Callable[[], T], future: "Future[T]") -> None:
    try:
        future.set_result(_load(entry, load))
    except Exception as error:  # noqa: BLE001  The future raises it to whoever waits.
        future.set_exception(error)
    finally:
        entry.loading = None

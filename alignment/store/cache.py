"""Keeps screens from waiting on the store. It lives in memory and can be dropped at any time."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache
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


_lock = threading.Lock()
_forgotten_at: dict[Store, float] = {}


@cache
def _entries(store: Store) -> dict[Hashable, _Entry]:
    return {}


def cached(store: Store, key: Hashable, load: Callable[[], T], *, waits: bool = True) -> T:
    """What `load` gives, no older than the store allows unless the store is slow to answer.

    Unless it `waits`, a value that is overdue by less than `IDLE_SECONDS` is given while it is read again.
    """
    with _lock:
        entry = _entries(store).setdefault(key, _Entry())
        if was_read_once(store, key):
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
            threading.Thread(target=_load_behind, args=(entry, load, entry.loading), daemon=True).start()
        loading = entry.loading
    if not store.max_age or loading is None:
        return _load(entry, load)
    if entry.loaded_at is None or wait([loading], max(entry.awaited_until - now, 0)).done:
        return cast(T, loading.result())
    return cast(T, entry.value)


def was_read_once(store: Store, key: Hashable) -> bool:
    """Tell whether a job that reads once has read this already."""
    entry = _entries(store).get(key)
    return bool(entry and entry.loaded_at and entry.loaded_at - entry.seconds_to_load > store.good_since)


def forget(store: Store, key: Hashable | None = None) -> None:
    """Drop one value after writing it, or all that are known of the experiment."""
    with _lock:
        if key is None:
            _entries(store).clear()
            _forgotten_at[store] = time.monotonic()
        else:
            _entries(store).pop(key, None)


def forgotten_at(store: Store) -> float:
    return _forgotten_at.get(store, 0)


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

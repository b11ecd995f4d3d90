"""Reading every trace in the background, for screens. No filter finds what has changed, so it is repeated."""

import math
import threading
import time
from collections.abc import Iterator
from itertools import islice, takewhile

from alignment.domain.records import TraceInfo
from alignment.store import cache, disk_cache
from alignment.store.connection import Store
from alignment.store.trace_index import trace_index_of
from alignment.store.traces import search, trace_info_of

SMALL = 4_000  # Up to this many traces, a screen waits until they are all read.
PAGE = 500

# On a large experiment, the index refresh rests this many times as long as it works, unless it is needed and
# no screen is being drawn. Python runs one thread at a time.
_GIVE_WAY = 4
_DRAWING_SECONDS = 1.5


def pages(store: Store, filter_string: str | None = None) -> Iterator[tuple[list[TraceInfo], float]]:
    """Yield each page with the moment that its read began. A trace may come twice.

    MLflow's own tokens are offsets, which get slow, and skip traces when others are deleted meanwhile.
    """
    bound = None
    while True:
        began = time.monotonic()
        narrow = " AND ".join(filter(None, [filter_string, bound])) or None
        found = (trace_info_of(trace.info) for trace in search(store, narrow, page_size=PAGE, pairs=True))
        page = list(islice(found, PAGE))
        if len(page) < PAGE:
            yield page, began
            return
        last = page[-1].time_ms
        if page[0].time_ms == last:  # No bound can part them.
            page += takewhile(lambda trace: trace.time_ms == last, found)  # noqa: B023  It is used at once.
            last -= 1
        yield page, began
        bound = f"attributes.timestamp_ms <= {last}"


class IndexRefresh:
    """The background reading of every trace. `seen` counts the pass under way; `error` ended the last."""

    def __init__(self, store: Store) -> None:
        self.seen = 0
        self.passes = 0
        self.error: Exception | None = None
        self._store = store
        self._changed = threading.Condition()
        self._size: int | None = None
        self._is_running = False
        self._began = self._due = self._asked_at = -math.inf
        self._read_from = -math.inf  # When the last whole pass began.
        self._needed_from = 0.0

    @property
    def is_large(self) -> bool:
        return max(self.seen, self._size or 0) > SMALL

    @property
    def is_behind(self) -> bool:
        """Whether the index is partial, was left unread for long, or is older than an import made here."""
        return self._read_from < max(self._needed_from, cache.forgotten_at(self._store))

    def look(self, max_age: float) -> None:
        """Start a pass if one is due, and wait for it if the experiment is small."""
        with self._changed:
            now = self._asked_at = time.monotonic()
            was_started = self.start_if_due(max_age)
            if not self.passes:
                # The first few pages tell which names have a verdict on every trace.
                self._changed.wait_for(
                    lambda: not self._is_running or (self.is_large and self.seen > 2 * PAGE)
                )
            elif self.is_behind:
                self._changed.wait_for(self._need_not_wait, self._began + cache.LONG_PATIENCE_SECONDS - now)
            elif was_started:
                self._changed.wait_for(self._need_not_wait, cache.PATIENCE_SECONDS)
            if self.error and not self.passes and not self._is_running:
                raise self.error

    def wait_until_whole(self) -> None:
        """Wait for the first pass, which `look` has started."""
        with self._changed:
            self._changed.wait_for(lambda: self.passes or not self._is_running)
            if self.error and not self.passes:
                raise self.error

    def start_if_due(self, max_age: float) -> bool:
        with self._changed:
            if self._size is None:
                self._recall()
            now, due = time.monotonic(), max(self._due, self._began + max_age)
            if self._is_running or not (self.is_behind or now > due):
                return False
            if now > due + cache.IDLE_SECONDS:
                self._needed_from = now
            self._is_running, self._began, self.seen = True, now, 0
            self._store.state.start_thread("index-refresh", self._run)
            return True

    def _need_not_wait(self) -> bool:
        return self.is_large or not self._is_running

    def _recall(self) -> None:
        findings = disk_cache.recall_findings(self._store)
        self._size = findings.size
        trace_index_of(self._store).take(findings.traces, began=0)

    def _run(self) -> None:
        try:
            self._pass()
            while self.is_behind and not self._store.state.is_closed:
                self._began, self.seen = time.monotonic(), 0
                self._pass()
        except Exception as error:  # noqa: BLE001  Screens say so, or raise it if they have nothing to show.
            self.error, self._needed_from = error, time.monotonic()
        finally:
            with self._changed:
                self._is_running = False
                self._changed.notify_all()

    def _pass(self) -> None:
        index, worked_at = trace_index_of(self._store), time.thread_time()
        for page, began in pages(self._store):
            if self._store.state.is_closed:
                return
            index.take(page, began)
            with self._changed:
                self.seen, self.error = self.seen + len(page), None
                self._changed.notify_all()
            is_drawing = time.monotonic() - self._asked_at < _DRAWING_SECONDS
            is_awaited = not self.passes and self.seen <= 2 * PAGE  # See `look`.
            if self.is_large and not is_awaited and (is_drawing or not self.is_behind):
                time.sleep(_GIVE_WAY * (time.thread_time() - worked_at))
            worked_at = time.thread_time()
        index.drop_unread(self._began)
        index.find_front()
        if self.is_large:
            answered = index.answered()
            turns = index.turns({trace.conversation for trace in answered if trace.conversation})
            needed = {trace.trace_id: trace for trace in (*turns, *answered)}
            disk_cache.keep_findings(self._store, disk_cache.Findings(index.size, tuple(needed.values())))
        now = time.monotonic()
        self._due = now + (now - self._began) * (1 if self.is_large else cache.REST_FACTOR)
        with self._changed:
            self._size, self._read_from, self.passes = index.size, self._began, self.passes + 1


def index_refresh_of(store: Store) -> IndexRefresh:
    return store.state.part(IndexRefresh, store)

"""Keeping the traces that a remote app logs by itself, while Samepage calls it, out of its live traffic."""

import atexit
import logging
import secrets
import threading
import time

from mlflow.exceptions import MlflowException

from alignment.clock import now_ms
from alignment.domain.records import EVALUATION_TAG
from alignment.store.connection import Store

WAIT_SECONDS = 15  # MLflow writes an app's traces in batches, by default every 5 s.

_POLL_SECONDS = 1
_CLOCK_SKEW_MS = 60_000
_NOT_THERE = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")

_log = logging.getLogger(__name__)


def tracing_headers() -> dict[str, str]:
    """Return the headers that ask an app to log no trace of a call, or else to name the one that it logs.

    An app that continues its caller's trace is told that this one is not sampled. It is not given our own
    trace: MLflow refuses one trace in two experiments, so either its spans or our call would be lost.
    """
    return {
        "traceparent": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-00",
        "x-mlflow-return-trace-id": "true",  # MLflow's AgentServer answers this.
    }


def tag_on_arrival(store: Store, trace_id: str, called_ms: int) -> None:
    """Tag the app's own trace of a call as no traffic, once it is in the store, in whichever experiment."""
    if trace_id.startswith(("tr-", "trace:/")):  # Else it is another tool's, or no trace was recorded.
        store.state.part(_AwaitedTraces, store).add(trace_id, called_ms)


class _AwaitedTraces:
    """The traces that apps have named and that are yet to be tagged. One thread looks for them."""

    def __init__(self, store: Store) -> None:
        self._store, self._state = store, store.state
        self._lock = threading.Lock()
        self._awaited: dict[str, tuple[int, int]] = {}  # When the app was called, and when to give up.

    def add(self, trace_id: str, called_ms: int) -> None:
        with self._lock:
            if not self._awaited:
                # A command must not end before the app's last traces have arrived.
                atexit.register(self._state.start_thread("app-traces", self._tag_all).join)
            self._awaited[trace_id] = called_ms, now_ms() + WAIT_SECONDS * 1000

    def _tag_all(self) -> None:
        while True:
            with self._lock:
                awaited = list(self._awaited.items())
            is_last_look = self._state.is_closed
            done = [
                trace_id
                for trace_id, (called_ms, until_ms) in awaited
                if self._tag(trace_id, called_ms) or is_last_look or now_ms() > until_ms
            ]
            with self._lock:
                for trace_id in done:
                    del self._awaited[trace_id]
                if not self._awaited:
                    return
            time.sleep(_POLL_SECONDS)

    def _tag(self, trace_id: str, called_ms: int) -> bool:
        """Tag the trace, and return whether that is settled. It is not while the trace is yet to arrive."""
        try:
            # An app that caches its replies may name the trace of a real user's earlier request.
            if self._store.tracing.get_trace_info(trace_id).request_time > called_ms - _CLOCK_SKEW_MS:
                self._store.tracing.set_trace_tag(trace_id, EVALUATION_TAG, "true")
        except Exception as error:  # noqa: BLE001  The other traces must still be tagged.
            if isinstance(error, MlflowException) and error.error_code in _NOT_THERE:
                return False
            _log.warning("The app's own trace %s could not be tagged as a test: %s", trace_id, error)
        return True

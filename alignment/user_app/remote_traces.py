"""Keeping the traces that a remote app logs by itself, while Samepage calls it, out of its live traffic."""

import atexit
import logging
import math
import secrets
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlflow.exceptions import MlflowException

from alignment.clock import now_ms
from alignment.domain.case import Case
from alignment.domain.reader import plain_text, preview
from alignment.domain.records import EVALUATION_TAG
from alignment.store.cases import case_of
from alignment.store.connection import Store

WAIT_SECONDS = 15  # MLflow writes an app's traces in batches, by default every 5 s.

_POLL_SECONDS = 1
_CLOCK_SKEW_MS = 5_000
_NOT_THERE = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "BAD_REQUEST")  # The last: its spans are yet to come.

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


def tag_on_arrival(store: Store, trace_id: str, inputs: Mapping[str, Any], called_ms: int) -> None:
    """Tag the app's own trace of a call as no traffic, once it is in the store, in whichever experiment.

    The id is only the app's word, and a cached reply may name a real user's trace. The tag would hide that
    from monitoring, so the trace must have begun during the call, and hold its request.
    """
    if trace_id.startswith(("tr-", "trace:/")):  # Else it is another tool's, or no trace was recorded.
        request = preview(Case("", dict(inputs))).removesuffix("…")
        store.state.part(_AwaitedTraces, store).add(_Call(trace_id, request, called_ms, now_ms()))


@dataclass(frozen=True)
class _Call:
    """One call of the app, with the trace that its reply named and the start of its request."""

    trace_id: str
    request: str
    began_ms: int
    ended_ms: int


class _AwaitedTraces:
    """The traces that apps have named and that are yet to be tagged. One thread looks for them."""

    def __init__(self, store: Store) -> None:
        self._store, self._state = store, store.state
        self._lock = threading.Lock()
        self._awaited: set[_Call] = set()

    def add(self, call: _Call) -> None:
        with self._lock:
            if not self._awaited:
                # A command must not end before the app's last traces have arrived.
                atexit.register(self._state.start_thread("app-traces", self._tag_all).join)
            self._awaited.add(call)

    def _tag_all(self) -> None:
        while True:
            with self._lock:
                awaited = list(self._awaited)
            late_ms = math.inf if self._state.is_closed else now_ms() - WAIT_SECONDS * 1000
            done = {call for call in awaited if self._tag(call) or call.ended_ms < late_ms}
            with self._lock:
                self._awaited -= done
                if not self._awaited:
                    return
            time.sleep(_POLL_SECONDS)

    def _tag(self, call: _Call) -> bool:
        """Tag the trace, and return whether that is settled. It is not while the trace is yet to arrive."""
        try:
            if self._is_trace_of(call):
                self._store.tracing.set_trace_tag(call.trace_id, EVALUATION_TAG, "true")
            else:
                _log.warning("The app's trace %s has another time or request, so stays live.", call.trace_id)
        except Exception as error:  # noqa: BLE001  The other traces must still be tagged.
            if isinstance(error, MlflowException) and error.error_code in _NOT_THERE:
                return False
            _log.warning("The app's own trace %s could not be tagged as a test: %s", call.trace_id, error)
        return True

    def _is_trace_of(self, call: _Call) -> bool:
        began_ms = self._store.tracing.get_trace_info(call.trace_id).request_time
        if not call.began_ms - _CLOCK_SKEW_MS <= began_ms <= call.ended_ms + _CLOCK_SKEW_MS:
            return False
        # Not `load_cases`, whose pool of threads takes no work once the command is ending.
        case = case_of(self._store.tracing.get_trace(call.trace_id))
        texts = (preview(case), *(plain_text(step.inputs) for step in case.steps))
        return any(call.request in " ".join(text.split()) for text in texts)

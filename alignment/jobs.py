"""Long work in the background. A job belongs to its experiment, so a page reload finds it again."""

import logging
import threading
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from alignment.errors import OUR_FAULT, Cancelled, explain
from alignment.progress import Progress
from alignment.store.connection import Store
from alignment.store.state import ExperimentState

_log = logging.getLogger(__name__)


@dataclass
class Job:
    """One piece of background work. Once it has ended, it was cancelled, or has an `error` or a `result`."""

    stage: str = "Starting"
    done: int = 0
    total: int = 0
    result: Any = None
    error: str | None = None
    was_cancelled: bool = False
    is_reported: bool = False  # Someone has been shown how it ended.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _done_for: object = None
    _stop: threading.Event = field(default_factory=threading.Event)
    _ended: threading.Event = field(default_factory=threading.Event)

    @property
    def is_running(self) -> bool:
        return not self._ended.is_set()

    def cancel(self) -> None:
        self._stop.set()

    def wait(self, seconds: float | None = None) -> bool:
        return self._ended.wait(seconds)

    def _run(self, work: Callable[[Progress], Any], state: ExperimentState) -> None:
        def report(stage: str, done: int, total: int) -> None:
            if self._stop.is_set() or state.is_closed:
                raise Cancelled
            self.stage, self.done, self.total = stage, done, total

        try:
            self.result = work(report)
        except Cancelled:
            self.was_cancelled = True
        except Exception as error:  # noqa: BLE001  Nobody is there to catch it; the screen shows it.
            if (message := explain(error)) is None:
                _log.exception("A background job failed")
            self.error = message or OUR_FAULT
        finally:
            self._ended.set()


class _Jobs(dict[Hashable, Job]):
    """An experiment's running jobs, and the last that ended under each key."""

    lock = threading.Lock()


def start_job(key: Hashable, work: Callable[[Progress], Any], *, unless_done_for: object = None) -> Job:
    """Start the work, unless a job with this key is still running, or has run on the same state of things.

    A key is a tuple that holds the experiment's `Store`. Closing that store cancels the job.
    """
    state = _state_of(key)
    jobs = state.part(_Jobs)
    with jobs.lock:
        job = jobs.get(key)
        if job is None or not (job.is_running or (unless_done_for and job._done_for == unless_done_for)):
            job = jobs[key] = Job(_done_for=unless_done_for)
            state.start_thread("job", partial(job._run, work, state))
        return job


def find_job(key: Hashable) -> Job | None:
    """Return the running job with this key, or the last one."""
    return _state_of(key).part(_Jobs).get(key)


def _state_of(key: Hashable) -> ExperimentState:
    [store] = (part for part in cast(tuple[object, ...], key) if isinstance(part, Store))
    return store.state

"""Long work in the background. A job belongs to the process, so a page reload finds it again."""

import logging
import threading
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from alignment.errors import OUR_FAULT, Cancelled, explain
from alignment.progress import Progress

_log = logging.getLogger(__name__)


@dataclass
class Job:
    """Once `is_running` is false, it was cancelled, or it has an `error`, or it has its `result`."""

    stage: str = "Starting"
    done: int = 0
    total: int = 0
    result: Any = None
    error: str | None = None
    was_cancelled: bool = False
    is_reported: bool = False  # Someone has been shown how it ended.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _state: object = None
    _stop: threading.Event = field(default_factory=threading.Event)
    _ended: threading.Event = field(default_factory=threading.Event)

    @property
    def is_running(self) -> bool:
        return not self._ended.is_set()

    def cancel(self) -> None:
        self._stop.set()

    def wait(self, seconds: float | None = None) -> bool:
        return self._ended.wait(seconds)

    def _report(self, stage: str, done: int, total: int) -> None:
        if self._stop.is_set():
            raise Cancelled
        self.stage, self.done, self.total = stage, done, total

    def _run(self, work: Callable[[Progress], Any]) -> None:
        try:
            self.result = work(self._report)
        except Cancelled:
            self.was_cancelled = True
        except Exception as error:  # noqa: BLE001  Nobody is there to catch it; the screen shows it.
            if (message := explain(error)) is None:
                _log.exception("A background job failed")
            self.error = message or OUR_FAULT
        finally:
            self._ended.set()


_jobs: dict[Hashable, Job] = {}
_lock = threading.Lock()


def start_job(key: Hashable, work: Callable[[Progress], Any], *, unless_done_for: object = None) -> Job:
    """Start the work, unless a job with this key is still running, or has run on the same state of things."""
    with _lock:
        job = _jobs.get(key)
        if job is None or not (job.is_running or (unless_done_for and job._state == unless_done_for)):
            job = _jobs[key] = Job(_state=unless_done_for)
            threading.Thread(target=job._run, args=(work,), daemon=True).start()
        return job


def find_job(key: Hashable) -> Job | None:
    """The running job with this key, or the last one."""
    return _jobs.get(key)

"""A lock on one kind of work in an experiment, since MLflow cannot refuse a second writer.

A claim is a tag on the experiment. Whoever may edit the experiment may also remove a tag, unlike a run.
"""

import os
import random
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow.exceptions import MlflowException

from alignment.clock import now_ms
from alignment.domain.digest import digest
from alignment.errors import SamepageError
from alignment.store import cache, runs
from alignment.store.connection import Store

JUDGES, ALERTS, IMPORTS, SCORING = "judges", "alerts", "imports", "scoring"
TAG_PREFIX = "samepage.lock."

_SHORT_WORK = {JUDGES: "changing a judge", ALERTS: "raising an alert"}
_PATIENCE_SECONDS = 120  # With short work. Other work is waited for as long as its holder lives.

_holders: dict[Path, threading.Thread] = {}  # By the lock's file. A lock outlasts `Store.close`.


@contextmanager
def work_lock(
    store: Store, kind: str = JUDGES, subject: str = "", waiting: Callable[[], None] | None = None
) -> Iterator[None]:
    """Hold the lock on `kind` and `subject`. `waiting` is called while another has it, and may raise.

    Among one user's processes on one machine a file lock decides. Then each claims, and goes on if alone.
    """
    start = time.monotonic()

    def while_waiting() -> None:
        if waiting:
            waiting()
        elif kind in _SHORT_WORK and time.monotonic() - start > _PATIENCE_SECONDS:
            raise SamepageError(f"Someone else is {_SHORT_WORK[kind]} of this experiment. Try again soon.")

    path = lock_path(store, kind, subject)
    with file_lock(path, while_waiting), ExitStack() as held:
        claim = _Claim(store, f"{TAG_PREFIX}{kind}.{digest(subject)[:8]}.", digest(path, uuid.getnode())[:12])
        held.callback(claim.withdraw)
        while not claim.is_won():
            while_waiting()
            time.sleep(random.uniform(0.1, 0.5))
        cache.outdate(store)
        _holders[path] = threading.current_thread()
        held.callback(_holders.pop, path)
        with runs.heartbeat(claim.renew):
            yield


def is_held(store: Store, kind: str, subject: str = "") -> bool:
    """Tell whether this thread holds the lock."""
    return _holders.get(lock_path(store, kind, subject)) is threading.current_thread()


def lock_path(store: Store, *work: str) -> Path:
    """Give the file that locks this work on this machine. Each user has one, as none may open another's."""
    user = os.getuid() if hasattr(os, "getuid") else ""  # On Windows the folder is the user's own.
    name = digest(socket.gethostname(), user, store.uri, store.experiment_id, *work)
    return Path(tempfile.gettempdir()) / f"samepage-{name}.lock"


def file_lock(path: Path, waiting: Callable[[], None]) -> AbstractContextManager[object]:
    """Lock a file for a `with` block. `waiting` is called while another has it, and may raise."""
    lock = FileLock(path)
    while True:
        try:
            return lock.acquire(timeout=0.2)
        except Timeout:
            waiting()


class _Claim:
    """One tag under `prefix`. `holder` stands for the file lock that its process has."""

    def __init__(self, store: Store, prefix: str, holder: str) -> None:
        self._store, self._prefix, self._own_prefix = store, prefix, f"{prefix}{holder}."
        self._key = self._own_prefix + uuid.uuid4().hex[:8]
        self._first_seen: dict[tuple[str, str], float] = {}

    def is_won(self) -> bool:
        if self._has_rival():
            return False
        self.renew()
        if is_contested := self._has_rival():
            self.withdraw()
        return not is_contested

    def renew(self) -> None:
        self._store.client.set_experiment_tag(self._store.experiment_id, self._key, str(now_ms()))

    def withdraw(self, key: str = "") -> None:
        with suppress(MlflowException):  # One left behind falls silent, and the next claim removes it.
            self._store.client.delete_experiment_tag(self._store.experiment_id, key or self._key)

    def _has_rival(self) -> bool:
        """Silence is timed here, because two machines' clocks may differ."""
        tags = self._store.client.get_experiment(self._store.experiment_id).tags
        now, is_found = time.monotonic(), False
        for key in [key for key in tags if key.startswith(self._prefix) and key != self._key]:
            silence = now - self._first_seen.setdefault((key, tags[key]), now)
            # We hold the file lock, so whoever else had the same one is gone.
            if key.startswith(self._own_prefix) or silence >= runs.SILENT_SECONDS:
                self.withdraw(key)
            else:
                is_found = True
        return is_found

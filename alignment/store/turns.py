"""Taking turns at changing an experiment's judges or alerts, since MLflow cannot refuse a second writer."""

import random
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from mlflow.exceptions import MlflowException

from alignment.errors import SamepageError
from alignment.labels.digest import digest
from alignment.store import runs
from alignment.store.connection import Store

JUDGES, ALERTS, IMPORTS = "turn", "alert_turn", "import_turn"  # The kinds of run. Each is a queue of its own.
_WORK = {JUDGES: "changing a judge", ALERTS: "raising an alert", IMPORTS: "importing a file"}
_PATIENCE_SECONDS = 120


@contextmanager
def turn(store: Store, kind: str = JUDGES) -> Iterator[None]:
    """On one machine a file lock decides. Between machines, each posts a run and goes on if it is alone."""
    path = Path(tempfile.gettempdir()) / f"samepage-{digest(store.uri, store.experiment_id, kind)}.lock"
    with FileLock(path):
        claim = _claim(store.fresh(), kind, digest(socket.gethostname(), uuid.getnode(), path))
        try:
            with runs.beating(store, claim):
                yield
        finally:
            _withdraw(store, claim)


def _claim(store: Store, kind: str, lock: str) -> runs.Record:
    start = time.monotonic()
    # Silence is timed here, because two machines' clocks may differ.
    first_seen: dict[tuple[str, str | None], float] = {}

    def is_alive(other: runs.Record) -> bool:
        since = first_seen.setdefault((other.run_id, other.tags.get(runs.ALIVE)), time.monotonic())
        # We hold the file lock, so whoever else had the same one is gone.
        if other.subject != lock and time.monotonic() - since < runs.SILENT_SECONDS:
            return True
        _withdraw(store, other)
        return False

    def is_taken(mine: runs.Record | None = None) -> bool:
        others = (each for each in runs.find(store, kind) if not mine or each.run_id != mine.run_id)
        return bool([each for each in others if is_alive(each)])

    while time.monotonic() - start < _PATIENCE_SECONDS:
        if not is_taken():
            claim = runs.start(store, kind, lock, f"Samepage is {_WORK[kind]}")
            if not is_taken(claim):
                return claim
            _withdraw(store, claim)
        time.sleep(random.uniform(0.1, 0.6))
    raise SamepageError(f"Someone else is {_WORK[kind]} of this experiment. Try again in a moment.")


def _withdraw(store: Store, claim: runs.Record) -> None:
    with suppress(MlflowException):  # One that is left behind falls silent, and the next claim removes it.
        store.client.delete_run(claim.run_id)

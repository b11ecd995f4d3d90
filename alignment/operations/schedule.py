"""The passes and weekly notes that a running app makes by itself, so that they need no second process."""

import logging
import socket
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from alignment.clock import now_ms
from alignment.domain.digest import digest
from alignment.jobs import Job, start_job
from alignment.monitoring.monitor_pass import check_monitor
from alignment.monitoring.settings import monitors
from alignment.monitoring.state import state_of
from alignment.operations.experiments import open_store
from alignment.overview.weekly_note import note_record, send_due_note
from alignment.store import connection, live_traffic, runs
from alignment.store.connection import Store
from alignment.webhook import webhook

EVERY_MS = 330_000  # A little over the command's five minutes, so that a running command goes first.
_LOOK_SECONDS = 30
_APP_TAG = "app"

_log = logging.getLogger(__name__)
_stores: set[Store] = set()  # The experiments whose monitors this process attends.


@dataclass
class _Passes:
    """By judge, when this process last started a pass, and how often each trace has failed in its passes."""

    started_ms: dict[str, int] = field(default_factory=dict)
    tries: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


def job_key(store: Store, name: str) -> tuple[str, Store, str]:
    return "monitor", store, name


def start_pass(store: Store, name: str, *, by_hand: bool = False) -> Job:
    """Make a pass in the background, unless this process is making one. The app then keeps repeating it."""
    _stores.add(store)
    passes = store.state.part(_Passes)
    passes.started_ms[name] = now_ms()
    if monitor := monitors(store).get(name):
        _claim(store, monitor.record)
    tries = None if by_hand else passes.tries[name]
    return start_job(
        job_key(store, name),
        lambda progress: check_monitor(store, name, progress=progress, tries=tries, by_hand=by_hand),
    )


def attend(store: Store) -> None:
    """Have this process repeat the passes of the experiment's monitors."""
    _stores.add(store)


def start_due_passes(store: Store) -> list[Job]:
    """Start a pass of each running monitor that no process has checked for five minutes."""
    started_ms = store.state.part(_Passes).started_ms
    return [
        start_pass(store, name)
        for name, monitor in monitors(store.fresh()).items()
        if monitor.sample_rate
        and now_ms() - max(state_of(monitor).checked_ms, started_ms.get(name, 0)) >= EVERY_MS
    ]


@contextmanager
def repeating_passes() -> Iterator[None]:
    """Keep making the passes that are due, in a thread, until the block ends."""
    stop = threading.Event()
    threading.Thread(target=_repeat, args=(stop,), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _repeat(stop: threading.Event) -> None:
    has_begun = False
    while not stop.is_set():
        if not has_begun:
            with _logged():
                _stores.update(_own_stores())
                has_begun = True
        for store in list(_stores):
            with _logged():
                start_due_passes(store)
            with _logged():
                _keep_weekly_note(store)
        stop.wait(_LOOK_SECONDS)


def _keep_weekly_note(store: Store) -> None:
    if webhook() and (record := note_record(store.fresh())):
        _claim(store, record)
        send_due_note(store)


def _claim(store: Store, record: runs.Record) -> None:
    """Tag the record, so that this app finds the experiment again after a restart."""
    if record.tags.get(_APP_TAG) != _this_app():
        runs.update(store, record, {_APP_TAG: _this_app()})


def _own_stores() -> list[Store]:
    """The experiment that the app opens, and those that it checked before. Others may be other teams'."""
    uri = connection.tracking_uri()
    if not connection.experiments(uri):
        return []
    first = open_store()
    return [first, *live_traffic.stores_with_tag(first, _APP_TAG, _this_app())]


def _this_app() -> str:
    return digest(socket.gethostname(), str(connection.data_folder()))


@contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001  A store that is away must not end the passes.
        _log.warning("The monitors could not be read (%s). Trying again soon.", type(error).__name__)

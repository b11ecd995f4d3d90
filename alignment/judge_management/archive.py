"""Judges that are out of use: archived here, or deleted in MLflow. All that was stored about them stays."""

import shlex

from alignment.errors import SamepageError
from alignment.judging.judges import JudgeOrName, judge_names, name_of
from alignment.labeling.sessions import list_sessions
from alignment.monitoring.settings import monitors, stop_monitor
from alignment.store import live_traffic, registry, runs
from alignment.store.connection import Store
from alignment.store.imports import imported_names
from alignment.store.questions import had_judge

_KIND = "archive"
_ARCHIVED = "archived"
_NEED_A_JUDGE = ("alignment", "scoring", "monitor")


def active_names(store: Store) -> list[str]:
    """Return `judge_names` without the archived and the deleted."""
    hidden = {*archived_names(store), *deleted_names(store)}
    return [name for name in judge_names(store) if name not in hidden]


def archived_names(store: Store) -> list[str]:
    newest = {record.subject: record for record in reversed(runs.find(store, _KIND))}
    return [name for name in judge_names(store) if name in newest and newest[name].tags[_ARCHIVED]]


def deleted_names(store: Store) -> list[str]:
    """Return the names whose judge was registered once, and is no longer."""
    present = {*registry.live_versions(store), *registry.skipped(store)}
    return [name for name in judge_names(store) if name not in present and _was_registered(store, name)]


def refuse_archived(store: Store, name: str) -> None:
    """Raise if the judge is archived, before work that needs the experts."""
    if name in archived_names(store):
        raise SamepageError(
            f"'{name}' is archived, so experts cannot label for it. Bring it back under Archive on Home, "
            f"or with `samepage judges archive {shlex.quote(name)} --undo`."
        )


def archive_judge(store: Store, judge: JudgeOrName) -> None:
    """Take the judge off Home and the screens' lists, and stop its monitor. It can still be used by name."""
    store, name = store.fresh(), name_of(judge)
    if name not in judge_names(store):
        raise SamepageError(f"There is no judge called '{name}'. `samepage judges` lists them.")
    for session in list_sessions(store):
        if session.is_open and name in session.plan.judges:
            raise SamepageError(
                f"The labeling session '{session.plan.name}' still asks the question of '{name}'. "
                "Close it first, on the Team screen."
            )
    if name in monitors(store) or live_traffic.scheduled_rates(store).get(name):
        stop_monitor(store, name)
    _mark(store, name, "true")


def unarchive_judge(store: Store, judge: JudgeOrName) -> None:
    """Bring an archived judge back. Its monitor stays stopped."""
    store, name = store.fresh(), name_of(judge)
    if name not in archived_names(store):
        raise SamepageError(f"'{name}' is not archived.")
    _mark(store, name, "")


def _mark(store: Store, name: str, value: str) -> None:
    record = next(iter(runs.find(store, _KIND, name)), None)
    record = record or runs.start(store, _KIND, name, f"Archive: {name}", {_ARCHIVED: value})
    runs.update(store, record, {_ARCHIVED: value}, status="FINISHED")


def _was_registered(store: Store, name: str) -> bool:
    if any(runs.find(store, kind, name) for kind in _NEED_A_JUDGE):
        return True
    recorded = had_judge(store, name)  # None in a store of 0.2.0 or earlier.
    return name not in imported_names(store) if recorded is None else recorded

"""What one pass leaves for the next, and for the screens. It is a tag of the monitor's run."""

import json
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from alignment.monitoring.causes import Baseline
from alignment.monitoring.observations import AlarmState
from alignment.monitoring.settings import Monitor
from alignment.stats.judge_drift import Errors
from alignment.stats.pass_rate_alarm import Alarm, errors_alarm
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.tallies import HourTally, RequestTally


@dataclass
class VersionState(AlarmState):
    """One version under watch. `live_errors` are the judge's on the latest spot checks."""

    digest: str = ""
    version: int = 0
    began_ms: int = 0
    fixed_set: str | None = None
    rerun_ms: int = 0
    labels_since_ms: int = 0
    judge_evidence: str = ""
    experts_evidence: str = ""
    live_errors: Errors | None = None


@dataclass
class SetupPeriod:
    """The time since `since_ms`, in which the version, the sample rate and the scorer stayed as in `setup`.

    It brought the alarm `verdicts` in `counted_ms`, both of which fade. Its last days are read again at
    `look_back_ms`, for traces and verdicts that came late.
    """

    setup: str = ""
    since_ms: int = 0
    verdicts: float = 0
    counted_ms: float = 0
    look_back_ms: int = 0
    look_back_hours: int = 1


@dataclass
class MonitorState:
    """What one pass leaves for the next.

    Hours before `settled_ms` are stored as metrics. Later ones may yet gain verdicts, and are `recent`. Of
    the settled traces since the last verdict, `missed` were due one and `unreadable` were not. `waiting`
    counts the unlabelled spot checks. The app's errors are counted apart, even while the judge is down.
    """

    checked_ms: int = 0
    settled_ms: int = 0
    recent: list[HourTally] = field(default_factory=list)
    missed: int = 0
    unreadable: int = 0
    waiting: int = 0
    watch: VersionState = field(default_factory=VersionState)
    stretch: SetupPeriod = field(default_factory=SetupPeriod)
    app_errors: AlarmState = field(default_factory=lambda: AlarmState(errors_alarm()))
    recent_requests: list[RequestTally] = field(default_factory=list)


_STATE, _BASELINE = TypeAdapter(MonitorState), TypeAdapter(Baseline)


def state_of(monitor: Monitor) -> MonitorState:
    stored = json.loads(monitor.record.tags.get("state", "{}"))
    if "alarm" in (watch := stored.get("watch", {})):  # Version 0.1.0 stored a list. Its counts carry over.
        passes, n, *_, rang_passes, rang_n, is_ringing = watch["alarm"]
        watch["fall_alarm"] = Alarm(passes, n, rang_passes=rang_passes, rang_n=rang_n, is_ringing=is_ringing)
    return _STATE.validate_python(stored)


def save_state(store: Store, monitor: Monitor, state: MonitorState, baseline: Baseline | None = None) -> None:
    """Store the state, and with it any new baseline of the version under watch."""
    tags = {"state": _STATE.dump_json(state).decode()}
    if baseline:
        tags[f"baseline.{state.watch.version}"] = _BASELINE.dump_json(baseline).decode()
    runs.update(store, monitor.record, tags)


def baseline_of(monitor: Monitor, version: int) -> Baseline | None:
    stored = monitor.record.tags.get(f"baseline.{version}")
    return _BASELINE.validate_json(stored) if stored else None

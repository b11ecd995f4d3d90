"""Starting, changing and stopping a monitor, and who does its scoring. A monitor is one run."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from alignment.clock import now_ms
from alignment.domain.case import Part, step_part
from alignment.errors import SamepageError
from alignment.judges.definition import VARIABLE, Definition
from alignment.judges.parameters_sent import without_unsent
from alignment.judges.plain_mlflow import why_only_samepage
from alignment.judging.judges import JudgeOrName, JudgeState, check_runnable, find_judge, name_of
from alignment.monitoring.alerts import AlertCause, Incident, close_alerts, is_open, raise_alert, send_alerts
from alignment.store import index, live_traffic, registry, runs
from alignment.store.connection import Store, shown_uri
from alignment.store.runs import Record

MAX_MONITORED = 20  # Databricks allows no more in one experiment.
STOPPED = "Monitoring was stopped."
_KIND = "monitor"
_SQLITE = "sqlite:///"
_SETTINGS_KEPT = 30


class EarlierSetting(NamedTuple):
    """How traces were sampled up to `until_ms`. The verdicts that it gave still count."""

    sample_rate: float
    on_platform: bool
    until_ms: int


@dataclass(frozen=True)
class Monitor:
    """A judge's monitor, running or stopped. Its settings are tags of its run."""

    record: Record

    def __repr__(self) -> str:
        return f"Monitor({self.judge!r}, sample_rate={self.sample_rate:g}, platform={self.platform!r})"

    @property
    def judge(self) -> str:
        return self.record.subject

    @property
    def sample_rate(self) -> float:
        """The share of traces that are scored, which is 0 once stopped."""
        return float(self.record.tags["rate"])

    @property
    def earlier(self) -> list[EarlierSetting]:
        """The settings before this one, the oldest first."""
        return [EarlierSetting(*each) for each in json.loads(self.record.tags.get("earlier", "[]"))]

    @property
    def last_rate(self) -> float:
        """The sample rate, or the one at which it was stopped. It is 0 where that is unknown."""
        return self.sample_rate or (self.earlier[-1].sample_rate if self.earlier else 0)

    @property
    def started_ms(self) -> int:
        return int(self.record.tags["started"])

    @property
    def platform(self) -> str | None:
        """Who scores on a schedule. None where Samepage's own passes do."""
        return self.record.tags["platform"] or None

    @property
    def insists_on_here(self) -> bool:
        return bool(self.record.tags["here"])

    def command(self, store: Store) -> str:
        """Return the command that makes its passes, from any folder. It leaves out the store's password."""
        uri = shown_uri(store.uri)
        if uri.startswith(_SQLITE):
            uri = _SQLITE + Path(uri.removeprefix(_SQLITE)).absolute().as_posix()
        place = "--tracking-uri", uri, "--experiment", store.experiment_name
        return shlex.join(["samepage", "monitor", self.judge, *place])

    def accepted_ms(self, cause: AlertCause) -> int:
        return int(self.record.tags.get(f"accepted.{cause}", 0))


def monitors(store: Store) -> dict[str, Monitor]:
    """Return the monitors by judge, stopped ones too. Of two that were made at once, the first counts."""
    return {record.subject: Monitor(record) for record in runs.find(store, _KIND)}


def start_monitor(store: Store, name: JudgeOrName, sample_rate: float, *, here: bool = False) -> Monitor:
    """Start monitoring the judge, or change its rate.

    `here` scores with Samepage's runner even where the platform could.
    """
    if not 0 < sample_rate <= 1:
        raise SamepageError(
            f"The sample rate is a share above 0 and up to 1, such as 0.1, not {sample_rate}."
        )
    store, name = store.fresh(), name_of(name)
    scheduled = live_traffic.scheduled_rates(store)
    if name in scheduled and name not in registry.live_versions(store):
        raise SamepageError(
            f"'{name}' is a code scorer, and Samepage runs no code from the store. Databricks schedules one "
            "that was registered in a notebook, and an MLflow server one that it can run in Docker."
        )
    judge = find_judge(store, name)
    if problem := why_not_monitorable(judge):
        raise SamepageError(problem)
    definition = judge.require_live().definition
    check_runnable(without_unsent(definition), judge.scale)
    running = {each for each, rate in scheduled.items() if rate}
    running |= {each for each, monitor in monitors(store).items() if monitor.sample_rate}
    if len(running - {name}) >= MAX_MONITORED:
        raise SamepageError(f"An experiment can monitor {MAX_MONITORED} scorers at once. Stop one first.")
    platform = None if here else platform_for(store, definition)
    if platform or scheduled.get(name):
        live_traffic.schedule(store, name, sample_rate if platform else 0)
    return _save(store, name, sample_rate, platform, here)


def stop_monitor(store: Store, name: JudgeOrName) -> None:
    """Stop monitoring the judge, and keep its history. A scorer that was started in MLflow is stopped too."""
    store, name = store.fresh(), name_of(name)
    monitor, is_scheduled = monitors(store).get(name), live_traffic.scheduled_rates(store).get(name)
    if not monitor and not is_scheduled:
        raise SamepageError(f"'{name}' is not being monitored.")
    if is_scheduled:
        live_traffic.schedule(store, name, 0)
    if monitor:
        runs.update(store, monitor.record, as_stopped(monitor.record))
    close_alerts(store, name, STOPPED, *AlertCause)


def accept(store: Store, name: str, cause: AlertCause | str) -> None:
    """Close an alert, and take things as they now are for the baseline."""
    store, cause = store.fresh(), AlertCause(cause)
    if cause is AlertCause.STALLED or not (monitor := monitors(store).get(name)):
        raise SamepageError(
            "Only a change in the app, its errors, the judge or the standard can be accepted."
        )
    if not is_open(store, name, cause):
        raise SamepageError(f"'{name}' has no open alert about the {cause}, so there is nothing to accept.")
    runs.update(store, monitor.record, {f"accepted.{cause}": str(now_ms())})
    close_alerts(store, name, "It was accepted as the new normal.", cause)


def follow_version(store: Store, name: str) -> None:
    """Move the monitor to whoever can run the version that went live.

    The platform skips one that it cannot run, and says nothing.
    """
    if not live_traffic.platform_of(store):
        return
    monitor, scheduled = monitors(store).get(name), live_traffic.scheduled_rates(store).get(name, 0)
    rate = scheduled or (monitor.sample_rate if monitor else 0)
    version = registry.live_versions(store).get(name)
    if not (rate and version) or (monitor and monitor.insists_on_here and not scheduled):
        return
    platform = platform_for(store, version.definition)
    if platform and monitor and not monitor.platform:
        live_traffic.schedule(store, name, rate)
        _save(store, name, rate, platform, here=False)
    elif scheduled and not platform:
        # Where only the traces were the cause, it stays here: the next hundred may have no image.
        stays = _can_run(store, version.definition)
        command = _save(store, name, rate, None, here=stays).command(store)
        live_traffic.schedule(store, name, 0)
        evidence = (
            f"Version {version.number} cannot be run by {live_traffic.platform_of(store)} "
            "as it was measured. "
            f"Samepage scores in its place while its app runs, or this command: {command}"
        )
        raise_alert(store, name, Incident(AlertCause.STALLED, evidence))
        send_alerts(store, name)


def why_not_monitorable(judge: JudgeState) -> str | None:
    reads = judge.reads
    if step := step_part(reads):
        return (
            f"'{judge.name}' gives a verdict on each {step}, and a monitor needs one for each trace. "
            "Score its steps with `samepage score --all`."
        )
    # Beside tool calls, expectations are optional.
    if reads & {Part.REFERENCE, Part.RULES} or (Part.EXPECTATIONS in reads and Part.TOOLS not in reads):
        return (
            f"'{judge.name}' needs ground truth (expectations), which live traffic does not have. "
            "Run it on a dataset with Evaluate."
        )
    return None


def platform_for(store: Store, definition: Definition) -> str | None:
    """Return the platform, if it can run this version on the newest traces in the form that was measured."""
    if not _can_run(store, definition):
        return None
    differs = why_only_samepage(
        definition, index.recent_contents(store), index.labelled(store, definition.name)
    )
    return None if differs else live_traffic.platform_of(store)


def _can_run(store: Store, definition: Definition) -> bool:
    if not (platform := live_traffic.platform_of(store)) or why_only_samepage(definition):
        return False
    provider = "databricks" if platform == live_traffic.DATABRICKS else "gateway:/"
    is_refused = not definition.builtin and "expectations" in VARIABLE.findall(definition.instructions)
    # MLflow's threads begin before a MemAlign judge's memory has loaded, and score without it.
    return definition.model.startswith(provider) and not (is_refused or definition.memory)


def as_stopped(record: Record) -> dict[str, str]:
    """Return the tags that leave a monitor stopped with its history, or none for another kind of record."""
    return {"rate": "0", **_ended_setting(Monitor(record))} if record.kind == _KIND else {}


def _ended_setting(monitor: Monitor) -> dict[str, str]:
    """The tag that records that the present setting ends now."""
    if not monitor.sample_rate:
        return {}
    ended = EarlierSetting(monitor.sample_rate, bool(monitor.platform), now_ms())
    return {"earlier": json.dumps([*monitor.earlier, ended][-_SETTINGS_KEPT:])}


def _save(store: Store, name: str, sample_rate: float, platform: str | None, here: bool) -> Monitor:
    tags = {"rate": repr(float(sample_rate)), "platform": platform or "", "here": "true" * here}
    monitor = monitors(store).get(name)
    if not (monitor and monitor.sample_rate):
        tags["started"] = str(now_ms())
    if monitor and (monitor.sample_rate, monitor.platform) != (sample_rate, platform):
        tags |= _ended_setting(monitor)
    if monitor:
        runs.update(store, monitor.record, tags)
    else:
        runs.update(store, runs.start(store, _KIND, name, f"Monitor of {name}", tags), status="FINISHED")
    return monitors(store)[name]

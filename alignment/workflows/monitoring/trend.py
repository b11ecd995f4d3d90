"""The pass rate over time, and the monitors that nothing keeps up to date."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from alignment.clock import now_ms
from alignment.labels.session import DAY_MS
from alignment.stats.drift import corrected
from alignment.stats.estimate import Estimate, Rate, share_estimate
from alignment.store.connection import Store
from alignment.store.tallies import HOUR_MS, Tally, load_tallies
from alignment.workflows.monitoring.causes import Baseline
from alignment.workflows.monitoring.settings import Monitor, monitors
from alignment.workflows.monitoring.state import baseline_of, state_of

OVERDUE_MS = DAY_MS + 2 * HOUR_MS  # A daily `--once` is on time.
_HOURLY_UP_TO_MS = 2 * DAY_MS


@dataclass(frozen=True)
class Point:
    """One version's verdicts in an hour or a day. Errors are counted beside them, and are in no rate."""

    time: datetime
    version: int
    judged: Rate
    corrected: Estimate | None
    errors: int
    lag_seconds: float | None


@dataclass(frozen=True)
class Trend:
    """`latest` pools the newest version's last 24 hours with verdicts, and `baseline` is that version's."""

    points: list[Point]
    latest: Point | None
    baseline: Baseline | None


def trend(store: Store, monitor: Monitor, days: int = 30) -> Trend:
    since_ms = now_ms() - days * DAY_MS
    known = {
        (t.time_ms, t.version): t for t in (*load_tallies(store, monitor.record), *state_of(monitor).recent)
    }
    tallies = [tally for key, tally in sorted(known.items()) if key[0] + HOUR_MS > since_ms]
    if not tallies:
        return Trend([], None, None)
    newest = next((tally for tally in reversed(tallies) if tally.scored), tallies[-1])
    is_hourly = tallies[-1].time_ms - tallies[0].time_ms <= _HOURLY_UP_TO_MS
    periods = defaultdict(list)
    for tally in tallies:
        time = datetime.fromtimestamp(tally.time_ms / 1000)
        periods[time if is_hourly else time.replace(hour=0, minute=0), tally.version].append(tally)
    points = [_pooled(monitor, time, each) for (time, _), each in periods.items()]
    last_day = [t for t in tallies if t.version == newest.version and t.time_ms > newest.time_ms - DAY_MS]
    latest = _pooled(monitor, datetime.fromtimestamp(newest.time_ms / 1000), last_day)
    return Trend(points, latest, baseline_of(monitor, newest.version))


def overdue(store: Store) -> list[Monitor]:
    """Running monitors that no pass has looked at for over a day. They can raise no alert."""
    return [
        each
        for each in monitors(store).values()
        if each.sample_rate and now_ms() - max(state_of(each).checked_ms, each.started_ms) > OVERDUE_MS
    ]


def is_unattended(monitor: Monitor) -> bool:
    """Whether no command has made a pass of late. A pass from the screen is not repeated by anything."""
    return state_of(monitor).commanded_ms < max(monitor.started_ms, now_ms() - OVERDUE_MS)


def _pooled(monitor: Monitor, time: datetime, tallies: Sequence[Tally]) -> Point:
    version, baseline = tallies[0].version, baseline_of(monitor, tallies[0].version)
    n, passed = round(sum(t.scored for t in tallies)), round(sum(t.passed for t in tallies))
    errors = round(sum(t.errors for t in tallies))
    if not n:
        return Point(time, version, Rate(0, 0, None), None, errors, None)
    worth = n**2 / sum(t.scored**2 / t.worth for t in tallies if t.scored)
    judged = Rate(passed, n, share_estimate(passed / n, worth))
    true_rate = corrected(passed / n, worth, baseline.errors) if baseline else None
    return Point(time, version, judged, true_rate, errors, sum(t.lag_seconds * t.scored for t in tallies) / n)

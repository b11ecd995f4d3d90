"""The pass rate over time, and the monitors that nothing keeps up to date."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from alignment.clock import now_ms
from alignment.labeling.session_plan import DAY_MS
from alignment.monitoring.causes import Baseline
from alignment.monitoring.settings import Monitor, monitors
from alignment.monitoring.state import baseline_of, state_of
from alignment.stats.estimate import Estimate, Rate, share_estimate
from alignment.stats.judge_drift import corrected
from alignment.store.connection import Store
from alignment.store.tallies import HOUR_MS, HourTally, RequestTally, T, load_tallies

OVERDUE_MS = DAY_MS + 2 * HOUR_MS  # A daily `--once` is on time.
_HOURLY_UP_TO_MS = 2 * DAY_MS


@dataclass(frozen=True)
class TrendPoint:
    """One version's verdicts in an hour or a day. Errors are counted beside them, and are in no rate."""

    time: datetime
    version: int
    judged: Rate
    corrected: Estimate | None
    errors: int


@dataclass(frozen=True)
class Trend:
    """A monitor's pass rate over time.

    `latest` pools the newest version's last 24 hours with verdicts, and `baseline` is that version's.
    `app_errors` is the share of requests that ended in an error, in each hour or day and in the latest day.
    """

    points: list[TrendPoint] = field(default_factory=list)
    latest: TrendPoint | None = None
    baseline: Baseline | None = None
    app_errors: dict[datetime, Rate] = field(default_factory=dict)
    latest_app_errors: Rate | None = None


def trend(store: Store, monitor: Monitor, days: int = 30) -> Trend:
    since_ms, state = now_ms() - days * DAY_MS - HOUR_MS, state_of(monitor)
    tallies = _since([*load_tallies(store, monitor.record, HourTally), *state.recent], since_ms)
    requests = _since([*load_tallies(store, monitor.record, RequestTally), *state.recent_requests], since_ms)
    times = [tally.time_ms for tally in tallies] + [tally.time_ms for tally in requests]
    is_hourly = max(times, default=0) - min(times, default=0) <= _HOURLY_UP_TO_MS
    found = Trend(
        app_errors={time: _app_errors(each) for (time, _), each in _periods(requests, is_hourly).items()},
        latest_app_errors=_app_errors(_since(requests, requests[-1].time_ms - DAY_MS)) if requests else None,
    )
    if not tallies:
        return found
    newest = next((tally for tally in reversed(tallies) if tally.scored), tallies[-1])
    points = [_pooled(monitor, time, each) for (time, _), each in _periods(tallies, is_hourly).items()]
    last_day = [t for t in tallies if t.version == newest.version and t.time_ms > newest.time_ms - DAY_MS]
    latest = _pooled(monitor, datetime.fromtimestamp(newest.time_ms / 1000), last_day)
    return replace(found, points=points, latest=latest, baseline=baseline_of(monitor, newest.version))


def overdue(store: Store) -> list[Monitor]:
    """Return the running monitors that have had no pass for over a day, and so can raise no alert."""
    return [
        each
        for each in monitors(store).values()
        if each.sample_rate and now_ms() - max(state_of(each).checked_ms, each.started_ms) > OVERDUE_MS
    ]


def _since(tallies: Sequence[T], since_ms: int) -> list[T]:
    """The last one given for each hour and version, the oldest hour first."""
    latest = {(tally.time_ms, tally.version): tally for tally in tallies if tally.time_ms > since_ms}
    return [latest[key] for key in sorted(latest)]


def _periods(tallies: Sequence[T], is_hourly: bool) -> dict[tuple[datetime, int], list[T]]:
    periods = defaultdict(list)
    for tally in tallies:
        time = datetime.fromtimestamp(tally.time_ms / 1000)
        periods[time if is_hourly else time.replace(hour=0, minute=0), tally.version].append(tally)
    return periods


def _app_errors(tallies: Sequence[RequestTally]) -> Rate:
    n, failed = round(sum(t.requests for t in tallies)), round(sum(t.app_errors for t in tallies))
    worth = n**2 / sum(t.requests**2 / t.requests_worth for t in tallies)
    return Rate(failed, n, share_estimate(failed / n, worth))


def _pooled(monitor: Monitor, time: datetime, tallies: Sequence[HourTally]) -> TrendPoint:
    version, baseline = tallies[0].version, baseline_of(monitor, tallies[0].version)
    n, passed = round(sum(t.scored for t in tallies)), round(sum(t.passed for t in tallies))
    errors = round(sum(t.errors for t in tallies))
    if not n:
        return TrendPoint(time, version, Rate(0, 0, None), None, errors)
    worth = n**2 / sum(t.scored**2 / t.worth for t in tallies if t.scored)
    judged = Rate(passed, n, share_estimate(passed / n, worth))
    true_rate = corrected(passed / n, worth, baseline.errors) if baseline else None
    return TrendPoint(time, version, judged, true_rate, errors)

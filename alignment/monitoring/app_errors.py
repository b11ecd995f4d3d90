"""The requests on which the app itself ended in an error. They cost nothing to count, so all are counted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from alignment.monitoring.alerts import AlertCause, Incident
from alignment.monitoring.observations import Observation
from alignment.stats.judge_drift import Share
from alignment.stats.pass_rate_alarm import Alarm
from alignment.stats.wording import share
from alignment.store.live_traffic import LiveTrace
from alignment.store.tallies import RequestTally, hour_of


def request_tallies(finished: Iterable[LiveTrace]) -> list[RequestTally]:
    hours = defaultdict(list)
    for each in finished:
        hours[hour_of(each.trace.time_ms)].append(each)
    shares = {hour: _errors_of(found) for hour, found in hours.items()}
    return [RequestTally(hour, 0, s.rate.n, s.rate.count, round(s.worth, 2)) for hour, s in shares.items()]


def observations_of(
    finished: Sequence[LiveTrace], since_ms: int, counted: Iterable[RequestTally]
) -> list[Observation]:
    """Return an observation for each conversation and hour, which fails if any of its turns did.

    Of the hours before `since_ms`, it gives only as many requests as their tallies lack.
    """
    left = {tally.time_ms: tally.requests for tally in counted}
    groups = defaultdict(list)
    for each in finished:
        hour = hour_of(each.trace.time_ms)
        left[hour] = left.get(hour, 0) - 1
        if each.trace.time_ms >= since_ms or left[hour] < 0:
            groups[hour, each.group].append(each)
    observations = []
    for first, *later in groups.values():
        shown = next((each for each in (first, *later) if each.has_failed), first)
        time_ms, known_ms = first.trace.time_ms, first.ended_ms or 0
        observations.append(
            Observation(shown.trace.trace_id, time_ms, not shown.has_failed, known_ms, time_ms < since_ms)
        )
    return observations


def rise_in_errors(finished: Sequence[LiveTrace], alarm: Alarm, trace_ids: tuple[str, ...]) -> Incident:
    """Return the incident of a rise in errors, with the figure of the requests since it began."""
    latest = finished[-(alarm.rang_n + alarm.fresh + len(alarm.waiting)) :]
    evidence = f"Of the latest requests, {share(_errors_of(latest).rate)}, ended in an error."
    return Incident(AlertCause.ERRORS, evidence, trace_ids)


def _errors_of(traces: Sequence[LiveTrace]) -> Share:
    return Share.of([each.has_failed for each in traces], [each.group for each in traces])

"""One pass of a monitor: score what is new, count it, and open or close alerts."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from alignment.clock import now_ms
from alignment.domain.digest import digest
from alignment.errors import Cancelled, SamepageError
from alignment.judges.usage import NO_CAP, Cap, CapReached, Meter
from alignment.judging.judges import JudgeOrName, JudgeState, find_judge, name_of
from alignment.judging.paying_once import WAITING
from alignment.labeling.session_plan import DAY_MS, WEEK_MS
from alignment.monitoring import alerts, causes
from alignment.monitoring.alerts import Alert, AlertCause, Incident
from alignment.monitoring.app_errors import observations_of, request_tallies, rise_in_errors
from alignment.monitoring.causes import TRACES_AN_ALERT, Baseline, FixedSet
from alignment.monitoring.observations import AlarmState, Observation
from alignment.monitoring.sample import SampledTrace, came_late, score_sample, tallies_of
from alignment.monitoring.settings import STOPPED, Monitor, follow_version, monitors, why_not_monitorable
from alignment.monitoring.state import SetupPeriod, VersionState, baseline_of, save_state, state_of
from alignment.progress import Progress, silent
from alignment.stats.estimate import share_estimate
from alignment.stats.judge_drift import AFTER_A_FALL, CLEARED, ROUTINE_LOOK, Errors
from alignment.stats.pass_rate_alarm import ERRORS_MARGIN, Alarm
from alignment.stats.wording import counted, percent
from alignment.store import live_traffic, registry, runs
from alignment.store.connection import Store
from alignment.store.locks import file_lock, lock_path
from alignment.store.tallies import HOUR_MS, HourTally, RequestTally, hour_of, load_tallies, save_tallies
from alignment.webhook import webhook

PLATFORM_PATIENCE_MS = 30 * 60_000
LOOK_BACK_MS = 3 * DAY_MS
_LONGEST_WAIT_MS = 5 * 60_000
_SMALL_FIXED_SET = 50
_FEWEST_MISSED = 5
_FEWEST_UNREADABLE = 100  # Some are usual, where a judge reads what only some requests have.
_CHANCE_OF_NO_SAMPLE = 1e-6
_CHANGES = (AlertCause.APP, AlertCause.JUDGE, AlertCause.STANDARD)


class Stopped(SamepageError):
    """The judge has no running monitor."""


class _StillWaiting(Exception):
    """Another job has long been scoring with the judge."""


@dataclass(frozen=True)
class Checked:
    """What a pass found. `scored` counts its new verdicts, and the rest are of the window that it read."""

    scored: int
    verdicts: int
    errors: int
    alerts: list[Alert]
    requests: int = 0
    app_errors: int = 0

    def __repr__(self) -> str:
        counts = f"scored={self.scored}, verdicts={self.verdicts}, errors={self.errors}"
        return f"Checked({counts}, alerts={[alert.cause.value for alert in self.alerts]})"


def check_monitor(
    store: Store,
    name: JudgeOrName,
    *,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
    tries: Counter[str] | None = None,
    by_hand: bool = False,
) -> Checked:
    """Make one pass: score the new traces of the sample, count them, and open or close alerts.

    Given the same `tries` each time, passes give up on a trace that keeps failing. A pass `by_hand` is one
    that somebody waits for, so it looks for the first labels at once.

    Behind another job that scores with the judge, it starts over every five minutes. So it goes on counting
    the app's errors and posting alerts, and notices a stop or a new version.
    """
    webhook()
    name, tries = name_of(name), Counter() if tries is None else tries
    waiting = partial(progress, WAITING.format(name), 0, 0)
    with Meter(cap).running():
        while True:
            with suppress(_StillWaiting), file_lock(lock_path(store, "monitor", name), waiting):
                return _make_pass(store.fresh(), name, cap, progress, tries, by_hand)


def _make_pass(
    store: Store, name: str, cap: Cap, progress: Progress, tries: Counter[str], by_hand: bool
) -> Checked:
    follow_version(store, name)
    if not (monitor := monitors(store).get(name)) or not monitor.sample_rate:
        raise Stopped(f"'{name}' is not being monitored. Start it with a sample rate.")
    if version := registry.live_versions(store).get(name):
        cap.require_prices([version.definition.model])
    try:
        return _Pass(store, monitor, find_judge(store, name), progress, by_hand).run(tries)
    except (Cancelled, CapReached):
        raise
    except SamepageError as error:
        evidence = "Samepage could not score the latest traces."
        alerts.raise_alert(store, name, Incident(AlertCause.STALLED, evidence, detail=str(error)))
        raise
    finally:
        # No later pass would close what this one found.
        if not monitors(store.fresh())[name].sample_rate:
            alerts.close_alerts(store, name, STOPPED, *AlertCause)
        alerts.send_alerts(store, name)


class _Pass:
    """It reads the traces from `since` on. Those before `settled` are read again only by a look back."""

    def __init__(
        self, store: Store, monitor: Monitor, judge: JudgeState, progress: Progress, by_hand: bool
    ) -> None:
        self.store, self.monitor, self.judge, self.progress = store, monitor, judge, progress
        self.accepted = {cause: monitor.accepted_ms(cause) for cause in AlertCause}
        self.now, self.state, self.by_hand = now_ms(), state_of(monitor), by_hand
        self.since = max(self.state.settled_ms, monitor.started_ms - HOUR_MS, self.now - WEEK_MS)
        if any(tally.time_ms == hour_of(self.since) for tally in self.state.recent):  # After a short pause.
            self.since = max(self.state.settled_ms, hour_of(self.since))
        self.settled = max(self.since, hour_of(self.now - HOUR_MS))

    def run(self, tries: Counter[str]) -> Checked:
        if problem := why_not_monitorable(self.judge):
            raise SamepageError(problem)
        store, state = self.store, self.state
        self._follow_setup()
        self.progress("Reading traces", 0, 0)
        traffic = sorted(
            live_traffic.traffic(store, self._start()), key=lambda e: (e.trace.time_ms, e.trace.trace_id)
        )
        self._check_errors([each for each in traffic if each.ended_ms is not None])
        self._follow_changes()
        everything, scored = score_sample(store, self.judge, self.monitor, traffic, tries, self._report)
        seen = [each for each in everything if each.time_ms >= self.since]
        late, revised = self._look_back([each for each in everything if each.time_ms < self.since])
        judged = [each for each in (*late, *seen) if each.passed is not None]
        own = [each for each in judged if each.version == state.watch.version]
        if self.judge.scale.negatives:
            self._check_app(own)
        is_daily = self.now - state.watch.rerun_ms >= DAY_MS
        if is_daily:
            self._check_judge(ROUTINE_LOOK)
        if is_daily or (self.by_hand and not state.watch.fixed_set and state.watch.began_ms < self.now):
            self._grow_baseline()
        self._check_experts(own)
        self._check_arrival([*late, *seen])

        before_a_pause = [tally for tally in state.recent if tally.time_ms + HOUR_MS <= self.since]
        settled = tallies_of(each for each in seen if each.time_ms < self.settled)
        save_tallies(store, self.monitor.record, before_a_pause + revised + settled, self.now)
        state.recent = tallies_of(each for each in seen if self.settled <= each.time_ms < self.now + HOUR_MS)
        state.checked_ms, state.settled_ms = self.now, self.settled
        save_state(store, self.monitor, state)
        errors = sum(each.error is not None and not each.has_failed for each in seen)
        ended = [e.has_failed for e in traffic if e.ended_ms is not None and e.trace.time_ms >= self.since]
        found = alerts.open_alerts(store, self.judge.name)
        return Checked(scored, len(judged), errors, found, len(ended), sum(ended))

    def _report(self, stage: str, done: int, total: int) -> None:
        self.progress(stage, done, total)
        if stage == WAITING.format(self.judge.name) and now_ms() - self.now > _LONGEST_WAIT_MS:
            raise _StillWaiting

    def _follow_setup(self) -> None:
        monitor, version, watch = self.monitor, self.judge.require_live(), self.state.watch
        setup = digest(monitor.started_ms, monitor.sample_rate, monitor.platform, version.number)
        if setup != self.state.stretch.setup or watch.digest != version.definition.digest:
            self.state.stretch = SetupPeriod(setup, self.since)

    def _follow_changes(self) -> None:
        """A new version, or a change that was accepted, needs a new baseline."""
        monitor, version, watch = self.monitor, self.judge.require_live(), self.state.watch
        accepted = monitor.accepted_ms(AlertCause.JUDGE)
        is_new = (watch.digest, watch.version) != (version.definition.digest, version.number)
        if is_new or accepted > watch.began_ms:
            self._close("A new version went live." if is_new else "The baseline was taken anew.", *_CHANGES)
            watch = self.state.watch = VersionState(
                digest=version.definition.digest, version=version.number, began_ms=self.now
            )
            watch.heard_ms = self.since if is_new else accepted
            watch.labels_since_ms = 0 if is_new else accepted
            self._measure_baseline(fewest=1)
        if (accepted := monitor.accepted_ms(AlertCause.STANDARD)) > max(
            watch.began_ms, watch.labels_since_ms
        ):
            watch.labels_since_ms, watch.experts_evidence = accepted, ""
            if (now := watch.live_errors) and (baseline := baseline_of(monitor, watch.version)):
                errors = Errors(
                    now.false_pass if now.false_pass.worth else baseline.errors.false_pass,
                    now.false_fail if now.false_fail.worth else baseline.errors.false_fail,
                )
                self._save_baseline(replace(baseline, errors=errors))

    def _measure_baseline(self, fewest: int) -> None:
        watch = self.state.watch
        watch.rerun_ms = self.now
        if measured := causes.measure_baseline(self.store, self.judge, fewest, self.progress):
            watch.judge_evidence = watch.experts_evidence = ""
            watch.fixed_set = f"fixed/{watch.rerun_ms}.json"
            runs.write(self.store, self.monitor.record, watch.fixed_set, measured[1])
            if watch.began_ms < self.now:  # The spot checks so far are now part of the baseline.
                watch.labels_since_ms = self.now
            if not watch.fall_alarm.n:
                judged = measured[0].judged
                watch.fall_alarm = replace(
                    watch.fall_alarm, passes=judged.value * judged.worth, n=judged.worth
                )
            self._save_baseline(measured[0])

    def _save_baseline(self, baseline: Baseline) -> None:
        save_state(self.store, self.monitor, self.state, baseline)  # It was paid for, whatever fails next.
        self.monitor = monitors(self.store)[self.judge.name]

    def _grow_baseline(self) -> None:
        """A handful of labels can show no drift, so a small fixed set is taken anew when it can double."""
        watch = self.state.watch
        baseline = baseline_of(self.monitor, watch.version) if watch.fixed_set else None
        size = baseline.flips.rate.n if baseline else 0
        if size < _SMALL_FIXED_SET and not (
            self._is_open(AlertCause.JUDGE) or self._is_open(AlertCause.STANDARD)
        ):
            self._measure_baseline(fewest=max(2 * size, 1))

    def _start(self) -> int:
        """No filter finds a trace that ended or was stored late, so now and then the last days are read."""
        stretch = self.state.stretch
        if self.now < stretch.look_back_ms:
            return self.since
        return min(self.since, max(stretch.since_ms, hour_of(self.now - LOOK_BACK_MS)))

    def _look_back(self, earlier: Sequence[SampledTrace]) -> tuple[list[SampledTrace], list[HourTally]]:
        """The verdicts that came late, and the tallies that changed. It comes less often while none do."""
        stretch = self.state.stretch
        if self._start() == self.since:
            return [], []
        counted = load_tallies(self.store, self.monitor.record, HourTally)
        late = came_late(earlier, counted)
        stored = {(t.time_ms, t.version, t.scored, t.errors) for t in counted}
        stretch.look_back_hours = 1 if late else min(2 * stretch.look_back_hours, DAY_MS // HOUR_MS)
        stretch.look_back_ms = self.now + stretch.look_back_hours * HOUR_MS
        return late, [
            t for t in tallies_of(earlier) if (t.time_ms, t.version, t.scored, t.errors) not in stored
        ]

    def _verdicts_a_day(self, sample: Sequence[SampledTrace]) -> float:
        """Over about the last week. It adds those that settle now to the stretch's count."""
        stretch, settling_ms = self.state.stretch, self.settled - self.since
        a_day = (stretch.verdicts + len(sample)) * DAY_MS / max(stretch.counted_ms + self.now - self.since, 1)
        weight = math.exp(-settling_ms / WEEK_MS)
        stretch.verdicts = weight * stretch.verdicts + sum(each.time_ms < self.settled for each in sample)
        stretch.counted_ms = weight * stretch.counted_ms + settling_ms
        return a_day

    def _check_errors(self, finished: Sequence[live_traffic.LiveTrace]) -> None:
        """It needs no model, and is saved at once: an outage often takes both the app and the judge."""
        store, state, record = self.store, self.state, self.monitor.record
        settled = [tally for tally in state.recent_requests if tally.time_ms + HOUR_MS <= self.since]
        settled += request_tallies(each for each in finished if each.trace.time_ms < self.settled)
        counted, watch = load_tallies(store, record, RequestTally) if settled else [], state.app_errors
        observations = observations_of(finished, self.since, counted)
        a_day = len(observations) * DAY_MS / max(self.now - self._start(), HOUR_MS)
        if self._rings(watch, AlertCause.ERRORS, observations, a_day, ERRORS_MARGIN) and finished:
            self._raise(rise_in_errors(finished, watch.fall_alarm, watch.failing))
        elif not watch.fall_alarm.is_ringing:
            self._close("The app’s errors are back to their usual rate.", AlertCause.ERRORS)
        save_tallies(store, record, list(set(settled) - set(counted)), self.now)
        state.recent_requests = request_tallies(
            each for each in finished if self.settled <= each.trace.time_ms < self.now + HOUR_MS
        )
        save_state(store, self.monitor, state)

    def _check_app(self, own: Sequence[SampledTrace]) -> None:
        watch = self.state.watch
        # Turns of one conversation tend to fail together, so the alarm counts one of each.
        first = {each.group: each for each in reversed(own)}
        distinct = [each for each in own if first[each.group] is each]
        observations = [
            Observation(e.trace.trace_id, e.time_ms, bool(e.passed), e.judged_ms, e.time_ms < self.since)
            for e in distinct
        ]
        if not self._rings(watch, AlertCause.APP, observations, self._verdicts_a_day(distinct)):
            self._close("The pass rate recovered.", AlertCause.APP)
        elif not (self._is_open(AlertCause.APP) or self._is_open(AlertCause.JUDGE)):
            was_checked = self._check_judge(AFTER_A_FALL)
            if not self._is_open(AlertCause.JUDGE):
                self._raise(_fall(watch, was_checked))

    def _rings(
        self,
        watch: AlarmState,
        cause: AlertCause,
        observations: Sequence[Observation],
        a_day: float,
        margin: float = 0,
    ) -> bool:
        accepted = self.accepted[cause]
        if watch.fall_alarm.is_ringing and accepted > max(self.state.checked_ms, watch.turned_ms):
            watch.accept(observations, accepted, a_day, margin)
        watch.observe(observations, self.settled, a_day, margin)
        return bool(watch.fall_alarm.is_ringing)

    def _check_judge(self, level: float) -> bool:
        """False where the judge could not be run on a fixed set."""
        watch = self.state.watch
        if not (watch.fixed_set and (baseline := baseline_of(self.monitor, watch.version))):
            return False
        fixed = runs.read(self.store, self.monitor.record, watch.fixed_set, FixedSet)
        found = causes.rerun_judge(self.store, self.judge, baseline, fixed, self.progress)
        watch.rerun_ms = self.now
        if found is None:
            return False
        watch.judge_evidence = found.incident.evidence
        if found.chance < level:
            self._raise(found.incident)
        elif found.chance > CLEARED and self._is_open(AlertCause.JUDGE):
            self._close("The judge answers as it did before.", AlertCause.JUDGE)
            if not self._is_open(AlertCause.APP):  # What it said meanwhile tells nothing of the app.
                watch.fall_alarm = Alarm(watch.fall_alarm.passes, watch.fall_alarm.n)
                watch.heard_ms = watch.turned_ms = now_ms()
            watch.labels_since_ms = self.now
        return True

    def _check_experts(self, own: Sequence[SampledTrace]) -> None:
        store, judge, watch = self.store, self.judge, self.state.watch
        sent = causes.spot_checks(store, judge, self.now)
        added = causes.send_spot_checks(store, judge, [each.trace for each in own], sent, self.now)
        self.state.waiting = causes.waiting(judge, sent) + added
        baseline = baseline_of(self.monitor, watch.version)
        if not (baseline and watch.fixed_set and judge.scale.negatives) or self._is_open(AlertCause.JUDGE):
            return
        if not (found := causes.compare_experts(store, judge, baseline, sent, watch.labels_since_ms)):
            return
        watch.experts_evidence, watch.live_errors = found.incident.evidence, found.errors
        if found.chance > CLEARED:
            self._close("The experts agree with the judge as they did before.", AlertCause.STANDARD)
        elif found.chance < ROUTINE_LOOK and not self._is_open(AlertCause.STANDARD):
            self._check_judge(AFTER_A_FALL)
            if not self._is_open(AlertCause.JUDGE):
                self._raise(found.incident)

    def _check_arrival(self, seen: Sequence[SampledTrace]) -> None:
        platform, state = self.monitor.platform, self.state
        last = max((each.time_ms for each in seen if each.passed is not None), default=None)
        # Traces from before the start wait for the platform too, so its time begins no earlier.
        due_before = self.now - PLATFORM_PATIENCE_MS if platform else self.now
        unjudged = [each for each in seen if (last or 0) < each.time_ms <= due_before and not each.has_failed]
        missed = [each for each in unjudged if each.is_due]
        unreadable = [each for each in unjudged if not each.is_due]
        if last is not None:
            state.missed = state.unreadable = 0
        count, count_unreadable = state.missed + len(missed), state.unreadable + len(unreadable)
        state.missed += sum(each.time_ms < self.settled for each in missed)
        state.unreadable += sum(each.time_ms < self.settled for each in unreadable)
        is_unlikely = not platform or (
            self.monitor.started_ms <= due_before
            and (1 - self.monitor.sample_rate) ** count < _CHANCE_OF_NO_SAMPLE
        )
        if count >= _FEWEST_MISSED and is_unlikely:
            advice = (
                f" Check {platform}, or run: {self.monitor.command(self.store)} --here" if platform else ""
            )
            self._stall(f"{counted(count, 'trace')} in a row got no verdict.{advice}", missed)
        elif count_unreadable >= _FEWEST_UNREADABLE:
            self._stall(f"{count_unreadable:,} traces in a row lack what the judge reads.", unreadable)
        else:
            self._close("Scoring works again.", AlertCause.STALLED)

    def _stall(self, evidence: str, unjudged: Sequence[SampledTrace]) -> None:
        trace_ids = tuple(each.trace.trace_id for each in unjudged[-TRACES_AN_ALERT:])
        detail = next((each.error for each in reversed(unjudged) if each.error), "")
        self._raise(Incident(AlertCause.STALLED, evidence, trace_ids, detail))

    def _raise(self, incident: Incident) -> None:
        """Not if someone accepted it while this pass was at work."""
        name, cause = self.judge.name, incident.cause
        if monitors(self.store.fresh())[name].accepted_ms(cause) <= self.accepted[cause]:
            alerts.raise_alert(self.store, name, incident)

    def _is_open(self, cause: AlertCause) -> bool:
        return alerts.is_open(self.store, self.judge.name, cause)

    def _close(self, ending: str, *closed: AlertCause) -> None:
        alerts.close_alerts(self.store, self.judge.name, ending, *closed)


def _fall(watch: VersionState, was_checked: bool) -> Incident:
    alarm = watch.fall_alarm
    now = percent(share_estimate(alarm.rang_passes / alarm.rang_n, alarm.rang_n))
    before = percent(share_estimate(alarm.passes / alarm.n, alarm.n))
    judge = (
        "The judge still answers its labelled traces as it did before."
        if was_checked
        else "With no labelled traces to run it on, a drift of the judge could not be ruled out."
    )
    fall = f"The pass rate fell to {now} in {alarm.rang_n:,} verdicts, from {before} in {alarm.n:,.0f}."
    return Incident(AlertCause.APP, f"{fall} {judge}", watch.failing)

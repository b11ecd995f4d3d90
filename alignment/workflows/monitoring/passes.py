"""One pass of a monitor: score what is new, count it, and open or close alerts."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from filelock import FileLock

from alignment.clock import now_ms
from alignment.errors import Cancelled, SamepageError
from alignment.labels.digest import digest
from alignment.labels.session import DAY_MS, WEEK_MS
from alignment.progress import Progress, silent
from alignment.stats.alarm import Alarm
from alignment.stats.drift import AFTER_A_FALL, CLEARED, ROUTINE_LOOK
from alignment.stats.estimate import share_estimate
from alignment.stats.wording import counted, percent
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.tallies import HOUR_MS, Tally, load_tallies, save_tallies
from alignment.store.turns import lock_path
from alignment.workflows.judging.judges import JudgeState, find_judge
from alignment.workflows.monitoring import alerts, causes
from alignment.workflows.monitoring.alerts import Alert, Cause, Incident
from alignment.workflows.monitoring.causes import TRACES_AN_ALERT, FixedSet
from alignment.workflows.monitoring.sample import Seen, came_late, look, tallies_of
from alignment.workflows.monitoring.settings import (
    STOPPED,
    Monitor,
    follow_version,
    monitors,
    why_not_monitorable,
)
from alignment.workflows.monitoring.state import (
    Stretch,
    Watch,
    baseline_of,
    save_baseline,
    save_state,
    state_of,
)

PLATFORM_PATIENCE_MS = 30 * 60_000
LOOK_BACK_MS = 3 * DAY_MS
_SMALL_FIXED_SET = 50
_FEWEST_MISSED = 5
_FEWEST_UNREADABLE = 100  # Some are usual, where a judge reads what only some requests have.
_CHANCE_OF_NO_SAMPLE = 1e-6
_CHANGES = (Cause.APP, Cause.JUDGE, Cause.STANDARD)


class Stopped(SamepageError):
    """The judge has no running monitor."""


@dataclass(frozen=True)
class Checked:
    """`scored` counts this pass's new verdicts; `verdicts` and `errors` are of the whole window it read."""

    scored: int
    verdicts: int
    errors: int
    alerts: list[Alert]


def check_monitor(
    store: Store,
    name: str,
    *,
    progress: Progress = silent,
    tries: Counter[str] | None = None,
    by_hand: bool = False,
) -> Checked:
    """Given the same `tries` each time, passes give up on a trace that keeps failing.

    A pass `by_hand` is one that nothing will repeat, so it looks for the first labels at once.
    """
    alerts.webhook()
    with FileLock(lock_path(store, "monitor", name)):
        store = store.read_once()
        follow_version(store, name)
        if not (monitor := monitors(store).get(name)) or not monitor.sample_rate:
            raise Stopped(f"'{name}' is not being monitored. Start it with a sample rate.")
        try:
            this_pass = _Pass(store, monitor, find_judge(store, name), progress, by_hand)
            return this_pass.run(Counter() if tries is None else tries)
        except Cancelled:
            raise
        except SamepageError as error:
            alerts.raise_alert(
                store,
                name,
                Incident(Cause.STALLED, "Samepage could not score the latest traces.", detail=str(error)),
            )
            raise
        finally:
            if not monitors(store.fresh())[
                name
            ].sample_rate:  # No later pass would close what this one found.
                alerts.close_alerts(store, name, STOPPED, *Cause)
            alerts.send_alerts(store, name)


class _Pass:
    """It reads the traces from `since` on. Those before `settled` are read again only by a look back."""

    def __init__(
        self, store: Store, monitor: Monitor, judge: JudgeState, progress: Progress, by_hand: bool
    ) -> None:
        self.store, self.monitor, self.judge, self.progress = store, monitor, judge, progress
        self.now, self.state, self.by_hand = now_ms(), state_of(monitor), by_hand
        self.since = max(self.state.settled_ms, monitor.started_ms - HOUR_MS, self.now - WEEK_MS)
        self.settled = max(self.since, (self.now - HOUR_MS) // HOUR_MS * HOUR_MS)

    def run(self, tries: Counter[str]) -> Checked:
        if problem := why_not_monitorable(self.judge):
            raise SamepageError(problem)
        store, state = self.store, self.state
        self._follow_changes()
        everything, scored = look(store, self.judge, self.monitor, self._start(), tries, self.progress)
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
        if not self.by_hand:
            state.commanded_ms = self.now
        save_state(store, self.monitor, state)
        errors = sum(each.error is not None for each in seen)
        return Checked(scored, len(judged), errors, alerts.open_alerts(store, self.judge.name))

    def _follow_changes(self) -> None:
        """A new version, or a change that was accepted, needs a new baseline."""
        monitor, version, watch = self.monitor, self.judge.require_live(), self.state.watch
        setup = digest(monitor.started_ms, monitor.sample_rate, monitor.platform, version.number)
        accepted = max(map(monitor.accepted_ms, (Cause.JUDGE, Cause.STANDARD)))
        is_new = (watch.digest, watch.version) != (version.definition.digest, version.number)
        if is_new or setup != self.state.stretch.setup:
            self.state.stretch = Stretch(setup, self.since)
        if is_new or accepted > watch.began_ms:
            self._close("A new version went live." if is_new else "The baseline was taken anew.", *_CHANGES)
            watch = self.state.watch = Watch(version.definition.digest, version.number, self.now)
            watch.heard_ms = self.since if is_new else accepted
            watch.labels_since_ms = 0 if is_new else accepted
            self._measure_baseline(fewest=1)
        if (accepted := monitor.accepted_ms(Cause.APP)) > max(watch.began_ms, self.state.checked_ms):
            watch.fall_alarm, watch.heard_ms, watch.failing = Alarm(), accepted, ()

    def _measure_baseline(self, fewest: int) -> None:
        watch = self.state.watch
        watch.rerun_ms = self.now
        if measured := causes.measure_baseline(self.store, self.judge, fewest, self.progress):
            watch.judge_evidence = watch.experts_evidence = ""
            save_baseline(self.store, self.monitor, watch, *measured)
            if watch.began_ms < self.now:  # The spot checks so far are now part of the baseline.
                watch.labels_since_ms = self.now
            if not watch.fall_alarm.n:
                judged = measured[0].judged
                watch.fall_alarm = replace(
                    watch.fall_alarm, passes=judged.value * judged.worth, n=judged.worth
                )
            save_state(self.store, self.monitor, self.state)  # It was paid for, whatever fails next.
            self.monitor = monitors(self.store)[self.judge.name]

    def _grow_baseline(self) -> None:
        """A handful of labels can show no drift, so a small fixed set is taken anew when it can double."""
        watch = self.state.watch
        baseline = baseline_of(self.monitor, watch.version) if watch.fixed_set else None
        size = baseline.flips.rate.n if baseline else 0
        if size < _SMALL_FIXED_SET and not (self._is_open(Cause.JUDGE) or self._is_open(Cause.STANDARD)):
            self._measure_baseline(fewest=max(2 * size, 1))

    def _start(self) -> int:
        """No filter finds a trace that ended or was stored late, so now and then the last days are read."""
        stretch = self.state.stretch
        if self.now < stretch.look_back_ms:
            return self.since
        return min(self.since, max(stretch.since_ms, (self.now - LOOK_BACK_MS) // HOUR_MS * HOUR_MS))

    def _look_back(self, earlier: Sequence[Seen]) -> tuple[list[Seen], list[Tally]]:
        """The verdicts that came late, and the tallies that changed. It comes less often while none do."""
        stretch = self.state.stretch
        if self._start() == self.since:
            return [], []
        counted = load_tallies(self.store, self.monitor.record)
        late, known = (
            came_late(earlier, counted),
            {(t.time_ms, t.version, t.scored, t.errors) for t in counted},
        )
        stretch.look_back_hours = 1 if late else min(2 * stretch.look_back_hours, DAY_MS // HOUR_MS)
        stretch.look_back_ms = self.now + stretch.look_back_hours * HOUR_MS
        return late, [
            t for t in tallies_of(earlier) if (t.time_ms, t.version, t.scored, t.errors) not in known
        ]

    def _verdicts_a_day(self, heard: Sequence[Seen]) -> float:
        """Over about the last week. It adds those that settle now to the stretch's count."""
        stretch, settling_ms = self.state.stretch, self.settled - self.since
        a_day = (stretch.verdicts + len(heard)) * DAY_MS / max(stretch.counted_ms + self.now - self.since, 1)
        kept = math.exp(-settling_ms / WEEK_MS)
        stretch.verdicts = kept * stretch.verdicts + sum(each.time_ms < self.settled for each in heard)
        stretch.counted_ms = kept * stretch.counted_ms + settling_ms
        return a_day

    def _check_app(self, own: Sequence[Seen]) -> None:
        watch = self.state.watch
        # Turns of one conversation tend to fail together, so the alarm hears one of each.
        first = {each.group: each for each in reversed(own)}
        distinct = [each for each in own if first[each.group] is each]
        unheard = [each for each in distinct if not self.since <= each.time_ms < watch.heard_ms]
        a_day = self._verdicts_a_day(distinct)

        def hear(verdicts: Sequence[Seen], until_ms: int) -> Watch:
            failing = [each.trace.trace_id for each in reversed(verdicts) if not each.passed]
            return replace(
                watch,
                fall_alarm=watch.fall_alarm.hear([bool(each.passed) for each in verdicts], a_day),
                heard_ms=max(watch.heard_ms, until_ms),
                failing=(*failing, *watch.failing)[:TRACES_AN_ALERT],
            )

        # Verdicts on the newest traces arrive out of order, so they are heard anew until they settle, or
        # until the alarm turns, which must not be undone.
        whole = hear(unheard, unheard[-1].time_ms + 1 if unheard else 0)
        settled = hear([each for each in unheard if each.time_ms < self.settled], self.settled)
        was_ringing = watch.fall_alarm.is_ringing
        has_turned = any(each.fall_alarm.is_ringing != was_ringing for each in (whole, settled))
        watch = self.state.watch = whole if has_turned else settled

        if not watch.fall_alarm.is_ringing:
            self._close("The pass rate recovered.", Cause.APP)
        elif not (self._is_open(Cause.APP) or self._is_open(Cause.JUDGE)):
            was_checked = self._check_judge(AFTER_A_FALL)
            if not self._is_open(Cause.JUDGE):
                alerts.raise_alert(self.store, self.judge.name, _fall(watch, was_checked))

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
            alerts.raise_alert(self.store, self.judge.name, found.incident)
        elif found.chance > CLEARED and self._is_open(Cause.JUDGE):
            self._close("The judge answers as it did before.", Cause.JUDGE)
            if not self._is_open(Cause.APP):  # What it said meanwhile tells nothing of the app.
                watch.fall_alarm = Alarm(watch.fall_alarm.passes, watch.fall_alarm.n)
                watch.heard_ms = self.now
            watch.labels_since_ms = self.now
        return True

    def _check_experts(self, own: Sequence[Seen]) -> None:
        store, judge, watch = self.store, self.judge, self.state.watch
        sent = causes.spot_checks(store, judge, self.now)
        added = causes.send_spot_checks(store, judge, [each.trace for each in own], sent, self.now)
        self.state.waiting = causes.waiting(judge, sent) + added
        baseline = baseline_of(self.monitor, watch.version)
        if not (baseline and watch.fixed_set and judge.scale.negatives) or self._is_open(Cause.JUDGE):
            return
        if not (found := causes.compare_experts(store, judge, baseline, sent, watch.labels_since_ms)):
            return
        watch.experts_evidence = found.incident.evidence
        if found.chance > CLEARED:
            self._close("The experts agree with the judge as they did before.", Cause.STANDARD)
        elif found.chance < ROUTINE_LOOK and not self._is_open(Cause.STANDARD):
            self._check_judge(AFTER_A_FALL)
            if not self._is_open(Cause.JUDGE):
                alerts.raise_alert(store, judge.name, found.incident)

    def _check_arrival(self, seen: Sequence[Seen]) -> None:
        platform, state = self.monitor.platform, self.state
        last = max((each.time_ms for each in seen if each.passed is not None), default=None)
        # Traces from before the start wait for the platform too, so its time begins no earlier.
        due_before = self.now - PLATFORM_PATIENCE_MS if platform else self.now
        unjudged = [each for each in seen if (last or 0) < each.time_ms <= due_before]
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
            self._close("Scoring works again.", Cause.STALLED)

    def _stall(self, evidence: str, unjudged: Sequence[Seen]) -> None:
        trace_ids = tuple(each.trace.trace_id for each in unjudged[-TRACES_AN_ALERT:])
        detail = next((each.error for each in reversed(unjudged) if each.error), "")
        alerts.raise_alert(self.store, self.judge.name, Incident(Cause.STALLED, evidence, trace_ids, detail))

    def _is_open(self, cause: Cause) -> bool:
        return alerts.is_open(self.store, self.judge.name, cause)

    def _close(self, ending: str, *closed: Cause) -> None:
        alerts.close_alerts(self.store, self.judge.name, ending, *closed)


def _fall(watch: Watch, was_checked: bool) -> Incident:
    alarm = watch.fall_alarm
    now = percent(share_estimate(alarm.rang_passes / alarm.rang_n, alarm.rang_n))
    before = percent(share_estimate(alarm.passes / alarm.n, alarm.n))
    judge = (
        "The judge still answers its labelled traces as it did before."
        if was_checked
        else "With no labelled traces to run it on, a drift of the judge could not be ruled out."
    )
    fall = f"The pass rate fell to {now} in {alarm.rang_n:,} verdicts, from {before} in {alarm.n:,.0f}."
    return Incident(Cause.APP, f"{fall} {judge}", watch.failing)

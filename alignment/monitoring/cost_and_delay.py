"""What a sample rate will cost, and how soon it will catch a fall."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from alignment.clock import now_ms
from alignment.domain.case import Part
from alignment.judges.usage import Usage, money
from alignment.judging.judges import JudgeState, evidence_for
from alignment.judging.noise import MAX_TRACES
from alignment.labeling.session_plan import DAY_MS
from alignment.monitoring.settings import monitors
from alignment.monitoring.state import baseline_of, state_of
from alignment.optimizers.case_text import chars_read
from alignment.optimizers.forecast import foresee_verdicts
from alignment.stats.pass_rate_alarm import DROP, WITHIN, verdicts_to_catch
from alignment.stats.wording import counted
from alignment.store import live_traffic
from alignment.store.cache import cached
from alignment.store.connection import Store
from alignment.store.traces import load_judge_inputs

_RATE_WITH_NO_TRAFFIC = 0.1
_VERDICTS_A_DAY = (100, 50, 30, 20)  # To suggest. Fewer give chance fewer tries, so each counts for more.
_ASSUMED_PASS_RATE = 0.8
_FEWEST_FOR_A_RATE = 20
_TRACES_COUNTED = 500
_TRACES_MEASURED = 10
_SHORTEST_COVERED_MS = 60_000


@dataclass(frozen=True)
class Traffic:
    """A day like the last. `turns` has the size of some of its conversations, and `chars` what is read."""

    a_day: int
    turns: tuple[int, ...]
    chars: int

    def observations_a_day(self, sample_rate: float) -> float:
        """Return the verdicts a day that reach the alarm, which counts one of each conversation."""
        reached = sum(1 - (1 - sample_rate) ** size for size in self.turns)
        return self.a_day * reached / max(sum(self.turns), 1)


@dataclass(frozen=True)
class Outlook:
    """A monitor's likely cost and delay.

    `fixed` counts the daily check's traces. `pass_rate` is None until `baseline` verdicts show it.
    """

    judge: JudgeState
    traffic: Traffic
    fixed: int
    pass_rate: float | None
    baseline: float

    @property
    def suggested_rate(self) -> float:
        """The rate that gives the most verdicts a day at which a drop is still caught within 300."""
        if not self.traffic.a_day:
            return _RATE_WITH_NO_TRAFFIC
        wanted = next(
            (each for each in _VERDICTS_A_DAY if self._to_catch(each) <= WITHIN), _VERDICTS_A_DAY[-1]
        )
        return min(float(f"{wanted / self.traffic.a_day:.2g}"), 1)

    def usage(self, sample_rate: float) -> Usage:
        definition = self.judge.require_live().definition
        verdicts = round(self.traffic.a_day * sample_rate) + self.fixed
        calls = foresee_verdicts(definition, verdicts, self.traffic.chars)
        return Usage.of(definition.model, calls.count, calls.input_tokens, calls.output_tokens)

    def cost_sentence(self, sample_rate: float) -> str:
        noun = "conversation" if Part.CONVERSATION in self.judge.reads else "trace"
        if not self.traffic.a_day:
            return f"No {noun} has arrived in the last day, so the cost cannot be foreseen."
        usage = self.usage(sample_rate)
        if usage.dollars is None:
            cost = f"and {counted(usage.tokens, 'token')} (no price is known for {usage.unpriced[0]})"
        else:
            cost = f"and costs {money(usage.dollars)}" if usage.dollars else "and costs nothing"
        return (
            f"With about {counted(self.traffic.a_day, noun)} a day, each day takes up to "
            f"{counted(usage.calls, 'model call')} {cost}."
        )

    def delay_sentence(self, sample_rate: float) -> str:
        """Say how soon a drop would be caught, if there is traffic and a pass rate that could fall so far."""
        a_day = self.traffic.observations_a_day(sample_rate)
        if not (a_day and self.judge.scale.negatives) or self._usual < 2 * DROP:
            return ""
        verdicts = round(self._to_catch(a_day), -1)
        start = f"from {self._usual:.0%}" if self.pass_rate else f"from, say, {self._usual:.0%}"
        needed = _warm_up(a_day)
        caveat = f" It may take longer until the monitor has {needed:,} verdicts to compare with."
        return (
            f"If the pass rate drops ten points {start}, expect an alert within about "
            f"{_duration(verdicts / a_day)} ({verdicts:,.0f} verdicts), nine times in ten."
        ) + caveat * (self.baseline < needed)

    @property
    def _usual(self) -> float:
        return self.pass_rate or _ASSUMED_PASS_RATE

    def _to_catch(self, verdicts_a_day: float) -> float:
        return verdicts_to_catch(self._usual, verdicts_a_day, max(self.baseline, _warm_up(verdicts_a_day)))


def outlook(store: Store, judge: JudgeState) -> Outlook:
    traffic = cached(store, ("traffic", judge.reads), lambda: _traffic(store, judge.reads))
    monitor = monitors(store).get(judge.name)
    if monitor and (watch := state_of(monitor).watch).digest == judge.require_live().definition.digest:
        baseline = baseline_of(monitor, watch.version)
        fixed = baseline.flips.rate.n if baseline else 0
        passes, n = watch.fall_alarm.passes, watch.fall_alarm.n
    else:  # Until the version has been run, its labels are the best guess.
        labels = [item.value for item in evidence_for(store, judge).held_out if item.value is not None]
        fixed = n = min(len(labels), MAX_TRACES)
        passes = sum(not judge.scale.is_negative(value) for value in labels[:n])
    return Outlook(judge, traffic, fixed, (passes + 1) / (n + 2) if n >= _FEWEST_FOR_A_RATE else None, n)


def _traffic(store: Store, reads: frozenset[Part]) -> Traffic:
    """A busy day is reckoned from its newest traces."""
    now = now_ms()
    newest = [each.trace for each in islice(live_traffic.traffic(store, now - DAY_MS), _TRACES_COUNTED)]
    is_busy = len(newest) == _TRACES_COUNTED
    covered_ms = max(now - newest[-1].time_ms, _SHORTEST_COVERED_MS) if is_busy else DAY_MS
    if Part.CONVERSATION in reads:
        newest = list({trace.conversation: trace for trace in newest if trace.conversation}.values())
    turns = Counter(trace.conversation or trace.trace_id for trace in newest)
    judge_inputs = load_judge_inputs(store, [trace.trace_id for trace in newest[:_TRACES_MEASURED]], reads)
    lengths = [chars_read(each, reads) for each in judge_inputs]
    return Traffic(
        round(len(newest) * DAY_MS / covered_ms), tuple(turns.values()), round(fmean(lengths or [0]))
    )


def _warm_up(verdicts_a_day: float) -> int:
    """The shortest baseline that a forecast is made for: a week's verdicts, in thousands."""
    return 1000 * max(round(7 * verdicts_a_day / 1000), 1)


def _duration(days: float) -> str:
    return counted(round(days), "day") if days >= 2 else counted(math.ceil(24 * days), "hour")

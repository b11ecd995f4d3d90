"""Giving an alarm each observation once, though passes read the same hours many times."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from alignment.clock import now_ms
from alignment.monitoring.causes import TRACES_AN_ALERT
from alignment.stats.pass_rate_alarm import Alarm


@dataclass(frozen=True)
class Observation:
    """Whether a trace passed, and since when that has been known. A late one's hour had settled by then."""

    trace_id: str
    time_ms: int
    passed: bool
    known_ms: int
    is_late: bool = False


@dataclass
class AlarmState:
    """An alarm that has counted all before `settled_ms`, and up to `heard_ms` what `turned_ms` knew."""

    fall_alarm: Alarm = field(default_factory=Alarm)
    heard_ms: int = 0
    turned_ms: int = 0
    settled_ms: int = 0
    failing: tuple[str, ...] = ()

    def accept(
        self, observations: Sequence[Observation], accepted_ms: int, a_day: float, margin: float = 0
    ) -> None:
        """Make the level that was known at `accepted_ms` the baseline."""
        passed = [
            e.passed for e in self._uncounted(observations) if e.known_ms <= accepted_ms and not e.is_late
        ]
        self.fall_alarm, self.failing = self.fall_alarm.hear(passed, a_day, margin).accepted(), ()
        self.heard_ms = self.turned_ms = accepted_ms

    def observe(
        self, observations: Sequence[Observation], settled_ms: int, a_day: float, margin: float = 0
    ) -> None:
        """Count the observations before `settled_ms`, or all of them if they make the alarm turn.

        The newest arrive out of order, so they are counted anew until they settle. A turn must not be undone.
        """
        uncounted, before = self._uncounted(observations), self.fall_alarm
        counted = [each for each in uncounted if each.time_ms < settled_ms]
        settled = before.hear([each.passed for each in counted], a_day, margin)
        whole = settled.hear([each.passed for each in uncounted[len(counted) :]], a_day, margin)
        self.fall_alarm, self.heard_ms = settled, max(self.heard_ms, settled_ms)
        if not before.is_ringing == settled.is_ringing == whole.is_ringing:
            self.fall_alarm, self.turned_ms, counted = whole, now_ms(), uncounted
            self.heard_ms = max(self.heard_ms, uncounted[-1].time_ms + 1)
        self.settled_ms = settled_ms
        failing = [each.trace_id for each in reversed(counted) if not each.passed]
        self.failing = (*failing, *self.failing)[:TRACES_AN_ALERT]

    def _uncounted(self, observations: Sequence[Observation]) -> list[Observation]:
        return [
            each
            for each in sorted(observations, key=lambda each: each.time_ms)
            if each.is_late
            or each.time_ms >= self.heard_ms
            or (each.time_ms >= self.settled_ms and 0 < self.turned_ms < each.known_ms)
        ]

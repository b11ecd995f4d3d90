"""Telling a fall in the pass rate from chance, however often one looks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

DROP = 0.10
WITHIN = 300  # The verdicts in which a drop should be caught.
BLOCK = 10  # It looks once in this many verdicts.

# How many verdicts ago a fall may have begun. They lie thickest where one can just be caught in time.
_AGES = BLOCK * np.array([1, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 40, 60, 100])
# The threshold at this many verdicts a day or fewer, and its growth with their logarithm. Simulation set them
# to give under 0.9 false alarms in 90 days, which leaves room for those of the judge's and experts' tests.
_FEWEST_A_DAY, _LOWEST_THRESHOLD, _GROWTH = 20, 3.87, 0.98
_COLLAPSE_MARGIN = 4  # What a test pays for choosing the size of the fall after seeing it.
_RISE_MARGIN = 5  # A false rise would throw a good baseline away, so it takes far more evidence.
# What ends an alarm: evidence from all the verdicts since, or from the latest, which get many more tries.
_NEVER_FELL, _RECOVERED = 3.5, 8
_HEAD_START = 3.25  # What other ages and earlier looks add to the true age's evidence, by simulation.
_Z90 = 1.2816
_MOVED_AGAIN = 5  # The evidence that the level changed once more while the alarm rang.
_ENOUGH_SINCE = 100  # With this many verdicts since it rang, those that made it ring are not needed.

# The alarm on the app's errors must fit in what the others leave of the budget, so it asks for more evidence.
ERRORS_MARGIN = 7


@dataclass(frozen=True)
class Alarm:
    """A Shiryaev-Roberts test over a window, on a baseline that it learns as it goes.

    `passes` of `n` are all its verdicts, or while it rings those before the fall, which had `rang_passes` of
    `rang_n`. `latest[k]` counts the passes in the last k + 1 blocks, as far as the `fresh` verdicts since it
    last turned reach. `waiting` fill no block yet. A simulation gives each field a row for each run.
    """

    passes: Any = 0.0
    n: Any = 0.0
    latest: Any = (0,) * (_AGES[-1] // BLOCK)
    fresh: Any = 0
    rang_passes: Any = 0
    rang_n: Any = 0
    is_ringing: Any = False
    waiting: tuple[bool, ...] = ()

    def hear(self, verdicts: Sequence[bool], verdicts_a_day: float, margin: float = 0) -> "Alarm":
        """Return the alarm after these verdicts, in Python's own numbers, which can be stored."""
        alarm, pending = replace(self, waiting=()), (*self.waiting, *verdicts)
        whole = len(pending) - len(pending) % BLOCK
        for start in range(0, whole, BLOCK):
            alarm = alarm.after_block(sum(pending[start : start + BLOCK]), verdicts_a_day, margin)
        plain = {name: np.squeeze(each).tolist() for name, each in vars(alarm).items()}
        return replace(Alarm(**plain), latest=tuple(plain["latest"]), waiting=pending[whole:])

    def accepted(self) -> "Alarm":
        """Return a quiet alarm whose baseline is the level that this one has fallen to."""
        if not self.is_ringing:
            return self
        n = BLOCK * np.arange(min(self.fresh // BLOCK, len(self.latest)) + 1)
        passes = np.array([0, *self.latest])[: len(n)]
        if self.fresh < _ENOUGH_SINCE:  # Only as a last resort: they were picked for being low.
            passes, n = np.append(passes, passes[-1] + self.rang_passes), np.append(n, n[-1] + self.rang_n)
        moved = _evidence_of_any_change(passes[-1] - passes, n[-1] - n, passes, n)
        last = moved.argmax() if moved.max() > _MOVED_AGAIN else -1
        return Alarm(float(passes[last]), float(n[last]), waiting=self.waiting)

    def after_block(self, passed: Any, verdicts_a_day: float, margin: float = 0) -> "Alarm":
        """Take in one block.

        It rings when a fall's likelihood ratios, summed over its ages, pass the threshold.
        """
        quiet = np.logical_not(self.is_ringing)
        passes, n, fresh = self.passes + passed * quiet, self.n + BLOCK * quiet, self.fresh + BLOCK
        latest = np.roll(self.latest, 1, axis=-1)
        latest[..., 0] = 0
        latest = latest + passed

        # For each age: the verdicts since then, and the baseline before them.
        is_reached = fresh >= _AGES
        run = latest[..., _AGES // BLOCK - 1] * is_reached, _AGES * is_reached
        usual = passes - run[0] * quiet, n - run[1] * quiet
        drop, loss = _evidence(*usual, *run)
        change = _evidence_of_any_change(*usual, *run)
        is_lower = run[0] * usual[1] < usual[0] * run[1]
        ratios = np.exp(np.minimum(np.maximum(drop, change * is_lower - _COLLAPSE_MARGIN), 100)) * is_reached

        threshold = _threshold(verdicts_a_day) + margin
        rings = quiet & (ratios.sum(axis=-1, keepdims=True) > math.exp(threshold))
        has_risen = quiet & ~rings & _at_any_age(change * ~is_lower > threshold + _RISE_MARGIN)
        is_oldest = run[1] == run[1].max(axis=-1, keepdims=True)
        # A short baseline caps the evidence. Recovery is still to be found, so it asks for half the cap.
        needed = np.minimum(np.where(is_oldest, _NEVER_FELL, _RECOVERED), usual[1] * loss / 2)
        recovers = ~quiet & _at_any_age(-drop > needed)

        likeliest = np.where(has_risen, change * ~is_lower, ratios).argmax(axis=-1, keepdims=True)
        fall_passes, fall_n = np.take_along_axis(run[0], likeliest, -1), _AGES[likeliest]
        return Alarm(  # After a rise, the verdicts since then are the baseline.
            np.where(has_risen, fall_passes, passes - fall_passes * rings),
            np.where(has_risen, fall_n, n - fall_n * rings),
            latest,
            fresh * ~(rings | recovers | has_risen),
            np.where(rings, fall_passes, self.rang_passes),
            np.where(rings, fall_n, self.rang_n),
            self.is_ringing ^ (rings | recovers),
        )


def errors_alarm() -> Alarm:
    """Return the alarm on the app's errors, where a pass is a request without one.

    It starts as if it had seen 100 requests with 10 errors, so that an app that is already broken rings too.
    """
    return Alarm(90.0, 100.0)


def verdicts_to_catch(pass_rate: float, verdicts_a_day: float, baseline: float) -> float:
    """Return the verdicts within which it catches nine drops in ten. Infinite on too short a `baseline`.

    The evidence for the drop's true age is about normal. This finds where its lowest tenth is enough.
    """
    lower, for_pass, for_fail = _weights(pass_rate)
    gain = lower * for_pass + (1 - lower) * for_fail
    spread = _Z90 * (for_fail - for_pass) * math.sqrt(lower * (1 - lower))
    needed = _threshold(verdicts_a_day) - _HEAD_START
    worth = float((spread + math.sqrt(spread**2 + 4 * gain * needed)) / (2 * gain)) ** 2
    return BLOCK + worth * baseline / (baseline - worth) if worth < baseline else math.inf


def _threshold(verdicts_a_day: float) -> float:
    """More traffic gives chance more tries, so it grows with traffic."""
    return _LOWEST_THRESHOLD + _GROWTH * math.log(max(verdicts_a_day / _FEWEST_A_DAY, 1))


def _at_any_age(holds: Any) -> Any:
    return holds.any(axis=-1, keepdims=True)


def _weights(usual: Any) -> tuple[Any, Any, Any]:
    """The rate after a drop, and the log likelihood ratios of a pass and of a fail."""
    lower = np.maximum(usual - DROP, usual / 2)
    return lower, np.log(lower / usual), np.log((1 - lower) / (1 - usual))


def _evidence(usual_passes: Any, usual_n: Any, passes: Any, n: Any) -> tuple[Any, Any]:
    """The log likelihood ratio of a drop in this run, and what a steady verdict takes off it on average.

    The baseline is an estimate too. Profiling it out shrinks the ratio by its share of all the verdicts.
    """
    usual = (usual_passes + 1) / (usual_n + 2)
    _, for_pass, for_fail = _weights(usual)
    ratio = passes * for_pass + (n - passes) * for_fail
    return ratio * usual_n / np.maximum(usual_n + n, 1), -(usual * for_pass + (1 - usual) * for_fail)


def _evidence_of_any_change(usual_passes: Any, usual_n: Any, passes: Any, n: Any) -> Any:
    """The same ratio for the change that was seen. It finds a large one much sooner."""

    def x_log_x(count: Any) -> Any:
        return count * np.log(np.maximum(count, 1e-9))

    def fit(hits: Any, total: Any) -> Any:
        return x_log_x(hits) + x_log_x(total - hits) - x_log_x(total)

    return fit(usual_passes, usual_n) + fit(passes, n) - fit(usual_passes + passes, usual_n + n)

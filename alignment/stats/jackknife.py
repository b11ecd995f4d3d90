"""Intervals for any figure that is a smooth function of sums over traces.

The spread comes from leaving out one group at a time. A small sample often shows none of some mistake, and
would then claim certainty, so a few imagined traces stand in for what it has not shown yet, as in Agresti and
Coull's interval for a share. They move the interval, never the value. Nothing here is random.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from alignment.stats.estimate import Z95, Codes, Estimate, Floats, bounded

# From sums of terms, along the last axis, to the figure.
Figure = Callable[[Floats], Floats]

IMAGINED_TRACES = 2.0
IMAGINED_LEVELS = 7


@dataclass(frozen=True)
class Spread:
    """A figure's `value`, its `centre` with the imagined traces added, and the standard `error` of that.

    `slack` is the furthest that traces without a verdict could move it. No number of labels narrows that.
    """

    value: float
    centre: float
    error: float
    freedom: float
    slack: float = 0

    def reach(self, z: float = Z95) -> float:
        """Return `z` standard errors, widened as Student's t. It is infinite for one group."""
        from scipy.special import ndtr, stdtrit

        if self.freedom <= 0:
            return math.inf
        return float(stdtrit(max(self.freedom, 1), ndtr(z))) * self.error + self.slack

    def estimate(self, limits: tuple[float, float], z: float = Z95) -> Estimate:
        reach = self.reach(z)
        low, high = sorted((self.value, self.centre))
        return bounded(self.value, low - reach, high + reach, limits)


def spread_of(
    figure: Figure, sums: Floats, by_group: Floats, imagined: Floats, counts: Floats, freedom: float
) -> Spread:
    """Return the spread of a figure of `sums`, from what each group adds to them.

    `counts` says how many traces, or what fraction of one, each row of `imagined` stands for.
    """
    imagined = imagined * counts[:, None]
    total = sums + imagined.sum(axis=0)
    figures = figure(np.vstack((sums, total, total - by_group, total - imagined)))
    moves = (figures[2:] - figures[1]) ** 2
    count = len(by_group)
    unseen = (moves[count:] / counts).sum()
    variance = moves[:count].sum() * (count - 1) / count + unseen
    # Where a few groups make most of the spread, as rare failures do, it is itself unsure (Satterthwaite).
    if unevenness := (moves[:count] ** 2).sum() + unseen**2 / counts.sum():
        freedom = min(freedom, 2 * variance**2 / unevenness)
    return Spread(float(figures[0]), float(figures[1]), math.sqrt(variance), float(freedom))


def ratio(sums: Floats) -> Floats:
    """Return the second sum over the first: the `Figure` of a mean or a share."""
    return sums[..., 1] / sums[..., 0]


def mean_terms(values: Floats) -> Floats:
    """Return the terms whose `ratio` is the mean of these values."""
    return np.column_stack((np.ones(len(values)), values))


def copies(terms: Floats, groups: Codes) -> float:
    """Return how often a row repeats within its group, on average. Repeats must not drown imagined rows."""
    return len(terms) / (1 + np.count_nonzero((np.diff(groups) != 0) | (terms[1:] != terms[:-1]).any(axis=1)))


def typical(answers: Floats) -> Floats:
    """Return the ordered answers in use, or of many the middle one of each equal part."""
    levels = np.unique(answers)
    if len(levels) <= IMAGINED_LEVELS:
        return levels
    return levels[np.arange(1, 2 * IMAGINED_LEVELS, 2) * len(levels) // (2 * IMAGINED_LEVELS)]


def every_pair(first: Floats, second: Floats | None = None) -> tuple[Floats, Floats]:
    second = first if second is None else second
    return np.repeat(first, len(second)), np.tile(second, len(first))

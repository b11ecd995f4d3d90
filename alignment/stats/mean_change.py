"""A scorer's mean over one run, and its change between two runs on the same records."""

import math
from collections.abc import Sequence

import numpy as np

from alignment.stats.estimate import Z95, Estimate, Rate, bounded
from alignment.stats.jackknife import Spread, mean_terms, ratio
from alignment.stats.rows import sorted_sample


def mean(values: Sequence[float], groups: Sequence[str]) -> Estimate | None:
    """Return the mean, with an interval that stays within the values seen."""
    if not values:
        return None
    limits = (min(values), max(values))
    return _spread(values, groups, limits).estimate(limits)


def mean_change(
    differences: Sequence[float], groups: Sequence[str], floor: float = 0, z: float = Z95
) -> Estimate | None:
    """Return the mean of paired differences, with an interval at the level of the normal quantile `z`.

    No change within `floor` of zero is ever claimed.
    The imagined records are the largest step seen, once up and once down. For passes and fails that is
    Bonett and Price's interval for paired shares, made aware of groups.
    """
    if not differences:
        return None
    step = max(map(abs, differences)) or 1.0
    found = _spread(differences, groups, (-step, step)).estimate((-step, step), z)
    low, high = min(found.low, found.value - floor), max(found.high, found.value + floor)
    return bounded(found.value, low, high, (-step, step))


def flip_floor(flips: Rate, n: int) -> float:
    """Return what two runs of one judge on `n` unchanged records differ by at most, 19 times in 20.

    Each record moves by one step, up or down, with at most the chance that its verdict was seen to flip.
    """
    return Z95 * math.sqrt(flips.count / flips.n / n) if flips.n and n else 0.0


def p95(values: Sequence[float]) -> float:
    """Return the 95th percentile by the nearest rank, which is always a value that was measured."""
    return float(np.percentile(values, 95, method="inverted_cdf"))


def _spread(values: Sequence[float], groups: Sequence[str], imagined: tuple[float, float]) -> Spread:
    sample, (ordered,) = sorted_sample(groups, np.array(values, dtype=float))
    return sample.spread(ratio, mean_terms(ordered), mean_terms(np.array(imagined)))

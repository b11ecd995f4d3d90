"""Figures that only grades and numbers have. Rows are sorted as `sorted_rows` leaves them."""

import math

import numpy as np

from alignment.stats.estimate import Estimate, Floats, bounded
from alignment.stats.jackknife import every_pair, mean_terms, ratio, typical
from alignment.stats.rows import mid_ranks
from alignment.stats.sample import Sample


def mean_error(truth: Floats, verdicts: Floats, sample: Sample, most: float) -> Estimate | None:
    """Return the mean absolute error, which cannot exceed `most`."""
    if not len(truth):
        return None
    levels = typical(np.concatenate((truth, verdicts)))
    imagined = mean_terms(abs(np.subtract(*every_pair(levels))))
    spread = sample.spread(ratio, mean_terms(abs(truth - verdicts)), imagined)
    # With one group, or one answer throughout, nothing shows how far off the judge might be.
    if len(levels) < 2 or math.isinf(spread.reach()):
        return None
    even = spread.estimate((0, most))
    # Large errors are rare, so samples tend to lack them. The top reaches further, much as on a log scale.
    return bounded(even.value, even.low, even.high + spread.reach() ** 2 / (2 * spread.centre), (0, most))


def rank_correlation(first: Floats, second: Floats, sample: Sample) -> Estimate | None:
    """Return Spearman's correlation, which is undefined where either side never varies."""
    return correlation(mid_ranks(first, sample.weights), mid_ranks(second, sample.weights), sample)


def correlation(x: Floats, y: Floats, sample: Sample) -> Estimate | None:
    if not len(x) or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    imagined = _moments(*every_pair(typical(x), typical(y)))
    return sample.spread(_pearson, _moments(x, y), imagined).estimate((-1, 1))


def _moments(x: Floats, y: Floats) -> Floats:
    return np.column_stack((np.ones(len(x)), x, y, x * x, y * y, x * y))


def _pearson(sums: Floats) -> Floats:
    n, x, y, xx, yy, xy = sums.T
    return np.asarray((n * xy - x * y) / np.sqrt((n * xx - x * x) * (n * yy - y * y)))

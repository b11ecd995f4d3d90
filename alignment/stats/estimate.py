"""Figures with their 95% intervals, and the interval of a share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

Z95 = 1.959963984540054
LEAST_FOR_WILSON = 20


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Rate:
    """A share: `count` of `n` traces. A share of no traces has no estimate.

    Where it is `weighted`, the traces were drawn with unequal chances, so the estimate is not `count / n`.
    `effective_n` independent traces would pin the share down as well.
    """

    count: int
    n: int
    estimate: Estimate | None
    weighted: bool = False
    effective_n: float = field(default=0, compare=False, repr=False)


def rate(hits: Sequence[bool], groups: Sequence[str] | None = None) -> Rate:
    """Return the share of hits, with an interval for the number of independent traces that they are worth."""
    codes = np.arange(len(hits)) if groups is None else group_codes(groups)
    return coded_rate(np.asarray(hits, dtype=bool), codes)


def group_codes(groups: Sequence[str]) -> Codes:
    """Number the groups from 0, whatever the order of the rows."""
    code = {group: place for place, group in enumerate(sorted(set(groups)))}
    return np.array([code[group] for group in groups], dtype=np.intp)


def coded_rate(hits: NDArray[np.bool_], groups: Codes) -> Rate:
    count, n = int(hits.sum()), len(hits)
    if not n:
        return Rate(0, 0, None)
    worth = _effective_n(hits, groups)
    return Rate(count, n, share_estimate(count / n, worth), effective_n=worth)


def share_estimate(share: float, n: float, z: float = Z95) -> Estimate:
    """Return Wilson's interval, but for two cases where that misses too often. `n` need not be whole."""
    return bounded(share, _lowest_share(share, n, z), 1 - _lowest_share(1 - share, n, z), (0, 1))


def _lowest_share(share: float, n: float, z: float) -> float:
    from scipy.special import betaincinv, ndtr

    hits = round(share * n, 9)
    if not hits:
        return 0
    if round(n, 9) < LEAST_FOR_WILSON:  # Clopper and Pearson's exact bound.
        return float(betaincinv(hits, n - hits + 1, ndtr(-z)))
    added = z**2 / n
    wilson = (share + added / 2 - math.sqrt(added * share * (1 - share) + added**2 / 4)) / (1 + added)
    if 1 < hits <= 3:  # A one-sided exact bound, after Brown, Cai and DasGupta.
        return min(wilson, float(betaincinv(hits, n - hits + 1, 2 * ndtr(-z))))
    return wilson


def _effective_n(hits: NDArray[np.bool_], groups: Codes) -> float:
    """How many independent traces would pin the share down as well as these do (Kish).

    A group counts as one trace until the rarer outcome has been seen often enough to show otherwise.
    """
    sizes = np.bincount(groups)
    share = float(hits.mean())
    whole_groups = effective_groups(sizes)
    if share in (0, 1):
        return whole_groups
    spread = ((np.bincount(groups, hits) - share * sizes) ** 2).sum()
    alike = spread / (share * (1 - share) * (sizes**2).sum())
    evidence = 2 * (whole_groups - 1) * share * (1 - share)
    return float(whole_groups * (evidence + 1) / (evidence * alike + 1))


def effective_groups(sizes: Codes) -> float:
    """Return the number of groups, discounted where a few large ones hold most of the traces."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def bounded(value: float, low: float, high: float, limits: tuple[float, float]) -> Estimate:
    """Return an interval that contains its value and stays within what the figure can be."""
    value, low, high = (float(min(max(end, limits[0]), limits[1])) for end in (value, low, high))
    return Estimate(value, min(low, value), max(high, value))


def up_to_tens(labels: float) -> int:
    """Round a forecast of labels up to tens, since it is no more exact than that."""
    return 10 * math.ceil(labels / 10)

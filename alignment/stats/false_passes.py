"""Whether a judge lets few enough failures through, and whether it lets more through than an earlier one."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.stats.alpha_spending import Z_UNCOUNTED
from alignment.stats.estimate import Estimate, Rate, share_estimate
from alignment.stats.rows import are_negative, sorted_rows
from alignment.stats.sample import Groups

_LEVEL = 0.05


def false_passes_rose(
    scale: Scale, truth: Sequence[Value], original: Sequence[Value], aligned: Sequence[Value], groups: Groups
) -> bool:
    """Tell whether the later judge passes more failures, by a one-sided exact sign test on groups.

    Weighted groups count by their weight, as that many equal ones would (Kish).
    """
    from scipy.special import betainc

    sample, columns = sorted_rows(scale, groups, truth, original, aligned)
    failed, before, after = (are_negative(scale, column).astype(float) for column in columns)
    weights, changes = sample.row_weights, failed * (before - after)
    added = np.bincount(sample.groups, changes * weights)
    if added.sum() <= 0:
        return False
    moved = added != 0
    sizes = np.bincount(sample.groups, abs(changes))[moved]
    each = np.bincount(sample.groups, abs(changes) * weights)[moved] / sizes
    each *= each.sum() / (each**2).sum()
    up, down = each[added[moved] > 0].sum(), each[added[moved] < 0].sum()
    return bool(up > down and betainc(up, down + 1, 0.5) <= _LEVEL)


class ToleranceStatus(StrEnum):
    MET = "met"
    MISSED = "missed"
    NOT_YET_KNOWN = "not_yet_known"


def limit_interval(false_pass: Rate) -> Estimate | None:
    """Return the 99% interval by which a limit is judged, since people look again as labels arrive."""
    if not false_pass.estimate:
        return None
    return share_estimate(false_pass.estimate.value, false_pass.effective_n, Z_UNCOUNTED)


def standing(false_pass: Rate, tolerable: float) -> ToleranceStatus:
    """Return met or missed where the whole `limit_interval` lies on one side of the tolerable rate."""
    interval = limit_interval(false_pass)
    if interval and interval.high <= tolerable:
        return ToleranceStatus.MET
    if interval and interval.low > tolerable:
        return ToleranceStatus.MISSED
    return ToleranceStatus.NOT_YET_KNOWN

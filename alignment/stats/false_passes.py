"""Whether the later of two judges lets more failures through. A gain in kappa can hide that."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.errors import SamepageError
from alignment.stats.estimate import Rate
from alignment.stats.rows import are_negative, sorted_rows
from alignment.stats.sample import Groups

_LEVEL = 0.05


def false_passes_rose(
    scale: Scale, truth: Sequence[Value], original: Sequence[Value], aligned: Sequence[Value], groups: Groups
) -> bool:
    """A one-sided exact sign test on the experts' failures, in which each group counts once.

    Weighted groups count by their weight, as that many equal ones would (Kish).
    """
    from scipy.special import betainc

    sample, columns = sorted_rows(scale, groups, truth, original, aligned)
    failed, before, after = (are_negative(scale, column).astype(float) for column in columns)
    weights = np.ones(len(failed)) if sample.weights is None else sample.weights
    changes = failed * (before - after)
    added = np.bincount(sample.groups, changes * weights)
    if added.sum() <= 0:
        return False
    moved = added != 0
    each = (
        np.bincount(sample.groups, abs(changes) * weights)[moved]
        / np.bincount(sample.groups, abs(changes))[moved]
    )
    each *= each.sum() / (each**2).sum()
    up, down = each[added[moved] > 0].sum(), each[added[moved] < 0].sum()
    return bool(up > down and betainc(up, down + 1, 0.5) <= _LEVEL)


class ToleranceStatus(StrEnum):
    MET = "met"
    MISSED = "missed"
    NOT_YET_KNOWN = "not_yet_known"


def standing(false_pass: Rate, tolerable: float) -> ToleranceStatus:
    """Met or missed only where the whole interval lies on one side of the tolerable rate."""
    if not 0 <= tolerable <= 1:
        raise SamepageError(f"The tolerable false-pass rate must be between 0 and 1, not {tolerable}.")
    if false_pass.estimate and false_pass.estimate.high <= tolerable:
        return ToleranceStatus.MET
    if false_pass.estimate and false_pass.estimate.low > tolerable:
        return ToleranceStatus.MISSED
    return ToleranceStatus.NOT_YET_KNOWN

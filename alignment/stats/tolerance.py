"""Whether a judge lets few enough failures through."""

from enum import StrEnum

from alignment.errors import SamepageError
from alignment.stats.estimate import Rate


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

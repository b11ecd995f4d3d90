"""One answer from several raters."""

import statistics
from collections.abc import Sequence

from alignment.domain.label import Label
from alignment.domain.scale import Kind, Scale, Value


def consensus(labels: Sequence[Label], scale: Scale) -> Value | None:
    """Return the newest adjudication, else the commonest answer, or the median of grades and numbers.

    None means unresolved: a tie, or a median that falls between two grades.
    """
    options = consensus_options(labels, scale)
    return options[0] if len(options) == 1 else None


def consensus_options(labels: Sequence[Label], scale: Scale) -> list[Value]:
    """Return the consensus alone, or the values between which it is unresolved."""
    if adjudications := [label for label in labels if label.is_adjudication]:
        return [adjudications[-1].value]
    if not labels or scale.kind in (Kind.PASS_FAIL, Kind.CATEGORIES):
        return statistics.multimode(label.value for label in labels)
    middle = statistics.median(scale.rank(label.value) for label in labels)
    if scale.kind is Kind.NUMBER:
        return [middle]
    return [value for place, value in enumerate(scale.values) if abs(place - middle) < 1]

"""Answers as arrays, in one fixed order, so that no figure depends on the order in which traces came."""

import math
from collections.abc import Sequence

import numpy as np

from alignment.domain.scale import Kind, Scale, Value
from alignment.errors import SamepageError
from alignment.stats.estimate import Floats
from alignment.stats.sample import Groups, Mask, Sample, sample_of


def is_ordered(scale: Scale) -> bool:
    return scale.kind in (Kind.GRADES, Kind.NUMBER)


def ranks(scale: Scale, values: Sequence[Value]) -> Floats:
    """Return each value's place on the scale, or the number itself."""
    rank = {}
    for value in set(values):
        is_number = isinstance(value, int | float) and math.isfinite(value)
        is_placed = value in scale.values or (scale.is_open and scale.read_verdict(value) == value)
        if not (is_number if scale.kind is Kind.NUMBER else is_placed):
            raise SamepageError(f"The value {value!r} is not on the scale.")
        rank[value] = scale.rank(value)
    return np.array([rank[value] for value in values], dtype=float)


def sorted_rows(scale: Scale, groups: Groups, *columns: Sequence[Value]) -> tuple[Sample, Floats]:
    """Return the sample and each column's ranks, sorted by group and then by value."""
    return sorted_sample(groups, *(ranks(scale, column) for column in columns))


def sorted_sample(groups: Groups, *columns: Floats) -> tuple[Sample, Floats]:
    sample = sample_of(groups)
    if any(len(column) != len(sample.groups) for column in columns):
        raise SamepageError("Labels, verdicts and groups must have one entry for each trace.")
    order = np.lexsort((*columns, sample.groups))
    return sample.reordered(order), np.array(columns, dtype=float)[:, order]


def are_negative(scale: Scale, places: Floats) -> Mask:
    return np.isin(places, [place for place in np.unique(places) if scale.is_negative_at(place)])


def mid_ranks(values: Floats, weights: Floats | None = None) -> Floats:
    """Return the share of values below each one, with ties counted as half."""
    _, place = np.unique(values, return_inverse=True)
    counts = np.bincount(place, weights)
    return np.asarray((counts.cumsum() - counts / 2)[place] / counts.sum())

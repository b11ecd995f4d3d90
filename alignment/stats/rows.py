"""Answers as arrays, in one fixed order, so that no figure depends on the order in which traces came."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from alignment.errors import SamepageError
from alignment.labels.scale import Kind, Scale, Value
from alignment.stats.estimate import Codes, Floats, group_codes


def is_ordered(scale: Scale) -> bool:
    return scale.kind in (Kind.GRADES, Kind.NUMBER)


def ranks(scale: Scale, values: Sequence[Value]) -> Floats:
    """Each value's place on the scale, or the number itself."""
    rank = {}
    for value in set(values):
        is_number = isinstance(value, int | float) and math.isfinite(value)
        is_placed = value in scale.values or (scale.is_open and scale.read_verdict(value) == value)
        if not (is_number if scale.kind is Kind.NUMBER else is_placed):
            raise SamepageError(f"The value {value!r} is not on the scale.")
        rank[value] = scale.rank(value)
    return np.array([rank[value] for value in values], dtype=float)


def sorted_rows(scale: Scale, groups: Sequence[str], *columns: Sequence[Value]) -> tuple[Codes, Floats]:
    """Group codes and each column's ranks, sorted by group and then by value."""
    return by_group(group_codes(groups), *(ranks(scale, column) for column in columns))


def by_group(groups: Codes, *columns: Floats) -> tuple[Codes, Floats]:
    if any(len(column) != len(groups) for column in columns):
        raise SamepageError("Labels, verdicts and groups must have one entry for each trace.")
    order = np.lexsort((*columns, groups))
    return groups[order], np.array(columns, dtype=float)[:, order]


def are_negative(scale: Scale, places: Floats) -> NDArray[np.bool_]:
    return np.isin(places, [place for place in np.unique(places) if scale.is_negative_at(place)])


def mid_ranks(values: Floats) -> Floats:
    """The share of values below each one, with ties counted as half."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[place] / len(values))

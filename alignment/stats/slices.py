"""The same figures on parts of the traces, so that a gain in the mean cannot hide a loss."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from alignment.domain.scale import Kind, Scale, Value
from alignment.stats.agreement import Agreement, measure
from alignment.stats.comparison import Comparison, Finding, compare
from alignment.stats.estimate import Estimate
from alignment.stats.ordered import correlation
from alignment.stats.rows import are_negative, is_ordered, mid_ranks, ranks, sorted_rows, sorted_sample
from alignment.stats.sample import Groups, sample_of

MAX_SLICES = 12

T = TypeVar("T")


@dataclass(frozen=True)
class Slice:
    """`key` is None for the rest: traces without a key, and keys beyond the `MAX_SLICES` commonest."""

    key: str | None
    n: int
    agreement: Agreement


@dataclass(frozen=True)
class ComparedSlice:
    """`lost` says that the aligned judge is clearly worse here."""

    key: str | None
    n: int
    comparison: Comparison
    lost: bool


@dataclass(frozen=True)
class LengthBias:
    """How the judge's favour goes with a reply's length, among replies that the experts rated alike."""

    n: int
    correlation: Estimate | None
    rewards_length: bool


def measure_slices(
    scale: Scale,
    truth: Sequence[Value],
    verdicts: Sequence[Value],
    groups: Groups,
    keys: Sequence[str | None],
) -> tuple[Slice, ...]:
    """One judge's agreement for each key, the largest slice first and the rest last."""
    sample = sample_of(groups)
    return tuple(
        Slice(key, len(rows), measure(scale, _at(rows, truth), _at(rows, verdicts), sample.subset(rows)))
        for key, rows in _rows_by_key(keys).items()
    )


def compare_slices(
    scale: Scale,
    truth: Sequence[Value],
    original: Sequence[Value],
    aligned: Sequence[Value],
    groups: Groups,
    keys: Sequence[str | None],
    noise_floor: float = 0.0,
) -> tuple[ComparedSlice, ...]:
    """The paired comparison for each key, in the order of `measure_slices`."""
    slices, sample = [], sample_of(groups)
    for key, rows in _rows_by_key(keys).items():
        columns = _at(rows, truth), _at(rows, original), _at(rows, aligned), sample.subset(rows)
        comparison = compare(scale, *columns, noise_floor)
        lost = comparison.finding is Finding.WORSE or _lost_on_one_answer(scale, *columns)
        slices.append(ComparedSlice(key, len(rows), comparison, lost))
    return tuple(slices)


def length_bias(
    scale: Scale,
    truth: Sequence[Value],
    verdicts: Sequence[Value],
    groups: Groups,
    lengths: Sequence[int],
) -> LengthBias:
    """A partial rank correlation. Undefined where no answer beats another, or the judge never errs."""
    sample, (experts, judge, length) = sorted_sample(
        sample_of(groups), ranks(scale, truth), ranks(scale, verdicts), np.array(lengths, dtype=float)
    )
    if not len(experts):
        return LengthBias(0, None, rewards_length=False)
    if is_ordered(scale):
        highest_is_worst = bool(scale.values) and scale.is_negative(scale.values[-1])
        favour = mid_ranks(-judge if highest_is_worst else judge)
    else:
        favour = (~are_negative(scale, judge)).astype(float)
    if scale.kind is Kind.NUMBER:
        known = np.vander(mid_ranks(experts), 4)
    else:
        known = (experts[:, None] == np.unique(experts)).astype(float)
    both = np.column_stack((favour, mid_ranks(length)))
    root = 1 if sample.weights is None else np.sqrt(sample.weights)[:, None]
    # Rounded, so that a perfect fit leaves zeros and not a correlation between rounding errors.
    unexplained = (both - known @ np.linalg.lstsq(known * root, both * root)[0]).round(9)
    estimate = correlation(unexplained[:, 0], unexplained[:, 1], sample)
    return LengthBias(len(experts), estimate, rewards_length=estimate is not None and estimate.low > 0)


def _rows_by_key(keys: Sequence[str | None]) -> dict[str | None, list[int]]:
    named = defaultdict(list)
    for row, key in enumerate(keys):
        if key is not None:
            named[key].append(row)
    largest = sorted(named, key=lambda key: (-len(named[key]), key))[:MAX_SLICES]
    kept: dict[str | None, list[int]] = {key: named[key] for key in largest}
    rest = [row for row, key in enumerate(keys) if key not in kept]
    return kept | {None: rest} if rest else kept


def _at(rows: Sequence[int], column: Sequence[T]) -> list[T]:
    return [column[row] for row in rows]


def _lost_on_one_answer(
    scale: Scale,
    truth: Sequence[Value],
    original: Sequence[Value],
    aligned: Sequence[Value],
    groups: Groups,
) -> bool:
    """Kappa is blind where the experts gave one answer throughout, so there broken traces face fixed ones."""
    if len(set(truth)) > 1:
        return False
    sample, (experts, before, after) = sorted_rows(scale, groups, truth, original, aligned)
    changed = (before == experts) != (after == experts)
    broken = sample.rate(before == experts, changed).estimate
    return broken is not None and broken.low > 0.5

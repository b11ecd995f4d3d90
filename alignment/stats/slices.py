"""The same figures on parts of the traces, so that a gain in the mean cannot hide a loss."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Kind, Scale, Value
from alignment.stats.agreement import Agreement, measure
from alignment.stats.comparison import Finding, finding_of, kappa_gain
from alignment.stats.estimate import Estimate
from alignment.stats.ordered import correlation
from alignment.stats.rows import are_negative, is_ordered, mid_ranks, ranks, sorted_rows, sorted_sample
from alignment.stats.sample import Groups, sample_of

MAX_SLICES = 12


@dataclass(frozen=True)
class Slice:
    """The figures of one or two `judges` on some `rows`. `lost` says that the later one is clearly worse.

    `key` is None for the rest: traces without a key, and keys beyond the `MAX_SLICES` commonest.
    """

    key: str | None
    rows: list[int]
    judges: tuple[Agreement, ...]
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
    judges: Sequence[Sequence[Value]],
    groups: Groups,
    keys: Sequence[str | None],
    noise_floor: float = 0.0,
) -> list[Slice]:
    """Measure the verdicts of one judge, or of two with the earlier first, by key. The largest leads."""
    slices, sample = [], sample_of(groups)
    for key, rows in _rows_by_key(keys).items():
        labels, *verdicts = ([column[row] for row in rows] for column in (truth, *judges))
        part = sample.subset(rows)
        lost = len(verdicts) == 2 and _is_lost(scale, labels, verdicts, part, noise_floor)
        slices.append(Slice(key, rows, tuple(measure(scale, labels, each, part) for each in verdicts), lost))
    return slices


def length_bias(
    scale: Scale, truth: Sequence[Value], verdicts: Sequence[Value], groups: Groups, lengths: Sequence[int]
) -> LengthBias:
    """Return a partial rank correlation. Undefined where no answer beats another, or the judge never errs."""
    columns = ranks(scale, truth), ranks(scale, verdicts), np.array(lengths, dtype=float)
    sample, (experts, judge, length) = sorted_sample(groups, *columns)
    if not len(experts):
        return LengthBias(0, None, rewards_length=False)
    if is_ordered(scale):
        highest_is_worst = bool(scale.values) and scale.is_negative(scale.values[-1])
        favour = mid_ranks(-judge if highest_is_worst else judge)
    else:
        favour = (~are_negative(scale, judge)).astype(float)
    if scale.kind is Kind.NUMBER:
        predictors = np.vander(mid_ranks(experts), 4)
    else:
        predictors = (experts[:, None] == np.unique(experts)).astype(float)
    both = np.column_stack((favour, mid_ranks(length)))
    root = 1 if sample.weights is None else np.sqrt(sample.weights)[:, None]
    # Rounded, so that a perfect fit leaves zeros and not a correlation between rounding errors.
    unexplained = (both - predictors @ np.linalg.lstsq(predictors * root, both * root)[0]).round(9)
    estimate = correlation(unexplained[:, 0], unexplained[:, 1], sample)
    return LengthBias(len(experts), estimate, rewards_length=estimate is not None and estimate.low > 0)


def _rows_by_key(keys: Sequence[str | None]) -> dict[str | None, list[int]]:
    named = defaultdict(list)
    for row, key in enumerate(keys):
        if key is not None:
            named[key].append(row)
    largest = sorted(named, key=lambda key: (-len(named[key]), key))[:MAX_SLICES]
    slices: dict[str | None, list[int]] = {key: named[key] for key in largest}
    rest = [row for row, key in enumerate(keys) if key not in slices]
    return slices | {None: rest} if rest else slices


def _is_lost(
    scale: Scale, truth: list[Value], judges: Sequence[list[Value]], groups: Groups, noise_floor: float
) -> bool:
    if finding_of(kappa_gain(scale, truth, judges[0], judges[1], groups, noise_floor)) is Finding.WORSE:
        return True
    if len(set(truth)) > 1:
        return False
    # Kappa is blind where the experts gave one answer throughout, so there broken traces face fixed ones.
    sample, (experts, before, after) = sorted_rows(scale, groups, truth, *judges)
    changed = (before == experts) != (after == experts)
    broken = sample.rate(before == experts, changed).estimate
    return broken is not None and broken.low > 0.5

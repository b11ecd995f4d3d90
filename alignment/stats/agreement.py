"""How well one judge agrees with the experts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.stats.estimate import Estimate, Floats, Rate
from alignment.stats.kappa import Kappa, has_kappa, kappa_spread
from alignment.stats.ordered import mean_error, rank_correlation
from alignment.stats.rows import are_negative, is_ordered, ranks, sorted_rows
from alignment.stats.sample import Groups, Mask, Sample


@dataclass(frozen=True)
class Agreement:
    """One judge's figures. `confusion` has a row for each expert answer, and a column for each verdict.

    Verdicts off an open scale share one further column, if there are any. On weighted traces, the cells
    are what `n` random ones would give.
    It, `recall` and `precision` follow the scale's order, and are empty for a number. `baseline` is the
    accuracy of always giving the experts' commonest answer. `false_pass` is the share that the judge passed
    of the traces that the experts failed, and `false_fail` the reverse; both are of no traces where the scale
    has no negatives. `mean_error` (in steps of the scale, for grades) and `rank_correlation` are for grades
    and numbers.
    """

    n: int
    accuracy: Estimate | None
    kappa: Estimate | None
    baseline: Rate
    confusion: tuple[tuple[int | float, ...], ...]
    false_pass: Rate
    false_fail: Rate
    recall: tuple[Rate, ...]
    precision: tuple[Rate, ...]
    mean_error: Estimate | None
    rank_correlation: Estimate | None


def measure(scale: Scale, truth: Sequence[Value], verdicts: Sequence[Value], groups: Groups) -> Agreement:
    """Compute every figure of one judge. Traces of one group are not taken to be independent."""
    sample, (experts, judge) = sorted_rows(scale, groups, truth, verdicts)
    ordered = is_ordered(scale)
    places = range(len(scale.values))
    kappa = kappa_spread(scale, experts, judge, sample)
    judge_failed = are_negative(scale, judge)
    widest = np.ptp([*places, *judge]) if places else np.inf

    def rate(outcome: Callable[[Floats], tuple[Mask, Mask]]) -> Rate:
        """`outcome` gives the hits, and the traces that count, from the experts' answers."""
        otherwise = (outcome(np.full(len(experts), place)) for place in places)
        return sample.rate(*outcome(experts), otherwise)

    def recall(place: int) -> Rate:
        return rate(lambda answers: (judge == place, answers == place))

    def precision(place: int) -> Rate:
        return rate(lambda answers: (answers == place, judge == place))

    return Agreement(
        n=len(experts),
        accuracy=sample.rate(experts == judge).estimate,
        kappa=kappa.estimate((-1, 1)) if kappa else None,
        baseline=_baseline(experts, sample),
        confusion=_confusion(experts, judge, len(places), sample),
        false_pass=rate(lambda answers: (~judge_failed, are_negative(scale, answers))),
        false_fail=rate(
            lambda answers: (judge_failed, ~are_negative(scale, answers) & bool(scale.negatives))
        ),
        recall=tuple(map(recall, places)),
        precision=tuple(map(precision, places)),
        mean_error=mean_error(experts, judge, sample, widest) if ordered else None,
        rank_correlation=rank_correlation(experts, judge, sample) if ordered else None,
    )


def kappa_of(scale: Scale, truth: Sequence[Value], verdicts: Sequence[Value]) -> float | None:
    """Return kappa without its interval. It is undefined where both sides give one and the same answer."""
    experts, judge = ranks(scale, truth), ranks(scale, verdicts)
    if not has_kappa(experts, judge):
        return None
    kappa = Kappa.over(scale, experts, judge)
    return float(kappa.value(kappa.terms(experts, judge).sum(axis=0)))


def _baseline(truth: Floats, sample: Sample) -> Rate:
    if not len(truth):
        return Rate(0, 0, None)
    _, answer = np.unique(truth, return_inverse=True)
    return sample.rate(answer == np.bincount(answer, sample.weights).argmax())


def _confusion(truth: Floats, verdicts: Floats, size: int, sample: Sample) -> tuple[tuple[float, ...], ...]:
    if not size:
        return ()
    columns = np.where(np.isin(verdicts, range(size)), verdicts, size).astype(int)
    width = max(size, columns.max(initial=0) + 1)
    weights = None if sample.weights is None else sample.weights / sample.weights.mean()
    cells = np.bincount(truth.astype(int) * width + columns, weights, size * width)
    return tuple(map(tuple, cells.reshape(size, width).round(2).tolist()))

"""How well one judge agrees with the experts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alignment.labels.scale import Scale, Value
from alignment.stats.estimate import Codes, Estimate, Floats, Rate, coded_rate
from alignment.stats.kappa import Kappa, has_kappa, kappa_spread
from alignment.stats.ordered import mean_error, rank_correlation
from alignment.stats.rows import are_negative, is_ordered, ranks, sorted_rows


@dataclass(frozen=True)
class Agreement:
    """`confusion` has a row for each of the experts' answers and a column for each of the judge's.

    Verdicts off an open scale share one further column, if there are any.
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
    confusion: tuple[tuple[int, ...], ...]
    false_pass: Rate
    false_fail: Rate
    recall: tuple[Rate, ...]
    precision: tuple[Rate, ...]
    mean_error: Estimate | None
    rank_correlation: Estimate | None


def measure(
    scale: Scale, truth: Sequence[Value], verdicts: Sequence[Value], groups: Sequence[str]
) -> Agreement:
    """Every figure of one judge. Traces of one group are not taken to be independent."""
    codes, (experts, judge) = sorted_rows(scale, groups, truth, verdicts)
    ordered = is_ordered(scale)
    matches = experts == judge
    places = range(len(scale.values))
    kappa = kappa_spread(scale, experts, judge, codes)
    failed, judge_failed = are_negative(scale, experts), are_negative(scale, judge)
    passed = ~failed & bool(scale.negatives)
    columns = np.where(np.isin(judge, places), judge, len(places)).astype(int)
    width = max(len(places), columns.max(initial=0) + 1)
    widest = np.ptp([*places, *judge]) if places else np.inf
    return Agreement(
        n=len(codes),
        accuracy=coded_rate(matches, codes).estimate,
        kappa=kappa.estimate((-1, 1)) if kappa else None,
        baseline=_baseline(experts, codes),
        confusion=tuple(
            tuple(np.bincount(columns[experts == place], minlength=width).tolist()) for place in places
        ),
        false_pass=coded_rate(~judge_failed[failed], codes[failed]),
        false_fail=coded_rate(judge_failed[passed], codes[passed]),
        recall=tuple(coded_rate(matches[experts == place], codes[experts == place]) for place in places),
        precision=tuple(coded_rate(matches[judge == place], codes[judge == place]) for place in places),
        mean_error=mean_error(experts, judge, codes, widest) if ordered else None,
        rank_correlation=rank_correlation(experts, judge, codes) if ordered else None,
    )


def kappa_of(scale: Scale, truth: Sequence[Value], verdicts: Sequence[Value]) -> float | None:
    """Kappa without its interval. It is undefined where both sides only ever give one and the same answer."""
    experts, judge = ranks(scale, truth), ranks(scale, verdicts)
    if not has_kappa(experts, judge):
        return None
    kappa = Kappa.over(scale, experts, judge)
    return float(kappa.value(kappa.terms(experts, judge).sum(axis=0)))


def _baseline(truth: Floats, groups: Codes) -> Rate:
    if not len(truth):
        return Rate(0, 0, None)
    answers, counts = np.unique(truth, return_counts=True)
    return coded_rate(truth == answers[counts.argmax()], groups)

"""Whether a judge can stand in for a rater: the alt-test (Calderon, Reichart and Dror, 2025).

Each rater is left out in turn. On each of their traces, the judge and that rater compete to come closer to
the remaining raters.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.errors import SamepageError
from alignment.stats.agreement import Agreement
from alignment.stats.estimate import Floats, Rate
from alignment.stats.raters import Ratings
from alignment.stats.rows import is_ordered, ranks
from alignment.stats.sample import Groups, Sample, sample_of

EXPERT_EPSILON = 0.2
MIN_TRACES = 30
FALSE_DISCOVERY_RATE = 0.05


@dataclass(frozen=True)
class RaterContest:
    """The judge against one rater. `advantage` is how often it did at least as well; `won` heeds groups."""

    rater: str
    advantage: Rate
    won: bool


@dataclass(frozen=True)
class AltTest:
    """The result. `winning_rate` and `advantage` follow the paper, which takes traces to be independent.

    `passed` says that the judge won at least half of the `contests`, which do not, and that no `doubt`
    stands against it.
    """

    winning_rate: float
    advantage: float
    passed: bool
    epsilon: float
    contests: tuple[RaterContest, ...]
    doubt: str | None = None


def beats_baseline(judge: Agreement) -> bool:
    """Tell whether the judge is clearly better than always giving the commonest answer.

    On skewed labels that constant answer can pass the alt-test by its head start alone. Numbers seldom match
    exactly, so for them it is kappa that must clear zero.
    """
    if not judge.confusion:
        return judge.kappa is not None and judge.kappa.low > 0
    baseline = judge.baseline.estimate
    return bool(judge.accuracy and baseline and judge.accuracy.low > baseline.value)


def alt_test(
    scale: Scale,
    ratings: Sequence[Ratings],
    verdicts: Sequence[Value],
    groups: Groups,
    epsilon: float = EXPERT_EPSILON,
) -> AltTest | None:
    """Run the test, with the head start `epsilon`. None until a rater shares `MIN_TRACES` with others."""
    if not 0 <= epsilon <= 1:
        raise SamepageError(f"Epsilon must be between 0 and 1, not {epsilon}.")
    by_rater = rater_leads(scale, ratings, verdicts)
    shared = {rater: np.array(rows).T for rater, rows in sorted(by_rater.items()) if len(rows) >= MIN_TRACES}
    if not shared:
        return None
    everyone = sample_of(groups)
    leads = [(lead, everyone.answering(rows)) for lead, rows in shared.values()]
    apart = [(lead, Sample(np.arange(len(lead)), sample.weights)) for lead, sample in leads]
    independent, grouped = (
        _discoveries([_p_value(*each, epsilon) for each in way]) for way in (apart, leads)
    )
    contests = tuple(
        RaterContest(rater, sample.rate(lead <= 0), won)
        for rater, (lead, sample), won in zip(shared, leads, grouped, strict=True)
    )
    return AltTest(
        winning_rate=sum(independent) / len(contests),
        advantage=float(np.mean([np.average(lead <= 0, weights=sample.weights) for lead, sample in leads])),
        passed=2 * sum(grouped) >= len(contests),
        epsilon=epsilon,
        contests=contests,
    )


def rater_leads(
    scale: Scale, ratings: Sequence[Ratings], verdicts: Sequence[Value]
) -> dict[str, list[tuple[int, int]]]:
    """Return by rater each shared trace's lead (1 if the rater came closer, -1 if the judge did) and row."""
    ordered = is_ordered(scale)
    leads = defaultdict(list)
    answers = iter(ranks(scale, [value for trace in ratings for value in trace.values()]).tolist())
    for row, (trace, verdict) in enumerate(zip(ratings, ranks(scale, verdicts).tolist(), strict=True)):
        given = [next(answers) for _ in trace]
        if len(given) < 2:
            continue
        total, others = sum(given), len(given) - 1
        for rater, own in zip(trace, given, strict=True):
            if ordered:  # Whoever is nearer to the others' mean has the smaller root mean squared error.
                judge_off, rater_off = (abs(answer * others - (total - own)) for answer in (verdict, own))
                lead = 0 if math.isclose(judge_off, rater_off) else judge_off - rater_off
            else:
                lead = given.count(own) - 1 - (given.count(verdict) - (verdict == own))
            leads[rater].append(((lead > 0) - (lead < 0), row))
    return leads


def _p_value(leads: Floats, sample: Sample, epsilon: float) -> float:
    """One-sided t-test that the rater's mean lead is below epsilon, with a cluster-robust error."""
    from scipy.special import stdtr

    weights = sample.row_weights
    count, mean = len(np.unique(sample.groups)), np.average(leads, weights=weights)
    if count < 2:
        return 1.0
    squares = (np.bincount(sample.groups, weights * (leads - mean)) ** 2).sum()
    error = math.sqrt(squares * count / (count - 1)) / weights.sum()
    return float(stdtr(count - 1, (mean - epsilon) / error)) if error else float(mean >= epsilon)


def _discoveries(p_values: Sequence[float]) -> list[bool]:
    """Benjamini and Yekutieli's procedure. scipy.stats has it, but takes a second to import."""
    step = FALSE_DISCOVERY_RATE / len(p_values) / sum(1 / place for place in range(1, len(p_values) + 1))
    cut = max((p for place, p in enumerate(sorted(p_values), 1) if p <= place * step), default=-1.0)
    return [p <= cut for p in p_values]

"""How well the experts agree with each other, which is about the most that a judge can reach."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from alignment.domain.label import Label, own_answers
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.scale import Kind, Scale, Value
from alignment.stats.estimate import Codes, Estimate, Floats, Rate
from alignment.stats.jackknife import every_pair
from alignment.stats.kappa import Kappa, kappa_spread
from alignment.stats.rows import mid_ranks, ranks, sorted_rows, sorted_sample
from alignment.stats.sample import Groups, sample_of

# One trace's answers, by rater.
Ratings = Mapping[str, Value]

TENTATIVE_ALPHA = 0.667  # Krippendorff's customary least for drawing even tentative conclusions.


@dataclass(frozen=True)
class Reliability:
    """The raters' alpha on the `n` traces with two or more. `too_low` says that it is clearly below 0.667."""

    n: int
    alpha: Estimate | None
    too_low: bool


@dataclass(frozen=True)
class RaterPair:
    """Two raters' agreement on the traces that both labelled."""

    first: str
    second: str
    matches: Rate
    kappa: Estimate | None


def ratings_of(labels: Iterable[Label]) -> Ratings:
    """Return the answers that show how well raters agree. Tie-breaks are left out: only disputes get one."""
    return own_answers(label for label in labels if label.metadata.get(ORIGIN) != Origin.TIE_BREAK)


def reliability(scale: Scale, ratings: Sequence[Ratings], groups: Groups) -> Reliability:
    """Return Krippendorff's alpha: ordinal for grades, interval for numbers, else nominal."""
    shared = [row for row, trace in enumerate(ratings) if len(trace) > 1]
    answers = ranks(scale, [value for row in shared for value in sorted(ratings[row].values())])
    if len(np.unique(answers)) < 2:
        return Reliability(len(shared), None, too_low=False)
    sample, raters = sample_of(groups).answering(shared), np.array([len(ratings[row]) for row in shared])
    if scale.kind is Kind.GRADES:  # The ordinal distance is the squared distance between mid-ranks.
        answers = mid_ranks(answers, None if sample.weights is None else np.repeat(sample.weights, raters))
    kappa = Kappa.over(scale, answers)
    pairs = np.column_stack(every_pair(kappa.levels))
    imagined = _alpha_terms(kappa, pairs.ravel(), np.full(len(pairs), 2))
    sample, columns = sorted_sample(sample, *_alpha_terms(kappa, answers, raters).T)
    # Chance pairs an answer with any other answer but itself.
    others = 1 - 1 / len(answers)
    spread = sample.spread(lambda sums: 1 - others * (1 - kappa.value(sums)), columns.T, imagined)
    alpha = spread.estimate((-1, 1))
    return Reliability(len(shared), alpha, too_low=alpha.high < TENTATIVE_ALPHA)


def rater_pairs(scale: Scale, ratings: Sequence[Ratings], groups: Groups) -> tuple[RaterPair, ...]:
    """Return every two raters who share a trace, by name."""
    shared: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for row, trace in enumerate(ratings):
        for names in combinations(sorted(trace), 2):
            shared[names].append(row)
    pairs, everyone = [], sample_of(groups)
    for names, rows in sorted(shared.items()):
        answers = ([ratings[row][name] for row in rows] for name in names)
        sample, (first, second) = sorted_rows(scale, everyone.answering(rows), *answers)
        spread = kappa_spread(scale, first, second, sample)
        kappa = spread.estimate((-1, 1)) if spread else None
        pairs.append(RaterPair(*names, sample.rate(first == second), kappa))
    return tuple(pairs)


def _alpha_terms(kappa: Kappa, answers: Floats, raters: Codes) -> Floats:
    """Kappa's terms for each trace, over all pairs of its answers, weighted so that each answer counts once.

    `answers` lists the traces one after another, and `raters` says how many belong to each.
    """
    terms = np.add.reduceat(kappa.terms(answers, answers), raters.cumsum() - raters)
    terms[:, 1] = kappa.by_chance(terms) * raters / (raters - 1)
    return terms

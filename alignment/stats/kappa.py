"""Kappa on every scale: one minus the disagreement seen over the disagreement that chance would give.

Counting every mismatch alike gives Cohen's kappa. Squared distance gives the quadratic-weighted kappa on
grades and Lin's concordance on numbers. Both are written as functions of sums over traces.
"""

from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Scale
from alignment.stats.estimate import Floats
from alignment.stats.jackknife import Spread, every_pair, typical
from alignment.stats.rows import is_ordered
from alignment.stats.sample import Sample


@dataclass(frozen=True)
class Kappa:
    """The terms of kappa on some `levels`: the answers in use, or a selection where they are ordered."""

    ordered: bool
    levels: Floats

    @classmethod
    def over(cls, scale: Scale, *columns: Floats) -> "Kappa":
        answers = np.concatenate(columns)
        return cls(True, typical(answers)) if is_ordered(scale) else cls(False, np.unique(answers))

    def terms(self, truth: Floats, verdicts: Floats) -> Floats:
        """Return what each trace adds to the sums: 1, its disagreement, and each side's margins."""
        ones = np.ones(len(truth))
        if not self.ordered:
            margins = (column[:, None] == self.levels for column in (truth, verdicts))
            return np.column_stack((ones, truth != verdicts, *margins))
        x, y = self.rescaled(truth), self.rescaled(verdicts)
        return np.column_stack((ones, (x - y) ** 2, x, y, x**2 + y**2))

    def paired_terms(self, truth: Floats, before: Floats, after: Floats) -> Floats:
        return np.hstack((self.terms(truth, before), self.terms(truth, after)))

    def rescaled(self, answers: Floats) -> Floats:
        """Map the answers to 0 to 1: kappa has no unit, and sums of squares lose digits far from zero."""
        return np.asarray((answers - self.levels[0]) / (self.levels[-1] - self.levels[0]))

    def by_chance(self, sums: Floats) -> Floats:
        """Return the total disagreement if the same answers were paired at random."""
        n, half = sums[..., 0], 2 + len(self.levels)
        if self.ordered:
            return sums[..., 4] - 2 * sums[..., 2] * sums[..., 3] / n
        return np.asarray(n - (sums[..., 2:half] * sums[..., half:]).sum(axis=-1) / n)

    def value(self, sums: Floats) -> Floats:
        return 1 - sums[..., 1] / self.by_chance(sums)

    def gain(self, paired_sums: Floats) -> Floats:
        half = paired_sums.shape[-1] // 2
        return self.value(paired_sums[..., half:]) - self.value(paired_sums[..., :half])


def has_kappa(truth: Floats, *judges: Floats) -> bool:
    """Tell whether kappa is defined: not for a judge that shares one constant answer with the experts."""
    return len(truth) > 0 and all(np.ptp((truth, verdicts)) > 0 for verdicts in judges)


def kappa_spread(scale: Scale, truth: Floats, verdicts: Floats, sample: Sample) -> Spread | None:
    if not has_kappa(truth, verdicts):
        return None
    kappa = Kappa.over(scale, truth, verdicts)
    return sample.spread(
        kappa.value,
        kappa.terms(truth, verdicts),
        kappa.terms(*every_pair(kappa.levels)),
        (kappa.terms(np.full(len(truth), level), verdicts) for level in kappa.levels),
    )


def gain_spread(scale: Scale, truth: Floats, before: Floats, after: Floats, sample: Sample) -> Spread | None:
    """Return the kappa of `after` less that of `before`. The imagined traces favour neither judge."""
    if not has_kappa(truth, before, after):
        return None
    kappa = Kappa.over(scale, truth, before, after)
    right, other = every_pair(kappa.levels)
    hit, miss = kappa.terms(right, right), kappa.terms(right, other)
    imagined = np.vstack((np.hstack((hit, miss)), np.hstack((miss, hit))))
    otherwise = (kappa.paired_terms(np.full(len(truth), level), before, after) for level in kappa.levels)
    terms = kappa.paired_terms(truth, before, after)
    # Judges that never differ in a pool may still do so beyond it.
    return sample.spread(kappa.gain, terms, imagined, otherwise, is_pool_unsure=(before == after).all())

"""Where further labels tell most about a figure (Neyman allocation), and how much a number of them tells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Scale
from alignment.stats.estimate import Codes, Floats
from alignment.stats.jackknife import Figure, ratio, typical
from alignment.stats.kappa import Kappa
from alignment.stats.pool import STRATA, Cuts
from alignment.stats.rows import are_negative, is_ordered

# The experts are expected to side with either judge, and this often to answer as they do on any trace.
# Going by the labels of a stratum would starve one whose first few happened to be alike, and bias it.
SURPRISES = 0.25
LEAST_IN_A_STRATUM = 3
_LEAST_WORTH = 0.2  # Of what a label in the most telling stratum would bring.
_POOL_TO_SPARE = 1.5
_TOTALS = np.geomspace(5, 100_000, 300)[:, None]
_STEP = 1e-4


@dataclass(frozen=True)
class Target:
    """A figure to be pinned down, and the terms that a label and two verdicts add to its sums."""

    figure: Figure
    terms: Callable[[Floats, Floats, Floats], Floats]


def gain_target(scale: Scale, *columns: Floats) -> Target:
    kappa = Kappa.over(scale, *columns)
    return Target(kappa.gain, kappa.paired_terms)


def false_pass_target(scale: Scale) -> Target:
    def terms(truth: Floats, _: Floats, after: Floats) -> Floats:
        failed = are_negative(scale, truth)
        return np.column_stack((failed, failed & ~are_negative(scale, after))).astype(float)

    return Target(ratio, terms)


@dataclass(frozen=True, eq=False)
class Variances:
    """The strata's `shares` of the traces, their `labels` so far, and a figure's variance `within` each."""

    shares: Floats
    labels: Codes
    within: Floats
    between: float

    def allocate(self, available: Codes, count: int) -> Codes:
        """Return the stratum of each of up to `count` further labels, each where it lowers the variance most.

        It stops early where the telling strata have run out, and the rest would waste the experts' time.
        """
        have, left, chosen = self.labels.astype(float), available.copy(), list[int]()
        worth = self.shares**2 * self.within
        while len(chosen) < count and worth.any():
            gains = worth / np.maximum(have**2 + have, 1)
            is_bare = (have < LEAST_IN_A_STRATUM) & (left > 0)
            stratum = int((is_bare / (have + 1) if is_bare.any() else gains * (left > 0)).argmax())
            best = gains[have >= LEAST_IN_A_STRATUM].max(initial=0)
            if not (is_bare.any() or (left[stratum] and gains[stratum] > _LEAST_WORTH * best)):
                break
            chosen.append(stratum)
            have[stratum] += 1
            left[stratum] -= 1
        return np.array(chosen, dtype=np.intp)

    def labels_for(self, shrink: float, pool: float) -> int:
        """Return the further labels that divide the variance by `shrink`, with `pool` traces pooled."""
        more, pools, labels = self._growth()
        then = self._at(labels, np.maximum(pool, pools))
        too_few = then * shrink > self._at(self.labels, pool)
        return int(more.take(too_few.sum(), mode="clip"))

    def pool_for(self, count: int) -> int:
        """Return the size of pool from which `count` further labels are best drawn."""
        more, pools, _ = self._growth()
        return int(pools.take((more < count).sum(), mode="clip"))

    def _at(self, labels: Floats | Codes, pool: Floats | float) -> Floats:
        of_labels = (self.shares**2 * self.within / np.maximum(labels, 1)).sum(-1)
        return np.asarray(of_labels + self.between / pool)

    def _growth(self) -> tuple[Floats, Floats, Floats]:
        """Ever larger allocations: the labels that each adds, the pool it needs, and its strata's labels."""
        best = self.shares * np.sqrt(self.within)
        labels = np.maximum(self.labels, _TOTALS * best / max(best.sum(), 1e-12))
        added = labels - self.labels
        pools = (labels * (added > 0) / np.where(self.shares > 0, self.shares, np.inf)).max(axis=1)
        return added.sum(axis=1), _POOL_TO_SPARE * pools, labels


def variances(
    scale: Scale,
    target: Target,
    cuts: Cuts,
    labelled: Floats,
    weights: Floats | None,
    pooled: Floats | None = None,
) -> Variances:
    """Return the variances to expect, from the verdicts and the labels' overall mix.

    `labelled` has a row of ranks for the labels and one for each judge, and `pooled` one for each judge.
    Without a pool, the labelled traces stand in for it.
    """
    weights = np.ones(labelled.shape[1]) if weights is None else weights
    verdicts = labelled[1:] if pooled is None else pooled
    everything = np.concatenate((labelled.ravel(), verdicts.ravel()))
    levels = typical(everything) if is_ordered(scale) else np.unique(everything)
    nearest = abs(labelled[0][:, None] - levels).argmin(axis=1)
    mix = np.bincount(nearest, weights * len(weights) / max(weights.sum(), 1), len(levels)) + 1 / len(levels)

    pairs, pair = np.unique(verdicts[0] + 1j * verdicts[1], return_inverse=True)
    before, after, counts = pairs.real, pairs.imag, np.bincount(pair, weights if pooled is None else None)
    of_pairs, shares = cuts.strata(scale, before, after), counts / counts.sum()
    answers = [before, after, *(np.full(len(pairs), level) for level in levels)]
    chances = np.array([*[(1 - SURPRISES) / 2] * 2, *(SURPRISES * mix / mix.sum())])
    terms, seen = np.array([target.terms(each, before, after) for each in answers]), target.terms(*labelled)
    # A little of what is expected keeps the figure defined where the labels alone leave it on an edge.
    means = (weights @ seen / max(weights.sum(), 1)) * len(seen) + 5 * chances @ (shares @ terms)
    means /= len(seen) + 5

    def influence(rows: Floats) -> Floats:
        return (target.figure(means + _STEP * (rows - means)) - target.figure(means)) / _STEP

    def by_stratum(strata: Codes, sizes: Floats, values: Floats) -> Floats:
        totals = np.maximum(np.bincount(strata, sizes, STRATA), 1e-12)
        return np.asarray(np.bincount(strata, sizes * values, STRATA) / totals)

    moves, strata = influence(terms), cuts.strata(scale, labelled[1], labelled[2])
    first, second = (by_stratum(of_pairs, shares, chances @ moves**power) for power in (1, 2))
    sizes, centres = np.bincount(of_pairs, shares, STRATA), by_stratum(strata, weights, influence(seen))
    between = float(sizes @ (centres - sizes @ centres) ** 2)
    within = (second - first**2).round(9).clip(0)
    return Variances(sizes.astype(float), np.bincount(strata, minlength=STRATA), within, between)

"""Labelled traces as a sample: their groups and, where their chances of being drawn differed, their weights.

Every figure gets its interval here, so each allows for the draw in the same way.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from alignment.stats.estimate import (
    Z95,
    Codes,
    Floats,
    Rate,
    coded_rate,
    effective_groups,
    group_codes,
    share_estimate,
)
from alignment.stats.jackknife import IMAGINED_TRACES, Figure, Spread, copies, ratio, spread_of

Mask = NDArray[np.bool_]

OUTSIDE = -1  # The stratum of a labelled trace that the pool knows nothing about.
IMAGINED_IN_ALL_STRATA = 3.0
_LEAST_FREEDOM = 6


@dataclass(frozen=True, eq=False)
class Strata:
    """The strata of the labelled rows, and the strata and groups of the pool's unlabelled traces.

    Rows that are `counted` add to the size of their stratum. `by_verdicts` says that the strata were made
    from the verdicts of the very judges that are being measured. `unscored` further traces lack a verdict,
    and no label stands for them.
    """

    of_rows: Codes
    counted: Mask
    of_unlabelled: Codes
    unlabelled_groups: Codes
    by_verdicts: bool
    unscored: int = 0

    @property
    def unreached(self) -> float:
        """The share of the pool that lies in strata without a label, which the figures know nothing of."""
        size = len(self.of_unlabelled) + int(np.count_nonzero(self.of_rows != OUTSIDE))
        return float(np.count_nonzero(~np.isin(self.of_unlabelled, self.of_rows)) / max(size, 1))


@dataclass(frozen=True, eq=False)
class Sample:
    """A group for each labelled row, and the number of traces that it stands for. No weights: equal ones."""

    groups: Codes
    weights: Floats | None = None
    strata: Strata | None = None

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.groups)) if self.weights is None else self.weights

    def reordered(self, order: Codes) -> "Sample":
        strata = self.strata and replace(
            self.strata, of_rows=self.strata.of_rows[order], counted=self.strata.counted[order]
        )
        return replace(self.subset(order), strata=strata)

    def subset(self, rows: Sequence[int] | Codes) -> "Sample":
        """Return these rows alone. Which unlabelled traces go with them is unknown, so strata are dropped."""
        at = np.asarray(rows, dtype=np.intp)
        return Sample(self.groups[at], None if self.weights is None or not len(at) else self.weights[at])

    def answering(self, rows: Sequence[int] | Codes) -> "Sample":
        """Return these rows, standing in for the others of their strata: those with two raters, say."""
        part, at = self.subset(rows), np.asarray(rows, dtype=np.intp)
        if (strata := self.strata) is None or self.weights is None or part.weights is None:
            return part
        rest = np.setdiff1d(np.flatnonzero(strata.counted & (strata.of_rows != OUTSIDE)), at)
        _, stratum = np.unique(strata.of_rows, return_inverse=True)
        growth = (
            np.bincount(stratum, self.weights)[stratum[at]]
            / np.bincount(stratum[at], part.weights)[stratum[at]]
        )
        unlabelled = np.concatenate((strata.of_unlabelled, strata.of_rows[rest]))
        groups = np.concatenate((strata.unlabelled_groups, self.groups[rest]))
        regrouped = Strata(strata.of_rows[at], strata.counted[at], unlabelled, groups, False, strata.unscored)
        return Sample(part.groups, part.weights * growth, regrouped)

    def spread(
        self,
        figure: Figure,
        terms: Floats,
        imagined: Floats,
        otherwise: Iterable[Floats] = (),
        *,
        is_pool_unsure: bool = False,
    ) -> Spread:
        """Jackknife a figure of the sums of `terms`. Rows are sorted as `sorted_rows` leaves them.

        `terms` has a row a trace, and the figure must be defined on them. `imagined` has one for each kind
        of trace that may yet turn up.
        `otherwise` gives the terms again for each answer that the experts might have given. Where strata
        fix the verdicts, only those traces can yet turn up, so they replace `imagined`. With
        `is_pool_unsure`, those may also turn up in the pool, where each stands for itself alone.
        """
        weights = self.row_weights
        parts, groups = terms * weights[:, None], self.groups
        sums, slack = parts.sum(axis=0), 0.0
        each = np.full(len(imagined), 1 / len(imagined))
        unseen, counts = [imagined * (weights**2).sum() / weights.sum()], [each * IMAGINED_TRACES]
        if strata := self.strata:
            parts, groups, means = _two_phases(terms, self.groups, weights, strata)
            others = list(otherwise) if strata.by_verdicts else []
            if others:
                _, stratum, sizes = np.unique(strata.of_rows, return_inverse=True, return_counts=True)
                in_each = min(1, IMAGINED_IN_ALL_STRATA / len(sizes))
                unseen = [(other - means) * weights[:, None] for other in others]
                counts = [in_each / sizes[stratum] / len(others)] * len(others)
                if is_pool_unsure:
                    unseen, counts = [*unseen, imagined], [*counts, each * IMAGINED_TRACES]
            if strata.unscored:
                ends = figure(np.vstack((sums, sums + imagined * strata.unscored)))
                slack = float(abs(ends - ends[0]).max())
            # Traces in a stratum without a label might all be of any one kind.
            if unknown := np.count_nonzero(~np.isin(strata.of_unlabelled, strata.of_rows)):
                unseen, counts = [*unseen, imagined * unknown], [*counts, each]
        by_group = _sums_by(np.unique(groups, return_inverse=True)[1], parts)
        imagined = np.vstack(unseen) * copies(terms, self.groups)
        freedom = effective_groups(np.bincount(self.groups)) - 1
        found = spread_of(figure, sums, by_group, imagined, np.concatenate(counts), freedom)
        return replace(found, slack=slack)

    def rate(
        self, hits: Mask, among: Mask | None = None, otherwise: Iterable[tuple[Mask, Mask]] = ()
    ) -> Rate:
        """Return the share of hits `among` some rows, by default all. `otherwise` is as in `spread`."""
        among = np.ones(len(hits), dtype=bool) if among is None else among
        if self.weights is None or not among.any():
            return coded_rate(hits[among], self.groups[among])
        imagined = _share_terms(np.array([True, False]), np.array([True, True]))
        others = [_share_terms(*other) for other in otherwise]
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = self.spread(ratio, _share_terms(hits, among), imagined, others)
        # Korn and Graubard: a share's interval, at the number of random traces that this precision is worth.
        worth = effective_groups(np.bincount(self.groups[among]))
        if spread.error > 0 and 0 < spread.centre < 1:
            # A share's interval allows for few hits, but not for rare ones that weigh more than the rest.
            are_verdicts_fixed = others and self.strata and self.strata.by_verdicts
            could_hit = self.weights[np.any(others, axis=0)[:, 1] if are_verdicts_fixed else among]
            is_uneven = 0 < spread.value < 1 and np.ptp(could_hit) > could_hit.min()
            freedom = max(spread.freedom, _LEAST_FREEDOM) if is_uneven else math.inf
            reach = replace(spread, freedom=freedom).reach()
            worth = max(1, spread.centre * (1 - spread.centre) * (Z95 / reach) ** 2)
        estimate = share_estimate(min(spread.value, 1), worth)
        return Rate(int((hits & among).sum()), int(among.sum()), estimate, weighted=True, effective_n=worth)


# Each row's group, which is all there is to say of traces drawn with equal chances.
Groups = Sequence[str] | Sample


def sample_of(groups: Groups) -> Sample:
    return groups if isinstance(groups, Sample) else Sample(group_codes(groups))


def _two_phases(
    terms: Floats, groups: Codes, weights: Floats, strata: Strata
) -> tuple[Floats, Codes, Floats]:
    """What each trace of the pool adds to the sums, its group, and the mean of each labelled row's stratum.

    Every trace adds its stratum's mean, and a labelled one also its weighted distance from that mean. The
    spread of those parts between groups holds both errors: of drawing the pool, and of drawing its labels.
    """
    names, stratum = np.unique(strata.of_rows, return_inverse=True)
    totals = np.bincount(stratum, weights)
    means = _sums_by(stratum, terms * weights[:, None]) / totals[:, None]
    # A row pulls the mean towards itself, so its distance from it is too small.
    leverage = np.minimum(weights / totals[stratum], 0.75)
    distances = (terms - means[stratum]) * (weights / np.sqrt(1 - leverage))[:, None]
    parts = np.where(
        (strata.of_rows == OUTSIDE)[:, None],
        terms * weights[:, None],
        means[stratum] * strata.counted[:, None] + distances,
    )
    is_reached = np.isin(strata.of_unlabelled, names)
    return (
        np.vstack((parts, means[np.searchsorted(names, strata.of_unlabelled[is_reached])])),
        np.concatenate((groups, strata.unlabelled_groups[is_reached])),
        means[stratum],
    )


def _sums_by(codes: Codes, rows: Floats) -> Floats:
    return np.column_stack([np.bincount(codes, column) for column in rows.T])


def _share_terms(hits: Mask, among: Mask) -> Floats:
    return np.column_stack((among, hits & among)).astype(float)

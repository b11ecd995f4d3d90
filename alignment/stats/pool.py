"""Held-out traces that both judges have scored, and the weights of the labels drawn from them.

Each trace has a permanent random place between 0 and 1, and each stratum is drawn in that order. So a trace's
chance of having a label is set by how far any draw got in its stratum, whichever candidate that draw was for.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Kind, Scale
from alignment.stats.estimate import Codes, Floats
from alignment.stats.rows import are_negative, is_ordered
from alignment.stats.sample import OUTSIDE, Mask, Sample, Strata

STRATA = 16
UNSCORED = STRATA - 1  # The stratum of traces that lack a verdict. `Cuts.strata` never gives it.


@dataclass(frozen=True)
class Cuts:
    """Where two ordered verdicts count as high, and as far apart. They are fixed when a pool is begun."""

    high: float = 0
    far: float = 0

    @classmethod
    def of(cls, scale: Scale, before: Floats, after: Floats) -> "Cuts":
        if not is_ordered(scale):  # The commonest answer is told from the rest.
            answers, counts = np.unique((before, after), return_counts=True)
            return cls(float(answers[counts.argmax()]))
        gaps = abs(after - before)[after != before]
        far = np.quantile(gaps, 0.75) if scale.kind is Kind.NUMBER and len(gaps) else 0
        return cls(float(np.median((before + after) / 2)), float(far or max(1, len(scale.values) // 4)))

    def strata(self, scale: Scale, before: Floats, after: Floats) -> Codes:
        """Sort pairs of verdicts into a few kinds, so that each gets labels. Pass/fail keeps its four."""
        if is_ordered(scale):
            gap = abs(after - before)
            near = self.far / 2 if scale.kind is Kind.NUMBER else 0
            way = np.where(gap > near, 1 + 2 * (gap > self.far) + (after > before), 0)
            return np.asarray(2 * way + ((before + after) / 2 >= self.high))
        first, second = (
            are_negative(scale, v) if scale.negatives else v != self.high for v in (before, after)
        )
        return np.asarray(4 * (before != after) + 2 * first + second)


@dataclass(frozen=True, eq=False)
class Pool:
    """One candidate's pool, in the order of the places. `drawn` traces were handed to the experts."""

    places: Floats
    groups: Codes
    strata: Codes
    drawn: Mask

    def without(self, places: Floats) -> "Pool":
        rest = ~np.isin(self.places, places)
        return Pool(self.places[rest], self.groups[rest], self.strata[rest], self.drawn[rest])

    def reach(self, answered: Floats) -> Floats:
        """Return by stratum the place up to which this pool's draw has brought labels."""
        reach, done = np.zeros(STRATA), self.drawn & np.isin(self.places, answered)
        np.maximum.at(reach, self.strata[done], self.places[done])
        return reach

    @property
    def used_up(self) -> int:
        """How many of the first traces a fresh draw must pass over, since some strata were emptied there."""
        return int(np.flatnonzero(self.drawn).max(initial=-1)) + 1


def weighted_sample(
    pools: Sequence[Pool], places: Floats, groups: Codes, own_strata: Codes | None = None
) -> Sample:
    """Weigh the labelled traces at `places`. `pools` run from the oldest to the newest.

    `own_strata` are those of the labelled traces, where the judges being measured made the newest pool.
    Labels that no pool drew are taken to be a random draw. Within a stratum, the labels that were given
    stand in for those that were skipped or tied.
    """
    if not pools:
        return Sample(np.unique(groups, return_inverse=True)[1])
    members, member_groups, member_strata = _members(pools if own_strata is None else pools[-1:])
    at = np.minimum(np.searchsorted(members, places), len(members) - 1)
    is_member = members[at] == places
    was_drawn = np.isin(places, np.concatenate([pool.places[pool.drawn] for pool in pools]))
    strata = np.where(is_member, member_strata[at], OUTSIDE) if own_strata is None else own_strata
    counted, unlabelled = is_member | ~was_drawn, ~np.isin(members, places)
    unscored = unlabelled & (member_strata % STRATA == UNSCORED) & ~np.isin(member_strata, strata)
    unlabelled &= ~unscored

    weights = 1 / _chances(pools, places, was_drawn)
    for stratum in np.unique(strata[strata != OUTSIDE]):
        rows = strata == stratum
        if (rows & is_member).any():
            weights[rows & ~is_member & ~was_drawn] = weights[rows & is_member].mean()
        size = np.count_nonzero(member_strata[unlabelled] == stratum) + np.count_nonzero(counted & rows)
        weights[rows] *= max(size, 1) / weights[rows].sum()
    # Any one weight is unbiased for labels from outside the pool, and this one gives the least variance.
    inside = weights[strata != OUTSIDE]
    weights[strata == OUTSIDE] = (inside**2).sum() / inside.sum() if len(inside) else 1

    codes = np.unique(np.concatenate((groups, member_groups[unlabelled])), return_inverse=True)[1]
    rest = member_strata[unlabelled], codes[len(places) :]
    found = Strata(strata, counted, *rest, own_strata is not None, int(unscored.sum()))
    return Sample(codes[: len(places)], weights, found)


def _members(pools: Sequence[Pool]) -> tuple[Floats, Codes, Codes]:
    """Every pooled trace once, with its group and its stratum in the newest pool that holds it."""
    newest_first = pools[::-1]
    places, first = np.unique(np.concatenate([pool.places for pool in newest_first]), return_index=True)
    groups = np.concatenate([pool.groups for pool in newest_first])
    strata = np.concatenate([pool.strata + STRATA * age for age, pool in enumerate(newest_first)])
    return places, groups[first], strata[first]


def _chances(pools: Sequence[Pool], places: Floats, was_drawn: Mask) -> Floats:
    """In proportion to each trace's chance of a label: the traces that have one, or would in its strata."""
    reach = np.zeros(len(places))
    for pool in pools:
        at = np.minimum(np.searchsorted(pool.places, places), len(pool.places) - 1)
        reach = np.maximum(reach, np.where(pool.places[at] == places, pool.reach(places)[pool.strata[at]], 0))
    members = _members(pools)[0]
    undrawn = np.sort(places[~was_drawn & np.isin(places, members)])
    beyond = len(undrawn) - np.searchsorted(undrawn, reach, side="right")
    return np.asarray(np.maximum(np.searchsorted(members, reach, side="right") + beyond, 1), dtype=float)

"""Settling an open question on few labels: how many traces to score, which to label, and when to stop."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from alignment.domain.scale import Scale
from alignment.stats.allocation import Variances, false_pass_target, gain_target, variances
from alignment.stats.alpha_spending import Z_UNCOUNTED
from alignment.stats.comparison import LEAST_BETWEEN_LOOKS, SMALLEST_USEFUL_GAIN, Z_LIKELY
from alignment.stats.estimate import Codes, Estimate, Floats, Rate, up_to_tens
from alignment.stats.pool import STRATA, Cuts, Pool
from alignment.stats.sample import Mask

MOST_BETWEEN_LOOKS = 40
FIRST_POOL = 500
LARGEST_POOL = 5000
MOST_WORTH_ASKING = 400  # Further labels: about a day of an expert's time.


class Goal(StrEnum):
    """What to settle: is the candidate better, at most a margin worse, or under the false-pass limit?"""

    BETTER = "better"
    NO_WORSE = "no-worse"
    GOOD_ENOUGH = "good-enough"


@dataclass(frozen=True, eq=False)
class Allocation:
    """Where the next labels should go, for one goal."""

    expected: Variances

    @classmethod
    def of(
        cls,
        scale: Scale,
        goal: Goal,
        cuts: Cuts,
        labelled: Floats,
        weights: Floats | None,
        pooled: Floats | None,
    ) -> "Allocation":
        """Plan the labels for this goal. The other arguments are those of `variances`."""
        columns = (*labelled, *(() if pooled is None else pooled))
        target = false_pass_target(scale) if goal is Goal.GOOD_ENOUGH else gain_target(scale, *columns)
        return cls(variances(scale, target, cuts, labelled, weights, pooled))

    @property
    def pool_size(self) -> int:
        """How many traces both judges should have scored before the next list is drawn."""
        return min(max(FIRST_POOL, self.expected.pool_for(MOST_BETWEEN_LOOKS)), LARGEST_POOL)

    def draw(self, pool: Pool, is_open: Mask, more_labels: int | None) -> Codes:
        """Return the pool's rows to label next: each stratum's first open ones, in an order that hides it.

        Each stratum keeps its own order in the list, so a list that is left half done is a fair draw too.
        """
        count = min(max(more_labels or MOST_BETWEEN_LOOKS, LEAST_BETWEEN_LOOKS), MOST_BETWEEN_LOOKS)
        strata = self.expected.allocate(np.bincount(pool.strata[is_open], minlength=STRATA), count)
        np.random.default_rng(int(self.expected.labels.sum())).shuffle(strata)
        rows = np.zeros(len(strata), dtype=np.intp)
        for stratum, size in zip(*np.unique(strata, return_counts=True), strict=True):
            rows[strata == stratum] = np.flatnonzero(is_open & (pool.strata == stratum))[:size]
        return rows

    def labels_for_limit(self, false_pass: Rate, tolerable: float) -> int | None:
        """Return the further labels that would likely put the false-pass rate on one side of the limit."""
        if not (seen := false_pass.estimate):
            return None
        at_limit, as_seen = (math.sqrt(share * (1 - share)) for share in (tolerable, seen.value))
        needed = ((Z_UNCOUNTED * at_limit + Z_LIKELY * as_seen) / max(abs(tolerable - seen.value), 0.02)) ** 2
        return max(10, up_to_tens(self.expected.labels_for(needed / false_pass.effective_n, math.inf)))


def is_too_small(gain: Estimate | None) -> bool:
    """Tell whether the interval already rules out any gain worth having."""
    return gain is not None and gain.high < SMALLEST_USEFUL_GAIN

"""A judge's error rates: correcting later pass rates for them, and noticing that they have grown."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alignment.stats.estimate import Z95, Estimate, Rate, bounded
from alignment.stats.sample import Groups, sample_of

# Chances below which a rise in errors counts. A routine look comes daily, so it must seldom be wrong.
ROUTINE_LOOK = 0.005
AFTER_A_FALL = 0.1
CLEARED = 0.3


@dataclass(frozen=True)
class Share:
    """A rate, and the number of independent traces that it is `worth`."""

    rate: Rate
    worth: float

    @classmethod
    def of(cls, hits: Sequence[bool], groups: Groups, among: Sequence[bool] | None = None) -> "Share":
        """Return the share of hits `among` some traces, by default all. It allows for how they were drawn."""
        sample, is_hit = sample_of(groups), np.array(hits, dtype=bool)
        counted = np.ones(len(hits), dtype=bool) if among is None else np.array(among, dtype=bool)
        rate = sample.rate(is_hit, counted)
        return cls(rate, rate.effective_n if rate.weighted else min(rate.effective_n, rate.n))

    @property
    def value(self) -> float:
        if self.rate.weighted and self.rate.estimate:
            return self.rate.estimate.value
        return self.rate.count / max(self.rate.n, 1)

    def chance_given(self, before: "Share") -> float:
        """Return the chance of a share this high, were nothing to have changed."""
        counts = (round(x) for each in (self, before) for x in (each.value * each.worth, each.worth))
        return float(chance_of_rise(*counts)) if self.worth and before.worth else 1.0


@dataclass(frozen=True)
class Errors:
    """What the judge passed of the traces that experts failed, and the reverse.

    Unlike accuracy, neither moves when the app begins to fail more often.
    """

    false_pass: Share
    false_fail: Share

    @classmethod
    def of(cls, experts: Sequence[bool], judge: Sequence[bool], groups: Groups) -> "Errors":
        """Measure the errors, from whether the experts and the judge passed each trace."""
        wrong = [truth != verdict for truth, verdict in zip(experts, judge, strict=True)]
        return cls(Share.of(wrong, groups, [not each for each in experts]), Share.of(wrong, groups, experts))


def chance_of_rise(*counts: Any) -> Any:
    """Run Fisher's exact test, one-sided, on hits and n now, then hits and n before, or arrays of them."""
    from scipy.stats import hypergeom

    hits, n, hits_before, n_before = counts
    return hypergeom.sf(hits - 1, n + n_before, hits + hits_before, n)


def corrected(judged: float, n: float, errors: Errors) -> Estimate | None:
    """Return Rogan and Gladen's estimate, with the interval of Lee et al. (arXiv 2511.21140).

    It holds on traffic whose pass rate has shifted, as long as the error rates have not. None where one of
    them is unknown, or the judge is no better than chance.
    """
    failed, passed = errors.false_pass, errors.false_fail
    if not (n and failed.worth and passed.worth) or failed.value + passed.value >= 1:
        return None
    value = (judged - failed.value) / (1 - failed.value - passed.value)

    share, variance = _smoothed(judged, n, Z95**2)
    false_pass, false_pass_variance = _smoothed(failed.value, failed.worth, 2)
    false_fail, false_fail_variance = _smoothed(passed.value, passed.worth, 2)
    if (skill := 1 - false_pass - false_fail) <= 0:
        return None
    centre = (share - false_pass) / skill
    shift = 2 * Z95**2 * (centre * false_fail_variance - (1 - centre) * false_pass_variance)
    variance += (1 - centre) ** 2 * false_pass_variance + centre**2 * false_fail_variance
    reach = Z95 * math.sqrt(variance) / skill
    return bounded(value, centre + shift - reach, centre + shift + reach, (0, 1))


def _smoothed(share: float, n: float, added: float) -> tuple[float, float]:
    """The share with `added` imagined traces, half of them hits, and its variance."""
    share = (share * n + added / 2) / (n + added)
    return share, share * (1 - share) / (n + added)

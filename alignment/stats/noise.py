"""How much a judge differs from itself when it is asked again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.errors import SamepageError
from alignment.stats.estimate import Z95, Rate
from alignment.stats.kappa import Kappa, has_kappa
from alignment.stats.rows import sorted_rows


@dataclass(frozen=True)
class Noise:
    """A judge's noise. `flips` are the traces whose verdict was not the same in all `runs`.

    Two runs' kappas differ by less than `floor` 19 times in 20. It is None where kappa is undefined.
    """

    runs: int
    flips: Rate
    floor: float | None


def noise(
    scale: Scale, truth: Sequence[Value], runs: Sequence[Sequence[Value]], groups: Sequence[str]
) -> Noise:
    """Measure the noise. Each run holds one judge's verdicts on the same traces, in the order of `truth`."""
    if len(runs) < 2:
        raise SamepageError("The noise floor needs at least two runs of the judge.")
    sample, columns = sorted_rows(scale, groups, truth, *runs)
    experts, verdicts = columns[0], columns[1:]
    flips = sample.rate(np.ptp(verdicts, axis=0) > 0)
    if not has_kappa(experts, *verdicts):
        return Noise(len(runs), flips, None)
    if not flips.count:
        return Noise(len(runs), flips, 0.0)
    kappa = Kappa.over(scale, *columns)
    starts = np.flatnonzero(np.diff(sample.groups, prepend=-1))
    sums = np.array([np.add.reduceat(kappa.terms(experts, run), starts) for run in verdicts])
    usual = sums.mean(axis=0)
    # A few runs' kappas can match by luck, so add up what each group's flips do to kappa. That misses a
    # drift of a whole run, which the runs' own spread shows.
    from_flips = kappa.value(usual.sum(axis=0) + sums - usual).var(axis=0, ddof=1).sum()
    between_runs = kappa.value(sums.sum(axis=1)).var(ddof=1)
    return Noise(len(runs), flips, Z95 * math.sqrt(2 * max(from_flips, between_runs)))

"""Whether one judge agrees with the experts better than another, on the same traces."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from alignment.domain.scale import Scale, Value
from alignment.stats.agreement import Agreement, measure
from alignment.stats.allocation import gain_target, variances
from alignment.stats.alpha_spending import Z_UNCOUNTED, Look, Looks, confidence
from alignment.stats.estimate import Estimate, Floats, bounded, up_to_tens
from alignment.stats.false_passes import ToleranceStatus
from alignment.stats.jackknife import Spread
from alignment.stats.kappa import gain_spread
from alignment.stats.pool import Cuts
from alignment.stats.rows import sorted_rows
from alignment.stats.sample import Groups, Sample

Z_LIKELY = 0.8416  # "Likely" means four times in five.
SMALLEST_USEFUL_GAIN = 0.05
DEFAULT_MARGIN = 0.1
LEAST_BETWEEN_LOOKS = 20


class Finding(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class NoWorse:
    """Whether the aligned judge's kappa is at most `margin` below the original's, by the gain's interval.

    `more_labels` would likely settle that, and is None where it is settled.
    """

    margin: float
    standing: ToleranceStatus
    more_labels: int | None


@dataclass(frozen=True, kw_only=True)
class Gain:
    """The aligned judge's kappa less the original's, with an interval at the level `confidence`.

    `more_labels` would likely settle an inconclusive finding, if the gain is as it looks and at least
    `SMALLEST_USEFUL_GAIN`. It is None where the finding is settled, the gain is undefined or the judges
    never differ. `look` is what later looks allow for, and `slack` the part of the interval's reach that is
    owed to pooled traces without a verdict.
    """

    kappa_gain: Estimate | None = None
    more_labels: int | None = None
    confidence: float = 0.99
    no_worse: NoWorse | None = None
    look: Look | None = None
    slack: float = 0


@dataclass(frozen=True)
class Comparison(Gain):
    """The gain with both judges' figures and the finding. `fixed` and `broken` count exact matches.

    `mcnemar_p` tests those two counts. It is detail: it ignores groups, skew and repeated looks.
    """

    original: Agreement
    aligned: Agreement
    finding: Finding
    fixed: int
    broken: int
    mcnemar_p: float | None


def compare(
    scale: Scale,
    truth: Sequence[Value],
    original: Sequence[Value],
    aligned: Sequence[Value],
    groups: Groups,
    noise_floor: float = 0.0,
    looks: Looks | None = None,
    margin: float = DEFAULT_MARGIN,
) -> Comparison:
    """Compare two judges, and give the finding. No gain within `noise_floor` of zero is ever claimed.

    With `looks`, it is an alignment's: the interval pays for those looks alone, and the forecasts are of
    labels drawn where the judges differ. Without, both are for random labels that anyone may watch arrive.
    """
    sample, columns = sorted_rows(scale, groups, truth, original, aligned)
    gain, (experts, before, after) = gain_of(scale, sample, columns, noise_floor, looks, margin), columns
    fixed = int(((before != experts) & (after == experts)).sum())
    broken = int(((before == experts) & (after != experts)).sum())
    return Comparison(
        original=measure(scale, truth, original, groups),
        aligned=measure(scale, truth, aligned, groups),
        finding=finding_of(gain.kappa_gain),
        fixed=fixed,
        broken=broken,
        mcnemar_p=_mcnemar(fixed, broken) if sample.weights is None else None,
        **vars(gain),
    )


def gain_of(
    scale: Scale,
    sample: Sample,
    columns: Floats,
    noise_floor: float = 0.0,
    looks: Looks | None = None,
    margin: float = DEFAULT_MARGIN,
) -> Gain:
    """Return the gain and its forecasts, from rows as `sorted_rows` gives them."""
    experts, before, after = columns
    if not (spread := gain_spread(scale, experts, before, after, sample)):
        return Gain()
    look = Look(len(experts), spread.error)
    z = looks.z(look) if looks else Z_UNCOUNTED
    gain, differ = _interval(spread, z, noise_floor), (before != after).any()
    expected = None
    if looks and differ:
        cuts = Cuts.of(scale, before, after)
        expected = variances(scale, gain_target(scale, *columns), cuts, columns, sample.weights)

    def more_labels(bound: float) -> int | None:
        """The error and the noise floor both shrink with the root of n."""
        if not gain.low <= bound <= gain.high:
            return None
        needed = max(max(z, Z_UNCOUNTED) * spread.error, noise_floor) + Z_LIKELY * spread.error
        shrink = (needed / max(abs(spread.value - bound) - spread.slack, SMALLEST_USEFUL_GAIN)) ** 2
        more = expected.labels_for(shrink, sample.row_weights.sum()) if expected else look.n * (shrink - 1)
        return max(LEAST_BETWEEN_LOOKS if looks else 10, up_to_tens(more))

    standing = ToleranceStatus.NOT_YET_KNOWN
    if not gain.low <= -margin <= gain.high:
        standing = ToleranceStatus.MET if gain.low > -margin else ToleranceStatus.MISSED
    return Gain(
        kappa_gain=gain,
        more_labels=more_labels(0) if differ else None,
        confidence=confidence(z),
        no_worse=NoWorse(margin, standing, more_labels(-margin)),
        look=look,
        slack=spread.slack,
    )


def kappa_gain(
    scale: Scale,
    truth: Sequence[Value],
    original: Sequence[Value],
    aligned: Sequence[Value],
    groups: Groups,
    noise_floor: float = 0.0,
    looks: Looks | None = None,
) -> Estimate | None:
    """Return the gain of `compare` alone, several times faster."""
    sample, (experts, before, after) = sorted_rows(scale, groups, truth, original, aligned)
    if not (spread := gain_spread(scale, experts, before, after, sample)):
        return None
    return _interval(spread, looks.z(Look(len(experts), spread.error)) if looks else Z_UNCOUNTED, noise_floor)


def finding_of(gain: Estimate | None) -> Finding:
    if gain is None or gain.low <= 0 <= gain.high:
        return Finding.INCONCLUSIVE
    return Finding.BETTER if gain.low > 0 else Finding.WORSE


def _interval(spread: Spread, z: float, noise_floor: float) -> Estimate:
    # The spread between traces already holds the judges' own randomness, so the floor is not added to it.
    reach = max(spread.reach(z), noise_floor)
    return bounded(spread.value, spread.value - reach, spread.value + reach, (-2, 2))


def _mcnemar(fixed: int, broken: int) -> float | None:
    from scipy.special import bdtr

    if not fixed + broken:
        return None
    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))

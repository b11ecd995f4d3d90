"""The app's true pass rate: the judge's verdicts on all traces, corrected by the experts' labels on some."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.stats.estimate import Z95, Estimate, Floats, Rate, effective_groups, share_estimate
from alignment.stats.rows import are_negative, ranks, sorted_sample


@dataclass(frozen=True)
class PassRate:
    """The pass rate as `judged` on all traces, as `labelled` on the experts' own, and `corrected`."""

    judged: Rate
    labelled: Rate
    corrected: Estimate | None


def pass_rate(
    scale: Scale, truth: Sequence[Value | None], verdicts: Sequence[Value], groups: Sequence[str]
) -> PassRate | None:
    """Correct the pass rate by PPI++ (Angelopoulos, Duchi and Zrnic, 2023). None without negatives.

    `truth` is None for a trace without a label that counts. The labelled traces must be a random draw from
    the ones given, and none that the judge was taught. However poor the judge, the result then stays right.
    """
    if not scale.negatives:
        return None
    sample, (has_label, passed, judged) = sorted_sample(
        groups,
        np.array([label is not None for label in truth], dtype=float),
        np.array([label is not None and not scale.is_negative(label) for label in truth], dtype=float),
        (~are_negative(scale, ranks(scale, verdicts))).astype(float),
    )
    by_judge, by_experts = sample.rate(judged > 0), sample.rate(passed > 0, has_label > 0)
    if by_experts.n in (0, by_judge.n) or by_experts.count in (0, by_experts.n):
        return PassRate(by_judge, by_experts, by_experts.estimate)
    label, verdict = np.array(list(product((0.0, 1.0), repeat=2))).T
    spread = sample.spread(_corrected, _terms(has_label, passed, judged), _terms(np.ones(4), label, verdict))
    labelled_groups = effective_groups(np.bincount(sample.groups[has_label > 0]))
    reach = replace(spread, freedom=labelled_groups - 1).reach()
    if math.isinf(reach):
        return PassRate(by_judge, by_experts, by_experts.estimate)
    # A share's interval holds near 0 and 1. It takes the number of labels that this precision is worth.
    rarer = max(min(spread.centre, 1 - spread.centre), 1 / (labelled_groups + 2))
    worth = rarer * (1 - rarer) * (Z95 / reach) ** 2
    return PassRate(by_judge, by_experts, share_estimate(min(max(spread.value, 0), 1), worth))


def evenly_labelled_until(arrived: Sequence[int], labelled: Sequence[int], drawn: Sequence[int]) -> int:
    """Return the latest time of a draw up to which old and new traces are labelled alike.

    These are the times at which all traces `arrived`, the `labelled` ones did, and their labels were `drawn`.
    Traces older than the first draw had the same chance at every draw. Newer ones missed some, so they count
    only if a one-sided Kolmogorov-Smirnov test at 5% finds no lack of labels on them. No answer is read.
    """
    traces, labels = np.sort(arrived), np.sort(labelled)
    arrived_before = np.searchsorted(traces, labels, "right")
    for until in sorted(set(drawn), reverse=True):
        n, total = np.searchsorted(labels, until, "right"), np.searchsorted(traces, until, "right")
        lead = np.arange(1, n + 1) / n - arrived_before[:n] / max(int(total), 1)
        if lead.max() <= math.sqrt(-math.log(0.05) / (2 * n)):
            return until
    return min(drawn)


def _terms(has_label: Floats, passed: Floats, judged: Floats) -> Floats:
    return np.column_stack(
        (np.ones(len(has_label)), judged, has_label, passed, has_label * judged, passed * judged)
    )


def _corrected(sums: Floats) -> Floats:
    """The labels' mean, moved by how unusual the judge finds those traces, as far as it can be trusted.

    This is the paper's estimator with its optimal weight, rearranged around the mean of all verdicts.
    """
    total, all_passes, n, passed, judged, both = sums.T
    overall, experts, judge = all_passes / total, passed / n, judged / n
    slope = (both / n - experts * judge) / np.maximum(overall * (1 - overall), 1e-12)
    return np.asarray(experts + np.clip(slope, 0, 1) * (overall - judge))

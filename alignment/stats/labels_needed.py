"""How many labels a decision takes, before there is a candidate to tell from."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.stats.allocation import gain_target, variances
from alignment.stats.alpha_spending import Z_UNCOUNTED
from alignment.stats.comparison import Z_LIKELY
from alignment.stats.estimate import Floats, up_to_tens
from alignment.stats.kappa import gain_spread
from alignment.stats.pool import Cuts
from alignment.stats.rows import ranks, sorted_sample
from alignment.stats.sample import Sample

USUAL_GAIN = 0.15
_ORIGINAL_KAPPA = 0.5
_SHARED_LUCK = 0.5  # Two versions of one judge share about half of their luck.
_TRACES = 4000


def labels_to_settle(scale: Scale, truth: Sequence[Value], weights: Sequence[float], held_out: int) -> int:
    """Return the labels that would likely settle a gain of `USUAL_GAIN`, after `held_out` random ones.

    It tries out two seeded judges on traces with the mix of answers in `truth`. Traces count as independent.
    """
    # One trace of each answer on the scale stands in for labels that have not come yet.
    unseen = np.arange(max(len(scale.values), 2 * (len(set(truth)) < 2)))
    answers = np.concatenate((ranks(scale, truth), unseen))
    chances = np.concatenate((weights, np.ones(len(unseen))))
    order = answers.argsort(kind="stable")
    random = np.random.default_rng(0)
    experts, guesses = random.choice(answers[order], (2, _TRACES), p=chances[order] / chances.sum())
    luck = random.random(_TRACES)

    def judge(kappa: float) -> Floats:
        is_shared = random.random(_TRACES) < math.sqrt(_SHARED_LUCK)
        own = np.where(is_shared, luck, random.random(_TRACES))
        return np.where(own < kappa, experts, np.where(is_shared, guesses, random.permutation(guesses)))

    verdicts = judge(_ORIGINAL_KAPPA), judge(_ORIGINAL_KAPPA + USUAL_GAIN)
    sample, columns = sorted_sample(Sample(np.arange(_TRACES)), experts, *verdicts)
    if not (spread := gain_spread(scale, columns[0], columns[1], columns[2], sample)):
        return 0
    shrink = ((Z_UNCOUNTED + Z_LIKELY) * spread.error / USUAL_GAIN) ** 2 * _TRACES / held_out
    expected = variances(scale, gain_target(scale, *columns), Cuts.of(scale, *columns[1:]), columns, None)
    expected = replace(expected, labels=(expected.shares * held_out).round().astype(np.intp))
    return up_to_tens(expected.labels_for(shrink, held_out)) if shrink > 1 else 0

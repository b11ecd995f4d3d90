"""How far the gain could move if the traces on which raters are tied were settled one way or the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alignment.domain.scale import Scale, Value
from alignment.stats.alpha_spending import Looks
from alignment.stats.comparison import Gain, gain_of
from alignment.stats.estimate import Codes, Floats
from alignment.stats.kappa import Kappa
from alignment.stats.rows import ranks, sorted_rows
from alignment.stats.sample import Groups, sample_of


@dataclass(frozen=True)
class Tie:
    """A trace without a consensus: the values that it could take, and both judges' verdicts."""

    options: tuple[Value, ...]
    original: Value
    aligned: Value


def tie_range(
    scale: Scale,
    truth: Sequence[Value],
    original: Sequence[Value],
    aligned: Sequence[Value],
    groups: Groups,
    ties: Sequence[Tie],
    noise_floor: float = 0.0,
    looks: Looks | None = None,
) -> tuple[Gain, ...]:
    """Return the gain with the ties settled against the aligned judge, and then for it. Or else nothing.

    The other arguments are those of `compare`, but `groups` go on with those of the ties.
    """
    if not ties:
        return ()
    sample, count = sample_of(groups), len(truth)
    keys = [(scale.rank(tie.original), scale.rank(tie.aligned), sorted(tie.options)) for tie in ties]
    order = sorted(range(len(ties)), key=lambda place: (sample.groups[count + place], keys[place]))
    ties, sample = [ties[place] for place in order], sample.reordered(np.r_[:count, count + np.array(order)])
    weights = sample.row_weights
    # Ties with fewer options repeat their last, to fill one table.
    width = max(len(tie.options) for tie in ties)
    options = [(sorted(tie.options) + [max(tie.options)] * width)[:width] for tie in ties]
    before, after = [tie.original for tie in ties], [tie.aligned for tie in ties]

    settled = [ranks(scale, column) for column in (truth, original, aligned)]
    tied = (
        ranks(scale, [value for row in options for value in row]),
        *(np.repeat(ranks(scale, verdicts), width) for verdicts in (before, after)),
    )
    kappa = Kappa.over(scale, *settled, *tied)
    if len(kappa.levels) < 2:
        return ()
    sums = weights[:count] @ kappa.paired_terms(*settled)
    terms = kappa.paired_terms(*tied).reshape(len(ties), width, -1) * weights[count:, None, None]

    def furthest(way: int) -> Gain:
        chosen = (row[choice] for row, choice in zip(options, _push(kappa, sums, terms, way), strict=True))
        rows = sorted_rows(scale, sample, [*truth, *chosen], [*original, *before], [*aligned, *after])
        return gain_of(scale, *rows, noise_floor, looks)

    worst, best = furthest(-1), furthest(1)
    return (worst, best) if worst.kappa_gain and best.kappa_gain else ()


def _push(kappa: Kappa, settled: Floats, terms: Floats, way: int) -> Codes:
    """The option for each tie that takes the gain furthest that way.

    There are too many combinations to try, so it climbs from several starts until no single change helps.
    """
    rows = np.arange(len(terms))

    def height(sums: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.nan_to_num(way * kappa.gain(sums), nan=-np.inf)

    def reached(choices: Codes) -> float:
        return float(height(settled + terms[rows, choices].sum(axis=0)))

    def climb(choices: Codes) -> Codes:
        while True:
            chosen = terms[rows, choices]
            heights = height(settled + chosen.sum(axis=0) + terms - chosen[:, None])
            each_at_its_best = heights.argmax(axis=1)
            one_change = np.where(rows == heights.max(axis=1).argmax(), each_at_its_best, choices)
            step = max(each_at_its_best, one_change, key=reached)
            if reached(step) <= reached(choices) + 1e-12:
                return choices
            choices = step

    return max((climb(np.full(len(terms), start)) for start in range(terms.shape[1])), key=reached)

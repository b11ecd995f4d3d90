"""A guideline for a judge that is simply too strict or too lenient. It is counted out, not written."""

from collections.abc import Sequence

import numpy as np

from alignment.labels.scale import Kind, Scale
from alignment.optimizers.guidelines.drafts import Judged, Rule
from alignment.stats.rows import is_ordered

OPENING = "You tend to be "

_LEAST_EXCESS = 3  # Mistakes in one direction, beyond those in the other.
_LEAST_RATIO = 3


def leaning_rule(judged: Sequence[Judged], scale: Scale) -> Rule | None:
    """None unless most of the judge's mistakes go one way."""
    height = scale.rank if is_ordered(scale) else lambda value: float(not scale.is_negative(value))
    above = [case for case in judged if height(case.answer.value) > height(case.example.value)]
    below = [case for case in judged if height(case.answer.value) < height(case.example.value)]
    fewer, most = sorted((above, below), key=len)
    if len(most) < max(len(fewer) + _LEAST_EXCESS, len(fewer) * _LEAST_RATIO):
        return None
    if not is_ordered(scale):
        wanted = [case.example.value for case in most]
        way = "more lenient" if most is above else "stricter"
        text = f"{way} than the experts. In a borderline case, answer {max(wanted, key=wanted.count)}."
    elif conversion := _conversion(judged, scale):
        way = "higher" if most is above else "lower"
        text = f"{way} than the experts. Form your own answer first, then {conversion}."
    else:
        return None
    return Rule(OPENING + text, tuple(case.trace_id for case in most))


def _conversion(judged: Sequence[Judged], scale: Scale) -> str | None:
    """Grades are matched by quantile: the judge's top tenth becomes the experts' top tenth."""
    said = np.sort([scale.rank(case.answer.value) for case in judged])
    wanted = np.sort([scale.rank(case.example.value) for case in judged])
    if scale.kind is Kind.NUMBER:
        shift = float(np.median(wanted - said))
        return f"{'add' if shift > 0 else 'subtract'} {abs(shift):.2g}, within the scale" if shift else None
    matched = {
        answer: scale.values[round(float(np.median(wanted[said == scale.rank(answer)])))]
        for answer in sorted({case.answer.value for case in judged}, key=scale.rank)
    }
    steps = [f"{old} to {new}" for old, new in matched.items() if old != new]
    return f"change it once: {', '.join(steps)}" if steps else None

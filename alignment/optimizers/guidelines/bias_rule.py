"""A guideline for a judge that is too strict, too lenient or fond of one answer. It is counted out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from alignment.domain.scale import Kind, Scale
from alignment.optimizers.guidelines.drafts import Judged, Rule
from alignment.stats.rows import is_ordered

OPENING = "You tend to be "

_LEAST_EXCESS = 3  # Mistakes in one direction, beyond those in the other.
_LEAST_RATIO = 3


def bias_rule(judged: Sequence[Judged], scale: Scale) -> Rule | None:
    """Return a guideline against the judge's bias, if most of its mistakes go one way."""
    mistakes = [case for case in judged if case.is_mistake]
    if not mistakes:
        return None
    if not is_ordered(scale):
        return _overused_answer(mistakes)
    above = [case for case in mistakes if scale.rank(case.answer.value) > scale.rank(case.example.value)]
    below = [case for case in mistakes if scale.rank(case.answer.value) < scale.rank(case.example.value)]
    fewer, most = sorted((above, below), key=len)
    if not (_outweighs(len(most), len(fewer)) and (conversion := _conversion(judged, scale))):
        return None
    way = "higher" if most is above else "lower"
    text = f"{OPENING}{way} than the experts. Form your own answer first, then {conversion}."
    return Rule(text, tuple(case.trace_id for case in most))


def _overused_answer(mistakes: Sequence[Judged]) -> Rule | None:
    given = Counter(case.answer.value for case in mistakes)
    given.subtract(missed := Counter(case.example.value for case in mistakes))
    overused = max(given, key=given.__getitem__)
    cases = [case for case in mistakes if case.answer.value == overused]
    if not _outweighs(len(cases), missed[overused]):
        return None
    instead = " or ".join(str(value) for value, _ in Counter(c.example.value for c in cases).most_common(2))
    text = f"{OPENING}too quick to answer {overused}. In a borderline case, answer {instead}."
    return Rule(text, tuple(case.trace_id for case in cases))


def _outweighs(one_way: int, other_way: int) -> bool:
    return one_way >= max(other_way + _LEAST_EXCESS, other_way * _LEAST_RATIO)


def _conversion(judged: Sequence[Judged], scale: Scale) -> str | None:
    """Grades are matched by quantile: the judge's top tenth becomes the experts' top tenth."""
    given = np.sort([scale.rank(case.answer.value) for case in judged])
    wanted = np.sort([scale.rank(case.example.value) for case in judged])
    if scale.kind is Kind.NUMBER:
        shift = float(np.median(wanted - given))
        return f"{'add' if shift > 0 else 'subtract'} {abs(shift):.2g}, within the scale" if shift else None
    matched = {
        answer: scale.values[round(float(np.median(wanted[given == scale.rank(answer)])))]
        for answer in sorted({case.answer.value for case in judged}, key=scale.rank)
    }
    steps = [f"{old} to {new}" for old, new in matched.items() if old != new]
    return f"change it once: {', '.join(steps)}" if steps else None

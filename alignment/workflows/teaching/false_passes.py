"""Whether the later of two judges lets more failures through. A gain in kappa can hide that."""

from collections import Counter
from collections.abc import Sequence

from alignment.labels.scale import Scale, Value

_LEVEL = 0.05


def false_passes_rose(
    scale: Scale,
    truth: Sequence[Value],
    original: Sequence[Value],
    aligned: Sequence[Value],
    groups: Sequence[str],
) -> bool:
    """A one-sided exact sign test on the experts' failures, in which each group counts once."""
    from scipy.special import bdtr

    added: Counter[str] = Counter()
    for label, before, after, group in zip(truth, original, aligned, groups, strict=True):
        if scale.is_negative(label):
            added[group] += scale.is_negative(before) - scale.is_negative(after)
    up, down = sum(n > 0 for n in added.values()), sum(n < 0 for n in added.values())
    return up > down and added.total() > 0 and float(bdtr(down, up + down, 0.5)) <= _LEVEL

"""Holding a judge to a least kappa, as a CI job does."""

from dataclasses import dataclass, replace

from alignment.review.agenda import is_held_out
from alignment.review.figures import Figures
from alignment.stats.estimate import Estimate
from alignment.stats.wording import counted, number


@dataclass(frozen=True)
class KappaCheck:
    """A check, with the `kappa` on the `n` held-out traces that have a consensus and a verdict."""

    least: float
    kappa: Estimate | None
    n: int
    passed: bool
    sentence: str


def check_kappa(figures: Figures, least: float) -> KappaCheck:
    """Check the held-out kappa. It must also hold with every missing verdict wrong, and on fresh labels."""
    review = figures.review
    held_out = Figures(replace(review, rows=tuple(filter(is_held_out, review.rows))))
    n = len(held_out.counted)
    measured = counted(n, f"held-out {review.noun}")
    if not (kappa := held_out.judges[-1].kappa if n else None):
        return KappaCheck(least, None, n, False, f"Failed: kappa is undefined on {measured}.")
    blind = held_out.before_unblinding
    if held_out.unreached:
        why = f"but {held_out.unreached}"
    elif kappa.value < least:
        why = f"below {least:g}"
    elif review.is_retired:
        why = "but those labels were retired before this version was made"
    elif held_out.bounds and not _reaches(held_out.bounds[0].kappa, least):
        why = f"but {counted(held_out.missing, 'missing verdict')} could put it below {least:g}"
    elif blind and not _reaches(blind.judges[-1].kappa, least):
        why = f"but below {least:g} on the labels as they stood before its verdicts were opened"
    else:
        why = ""
    figure = f"kappa is {number(kappa)} on {measured}"
    sentence = f"Failed: {figure}, {why}." if why else f"Passed: {figure}, at least {least:g}."
    return KappaCheck(least, kappa, n, not why, sentence)


def _reaches(kappa: Estimate | None, least: float) -> bool:
    return kappa is not None and kappa.value >= least

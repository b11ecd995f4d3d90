"""A judge's 0-100 score, and the cuts that turn it into a verdict.

Both are one guideline in the instructions, and the score is in the rationale, so plain MLflow runs them.
"""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import expit

from alignment.domain.scale import MAX_INFERRED_GRADES, Kind, Scale, Value
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.optimizers.interface import Guideline, Shown
from alignment.optimizers.learned_text import examples_in, guidelines_in, with_learned

ScoreCuts = tuple[int, ...]  # The least score of each band but the lowest, in rising order.

_OPENING = "Score the case from 0 ("
_CUT = re.compile(r" at (\d{1,3}) or more,")
_SCORE = re.compile(r"\bscore[*\"' ]*[:=：][*\"' ]*(\d+(?:\.\d+)?)(?:\s*(?:/|out of)\s*(\d+))?", re.I)
_DOUBT_POINTS = 10  # This far from a cut, a verdict is taken to be right about three times in four.


def bands_of(scale: Scale) -> tuple[tuple[Value, ...], ...]:
    """Return the answers from the lowest scores to the highest, or nothing where a score cannot order them.

    Among categories a score tells passing ones from failing ones, so a band may hold several.
    """
    if scale.kind is Kind.GRADES:
        return tuple((value,) for value in scale.values) if len(scale.values) <= MAX_INFERRED_GRADES else ()
    failing = scale.negatives or (scale.values[1:] if len(scale.values) == 2 else ())
    passing = tuple(value for value in scale.values if value not in failing)
    return (failing, passing) if failing and passing else ()


def score_in(rationale: str) -> float | None:
    """Return the score from 0 to 100 that a rationale ends with, if it has one."""
    if not (found := _SCORE.findall(rationale)):
        return None
    score, out_of = found[-1]
    return float(score) if float(score) <= 100 and out_of in ("", "100") else None


def is_score_guideline(guideline: Guideline) -> bool:
    return guideline.text.startswith(_OPENING)


def cuts_of(definition: Definition) -> ScoreCuts:
    """Return the cuts that a judge's instructions state. There are none where it gives no score."""
    stated = "".join(each.text for each in guidelines_in(definition) if is_score_guideline(each))
    return tuple(sorted(map(int, _CUT.findall(stated))))


def with_cuts(definition: Definition, scale: Scale, cuts: Sequence[int]) -> Definition:
    """Return the judge that scores each case and answers by these cuts. With none, it answers freely."""
    others = [each for each in guidelines_in(definition) if not is_score_guideline(each)]
    examples = [Shown(text, "") for text in examples_in(definition)]
    scoring = with_learned(definition, [*others, score_guideline(scale, cuts)], examples)
    return replace(scoring, options={**definition.options, "generate_rationale_first": True})


def score_guideline(scale: Scale, cuts: Sequence[int]) -> Guideline:
    if not (bands := [" or ".join(map(str, band)) for band in bands_of(scale)]):
        raise SamepageError(f"A score cannot choose among these answers: {scale.allowed}.")
    text = (
        f'{_OPENING}surely {bands[0]}) to 100 (surely {bands[-1]}), and end your rationale with "Score: N".'
    )
    if not cuts:
        return Guideline(text)
    if len(cuts) != len(bands) - 1 or any(low >= high for low, high in pairwise((0, *cuts, 101))):
        raise SamepageError(f"Give {len(bands) - 1} rising cuts from 1 to 100, not {list(cuts)}.")
    steps = [f"{band} at {cut:.0f} or more" for band, cut in zip(bands[1:], cuts, strict=True)]
    return Guideline(f"{text} The score alone decides: answer {', '.join(steps[::-1])}, else {bands[0]}.")


def verdict_at(scale: Scale, cuts: Sequence[int], score: float, *likeliest: Value) -> Value:
    """Return the answer that a score gives. In a band of several, it is the first of `likeliest` there."""
    band = bands_of(scale)[bisect(cuts, score)]
    return next((value for value in likeliest if value in band), band[0])


def fit_cuts(scale: Scale, scores: Sequence[float], labels: Sequence[Value]) -> ScoreCuts:
    """Return the cuts that give each band the share of the cases that the experts gave it.

    Matching shares uses every label, so it is steadier on few than a search for the best kappa.
    """
    bands, candidates = bands_of(scale), np.arange(1, 101)
    below = np.searchsorted(np.sort(scores), candidates)
    cuts, wanted = [0], 0
    for place, band in enumerate(bands[:-1]):
        wanted += sum(label in band for label in labels)
        miss = np.abs(below - wanted)
        middle = int(np.ceil(np.median(candidates[miss == miss.min()])))
        cuts.append(min(max(middle, cuts[-1] + 1), 100 - (len(bands) - 2 - place)))
    return tuple(cuts[1:])


def probabilities_at(scale: Scale, cuts: Sequence[int], rationale: str) -> tuple[float, ...]:
    """Return a rough chance of each of the scale's values, from how near a verdict's score is to the cuts.

    They serve to rank traces by doubt, and are not calibrated. There are none without a score and cuts.
    """
    bands, score = bands_of(scale), score_in(rationale)
    if score is None or not cuts or len(cuts) != len(bands) - 1:
        return ()
    shares = -np.diff([1, *expit((score - np.array(cuts)) / _DOUBT_POINTS), 0])
    chances = {band[0]: float(share) for band, share in zip(bands, shares, strict=True)}
    return tuple(chances.get(value, 0.0) for value in scale.values)

"""The false passes and false fails that each cut of a judge's score would give on the teach side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from alignment.aligning.rows import Row
from alignment.domain.scale import Scale
from alignment.optimizers.score_cuts import ScoreCuts, bands_of, score_in
from alignment.stats.estimate import Rate, rate


@dataclass(frozen=True)
class CutErrors:
    """The teach side's scores, and the `place` among the judge's cuts of the one between fail and pass.

    `failed` and `passed` hold the score and group of each trace that the experts failed and passed.
    """

    cuts: ScoreCuts
    place: int
    passes_high: bool
    failed: tuple[tuple[float, str], ...]
    passed: tuple[tuple[float, str], ...]

    @property
    def allowed(self) -> range:
        """Where the cut can go without crossing another."""
        bounds = (0, *self.cuts, 101)
        return range(bounds[self.place] + 1, bounds[self.place + 2])

    def moved(self, cut: int) -> ScoreCuts:
        return (*self.cuts[: self.place], cut, *self.cuts[self.place + 1 :])

    def counts(self, cut: int) -> tuple[int, int]:
        """Return the numbers of false passes and false fails."""
        passes, fails = self._wrong(cut)
        return sum(passes), sum(fails)

    def rates(self, cut: int) -> tuple[Rate, Rate]:
        """Return the rates of false passes and false fails."""
        passes, fails = self._wrong(cut)
        return rate(passes, [g for _, g in self.failed]), rate(fails, [g for _, g in self.passed])

    def _wrong(self, cut: int) -> tuple[list[bool], list[bool]]:
        return (
            [(score >= cut) == self.passes_high for score, _ in self.failed],
            [(score >= cut) != self.passes_high for score, _ in self.passed],
        )


def cut_errors(scale: Scale, cuts: ScoreCuts, rows: Sequence[Row]) -> CutErrors | None:
    """Read the scores in the rows' later verdicts. None without scores on both passes and failures."""
    bands = bands_of(scale)
    fails = [scale.is_negative(band[0]) for band in bands]
    places = [place for place, (low, high) in enumerate(pairwise(fails)) if low != high]
    if len(places) != 1 or len(cuts) != len(bands) - 1:
        return None
    sides: tuple[list[tuple[float, str]], ...] = ([], [])
    for row in rows:
        if row.aligned and row.value is not None and (score := score_in(row.aligned.rationale)) is not None:
            sides[not scale.is_negative(row.value)].append((score, row.group))
    return CutErrors(cuts, places[0], fails[0], tuple(sides[0]), tuple(sides[1])) if all(sides) else None


def even_cuts(scale: Scale) -> ScoreCuts:
    """Return cuts that give each answer the same stretch of the score. None where a score cannot decide."""
    count = len(bands_of(scale))
    return tuple(round(100 * place / count) for place in range(1, count))

"""Do the 95% intervals hold, and does an equal judge win by luck? Run as `python -m benchmarks.coverage`.

Each setting is a large population of traces whose true figures are known. Samples of whole groups are drawn
from it and given to the product's own functions. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from alignment.domain.scale import Scale
from alignment.stats.agreement import measure
from alignment.stats.comparison import Finding, finding_of, kappa_gain
from alignment.stats.estimate import Codes, Estimate, Floats
from alignment.stats.kappa import Kappa
from alignment.stats.pass_rate import pass_rate
from alignment.stats.raters import reliability

SIZES = (20, 50, 150, 500)
LOOKS = range(20, 501, 20)
POWER = {0.2: (50, 90, 200), 0.5: (200, 500)}  # The original judge's kappa, and the numbers of labels.
FIGURES = (
    "accuracy",
    "kappa",
    "gain",
    "false pass",
    "false fail",
    "recall",
    "precision",
    "error",
    "rank corr",
    "alpha",
    "pass rate",
)
POPULATION = 60_000
LEAST_COVERAGE = 0.92
MOST_FALSE_WINS = 0.05

# Each scale, with the share of traces that the experts give each of its values.
SCALES = {
    "pass/fail 50:50": (Scale.pass_fail(0, 1), (0.5, 0.5)),
    "pass/fail 90:10": (Scale.pass_fail(0, 1), (0.9, 0.1)),
    "4 categories": (Scale.categories(range(4), negatives=(2, 3)), (0.65, 0.2, 0.1, 0.05)),
    "5 grades": (Scale.grades(range(5)), (0.05, 0.1, 0.15, 0.3, 0.4)),
    "skewed number": (Scale.number(), ()),
}


class Population:
    """Experts and judges all read one hidden quality of each trace, the judges with noise and a bias.

    Groups have 1 to 8 traces, which share half the variance of both their quality and a judge's noise.
    """

    def __init__(self, scale: Scale, shares: tuple[float, ...], grouped: bool, seed: list[int]) -> None:
        self.scale, self.shares = scale, shares
        self.random = np.random.default_rng(seed)
        self.sizes = self.random.integers(1, 9, POPULATION // 4) if grouped else np.ones(POPULATION, int)
        self.starts = self.sizes.cumsum() - self.sizes
        self.quality = self.noise()
        self.truth = self._answers(self.quality)

    def judge(self, kappa: float, bias: float = 0.0, noise: Floats | None = None, alike: float = 1) -> Floats:
        """The verdicts of a judge with this true kappa. Its noise has correlation `alike` with `noise`."""
        own = self.noise()
        noise = own if noise is None else alike * noise + np.sqrt(1 - alike**2) * own

        def verdicts(skill: float) -> Floats:
            return self._answers(skill * self.quality + np.sqrt(1 - skill**2) * noise + bias)

        return verdicts(brentq(lambda skill: self._kappa(verdicts(skill)) - kappa, -0.5, 1, xtol=1e-5))

    def draw(self, n: int) -> tuple[Codes, list[str]]:
        """The rows of n traces, a group at a time, and their groups."""
        chosen = self.random.integers(len(self.sizes), size=n)
        sizes = self.sizes[chosen]
        group = np.repeat(np.arange(n), sizes)[:n]
        rows = (self.starts[chosen] - sizes.cumsum() + sizes)[group] + np.arange(n)
        return rows, list(map(str, group.tolist()))

    def _kappa(self, verdicts: Floats) -> float:
        kappa = Kappa.over(self.scale, self.truth[:1000])
        return float(kappa.value(kappa.terms(self.truth, verdicts).sum(axis=0)))

    def noise(self) -> Floats:
        shared = np.repeat(self.random.normal(size=len(self.sizes)), self.sizes)
        return np.asarray((shared + self.random.normal(size=len(shared))) / np.sqrt(2))

    def _answers(self, quality: Floats) -> Floats:
        if not self.shares:
            return np.exp(quality / 2)
        return np.searchsorted(ndtri(np.cumsum(self.shares)[:-1]), quality).astype(float)


@dataclass(frozen=True)
class Judges:
    """A weak judge, a good one, and two more raters who each label about half of the traces."""

    weak: Floats
    good: Floats
    raters: list[dict[str, float]]


def judges_of(population: Population) -> Judges:
    answers = np.column_stack((population.truth, population.judge(0.7), population.judge(0.6)))
    answers[:, 1:][population.random.random((len(answers), 2)) < 0.4] = np.nan
    raters = [{name: v for name, v in zip("abc", row, strict=True) if v == v} for row in answers.tolist()]
    return Judges(population.judge(0.35, bias=-0.3), population.judge(0.8), raters)


def figures(
    population: Population, judges: Judges, rows: Codes, groups: list[str], good: bool
) -> dict[str, Estimate | None]:
    scale = population.scale
    truth, weak, strong = (column[rows].tolist() for column in (population.truth, judges.weak, judges.good))
    agreement = measure(scale, truth, strong if good else weak, groups)
    return {
        "accuracy": agreement.accuracy if scale.values else None,
        "kappa": agreement.kappa,
        "gain": kappa_gain(scale, truth, weak, strong, groups),
        "false pass": agreement.false_pass.estimate,
        "false fail": agreement.false_fail.estimate,
        "recall": agreement.recall[-1].estimate if scale.values else None,
        "precision": agreement.precision[-1].estimate if scale.values else None,
        "error": agreement.mean_error,
        "rank corr": agreement.rank_correlation,
        "alpha": reliability(scale, [judges.raters[row] for row in rows.tolist()], groups).alpha,
    }


def corrected(population: Population, verdicts: Floats, n: int) -> Estimate | None:
    """The pass rate from n labelled traces, among three times as many judged ones."""
    rows, groups = population.draw(3 * n)
    truth = population.truth[rows[:n]].tolist() + [None] * (2 * n)
    result = pass_rate(population.scale, truth, verdicts[rows].tolist(), groups)
    return result.corrected if result else None


def coverage(population: Population, runs: int) -> list[float]:
    """How often each figure's interval, where defined, holds the truth at its worst n."""
    judges, scale = judges_of(population), population.scale
    everyone = np.arange(len(population.truth))
    true = [figures(population, judges, everyone, list(map(str, everyone)), good) for good in (False, True)]
    passing = 1 - np.isin(population.truth, scale.negatives).mean()
    held = defaultdict(list)
    for n in SIZES:
        for run in range(runs):
            good = run % 2
            for name, found in figures(population, judges, *population.draw(n), bool(good)).items():
                if found and (target := true[good][name]):
                    held[name, n].append(found.low <= target.value <= found.high)
            if scale.negatives and (found := corrected(population, judges.good if good else judges.weak, n)):
                held["pass rate", n].append(found.low <= passing <= found.high)
    return [
        min((float(np.mean(held[name, n])) for n in SIZES if held[name, n]), default=np.nan)
        for name in FIGURES
    ]


def findings(
    population: Population, original: Floats, aligned: Floats, looks: Sequence[int]
) -> list[Finding]:
    """The finding at each look, as one team's labels arrive."""
    rows, groups = population.draw(looks[-1])
    truth, before, after = (column[rows].tolist() for column in (population.truth, original, aligned))
    return [
        finding_of(kappa_gain(population.scale, truth[:n], before[:n], after[:n], groups[:n])) for n in looks
    ]


def false_wins(population: Population, runs: int) -> list[float]:
    """How often each of two judges with one kappa and opposite biases wins at any look."""
    pair = population.judge(0.5, bias=-0.3), population.judge(0.5, bias=0.3)
    seen = [findings(population, *pair, LOOKS) for _ in range(runs)]
    return [sum(win in run for run in seen) / runs for win in (Finding.BETTER, Finding.WORSE)]


def power(population: Population, runs: int) -> list[float]:
    """How often a judge of kappa 0.65 is called better at a single look."""
    aligned, shares = population.judge(0.65), []
    for kappa, sizes in POWER.items():
        original = population.judge(kappa)
        seen = np.array([findings(population, original, aligned, sizes) for _ in range(runs)])
        shares += (seen == Finding.BETTER).mean(axis=0).tolist()
    return shares


def table(title: str, heads: Sequence[str], seed: int, row: Callable[[Population], list[float]]) -> Floats:
    print(f"\n{title}\n\n| Setting | {' | '.join(heads)} |\n|{'---|' * (len(heads) + 1)}")
    rows = []
    for (place, name), grouped in product(enumerate(SCALES), (False, True)):
        rows.append(row(Population(*SCALES[name], grouped, [seed, place, grouped])))
        cells = " | ".join("" if np.isnan(share) else f"{share:.1%}" for share in rows[-1])
        print(f"| {name}{', grouped' * grouped} | {cells} |", flush=True)
    return np.array(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs, seed = options.runs, options.seed
    held = table(f"Lowest coverage over n = {SIZES}", FIGURES, seed, lambda p: coverage(p, runs))
    lucky = table(
        "Equal judge called better at any look", ("+ bias", "- bias"), seed, lambda p: false_wins(p, runs)
    )
    heads = [f"from {kappa}, n={n}" for kappa, sizes in POWER.items() for n in sizes]
    table("Kappa 0.65 called better", heads, seed, lambda p: power(p, runs // 2))
    print(f"\nLowest coverage {np.nanmin(held):.1%}, most false wins {lucky.max():.1%}")
    return int(np.nanmin(held) < LEAST_COVERAGE or lucky.max() > MOST_FALSE_WINS)


if __name__ == "__main__":
    sys.exit(main())

"""How many labels does settling save, and do its findings hold? Run as `python -m benchmarks.settling`.

Each run starts from 100 random held-out labels and follows the product's steps: score a pool, draw a list,
take a look, and stop when the finding is settled. One listed trace in twenty is skipped. The alternative is
random labeling with a 99% interval, where every held-out label costs a teach label too.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import numpy as np

from alignment.domain.scale import Kind, Scale
from alignment.stats.agreement import Agreement, measure
from alignment.stats.alpha_spending import Z_UNCOUNTED, Looks
from alignment.stats.alt_test import alt_test, rater_leads
from alignment.stats.comparison import Finding, Gain, compare, finding_of, gain_of
from alignment.stats.estimate import Codes, Floats
from alignment.stats.false_passes import ToleranceStatus, standing
from alignment.stats.kappa import Kappa, gain_spread
from alignment.stats.pool import Cuts, Pool, weighted_sample
from alignment.stats.raters import reliability
from alignment.stats.rows import ranks, sorted_sample
from alignment.stats.sample import Sample
from alignment.stats.settling import LARGEST_POOL, Allocation, Goal, is_too_small
from benchmarks.coverage import SCALES, Population, judges_of
from benchmarks.tasks import load_task

START = 100
TRAFFIC = 10_000  # Held-out traces.
SKIPPED = 0.05
POWER = 0.8
MOST_LABELS = 3000
GAINS = (0.08, 0.3)  # Smaller ones are not worth settling, and larger ones show on the first labels.
RECORDED = ("nq301_correctness", "summeval_coherence", "mtbench_pairwise")
GOALS = {Kind.PASS_FAIL: 1 / 4, Kind.GRADES: 1 / 3}
LEAST_COVERAGE = 0.92
MOST_FALSE_WINS = 0.05


@dataclass(frozen=True, eq=False)
class Traffic:
    """The traces that an app might make, in groups of `sizes`, with the experts' answers as ranks."""

    scale: Scale
    truth: Floats
    sizes: Codes

    def kappa(self, verdicts: Floats) -> float:
        kappa = Kappa.over(self.scale, self.truth, verdicts)
        return float(kappa.value(kappa.terms(self.truth, verdicts).sum(axis=0)))


class Team:
    """One experiment's held-out traces in their random order, and the labels that its experts have given."""

    def __init__(self, traffic: Traffic, random: np.random.Generator, traces: int = TRAFFIC) -> None:
        self.scale, self.random = traffic.scale, random
        chosen = random.integers(len(traffic.sizes), size=traces)
        sizes = traffic.sizes[chosen]
        groups = np.repeat(np.arange(traces), sizes)[:traces]
        rows = (traffic.sizes.cumsum()[chosen] - sizes.cumsum())[groups] + np.arange(traces)
        order = random.permutation(traces)
        self.rows, self.groups = rows[order], groups[order]
        self.places, self.truth = np.sort(random.random(traces)), traffic.truth[self.rows]
        self.labelled, self.asked = np.arange(traces) < START, np.arange(traces) < START
        self.pools: list[Pool] = []

    def at_random(self, before: Floats, after: Floats, n: int) -> bool:
        columns = (column[:n] for column in (self.truth, before[self.rows], after[self.rows]))
        sample, (truth, first, second) = sorted_sample(Sample(self.groups[:n]), *columns)
        spread = gain_spread(self.scale, truth, first, second, sample)
        return bool(spread and spread.value > spread.reach(Z_UNCOUNTED))

    def settle(
        self, before: Floats, after: Floats, most: int, candidate: int = 1, goal: Goal = Goal.BETTER
    ) -> Iterator[tuple[int, Gain]]:
        """The further labels and the gain at each look, for as long as the caller wants more."""
        verdicts, spent, looks = np.array((before[self.rows], after[self.rows])), 0, Looks((), candidate)
        earlier, cuts = list(self.pools), Cuts.of(self.scale, *verdicts[:, self.labelled])
        strata, drawn = cuts.strata(self.scale, *verdicts), np.zeros(len(self.rows), dtype=bool)
        size = max((len(pool.places) for pool in earlier), default=START)
        while True:
            at = np.flatnonzero(self.labelled)
            own = strata[at] if drawn.any() else None
            self.sample = weighted_sample(self.pools, self.places[at], self.groups[at], own)
            self.columns = np.vstack((self.truth[at], verdicts[:, at]))
            gain = gain_of(self.scale, *sorted_sample(self.sample, *self.columns), looks=looks)
            looks = Looks((*looks.taken, gain.look), candidate) if gain.look else looks
            yield spent, gain
            if spent >= most:
                return
            for _ in range(2):  # What the pool shows can call for a larger one.
                known = (self.scale, goal, cuts, self.columns, self.sample.weights, verdicts[:, :size])
                allocation = Allocation.of(*known)
                size = max(size, allocation.pool_size)
            pool = Pool(self.places[:size], self.groups[:size], strata[:size], drawn[:size])
            listed = allocation.draw(
                pool, ~self.asked[:size], gain.more_labels if goal is Goal.BETTER else None
            )
            if not len(listed):
                return
            drawn[listed] = self.asked[listed] = True
            self.labelled[listed] = self.random.random(len(listed)) >= SKIPPED
            self.pools, spent = [*earlier, pool], spent + len(listed)
            drawn = drawn.copy()

    def decide(self, before: Floats, after: Floats, most: int, candidate: int = 1) -> tuple[int, Gain]:
        for spent, gain in self.settle(before, after, most, candidate):  # noqa: B007
            if finding_of(gain.kappa_gain) is not Finding.INCONCLUSIVE or is_too_small(gain.kappa_gain):
                break
        return spent, gain

    def agreement(self) -> Agreement:
        """The later judge's figures at the last look."""
        truth, _, verdicts = (_values(self.scale, column) for column in self.columns)
        return measure(self.scale, truth, verdicts, self.sample)


@dataclass(frozen=True, eq=False)
class Pair:
    name: str
    traffic: Traffic
    before: Floats
    after: Floats

    @property
    def gain(self) -> float:
        return self.traffic.kappa(self.after) - self.traffic.kappa(self.before)


def _values(scale: Scale, places: Floats) -> list:
    return [scale.values[int(place)] for place in places] if scale.values else places.tolist()


def populations(seed: int) -> Iterator[tuple[str, Population, Traffic]]:
    for (place, name), grouped in product(enumerate(SCALES), (False, True)):
        population = Population(*SCALES[name], grouped, [seed, place, grouped])
        yield (
            name + ", grouped" * grouped,
            population,
            Traffic(population.scale, population.truth, population.sizes),
        )


def simulated_pairs(seed: int) -> Iterator[Pair]:
    """Two versions of one judge share most of their errors; two models share none."""
    for name, population, traffic in populations(seed):
        noise = population.noise()
        original = population.judge(0.5, -0.3, noise)
        yield Pair(f"{name}: a new version", traffic, original, population.judge(0.62, 0, noise, alike=0.8))
        yield Pair(f"{name}: another model", traffic, original, population.judge(0.65))


def recorded_pairs(tasks: Path) -> Iterator[Pair]:
    """Published verdicts on the public tasks. Grades are also read as pass or fail."""
    loaded = [load_task(tasks, name) for name in RECORDED]
    for task in loaded + [each.as_pass_fail("") for each in loaded if each.scale.kind is Kind.GRADES]:
        for names in combinations(task.rows[0].recorded, 2):
            rows = [r for r in task.rows if None not in (r.value, *(r.recorded.get(name) for name in names))]
            rows.sort(key=lambda row: row.group)
            sizes = np.unique([row.group for row in rows], return_counts=True)[1]
            traffic = Traffic(task.scale, ranks(task.scale, [row.value for row in rows]), sizes)
            judges = {name: ranks(task.scale, [row.recorded[name] for row in rows]) for name in names}
            old, new = sorted(judges, key=lambda name: traffic.kappa(judges[name]))
            pair = Pair(f"{task.name}: {old}, {new}", traffic, judges[old], judges[new])
            if GAINS[0] <= round(pair.gain, 2) <= GAINS[1]:
                yield pair


def labels_at_random(pair: Pair, teams: Sequence[Team]) -> tuple[int, int]:
    """The further labels that show the gain four times in five: at one look, and at any of up to 25."""
    looks = np.unique(np.geomspace(START, TRAFFIC, 50).round().astype(int))
    wins = np.zeros((0, len(teams)), dtype=bool)
    for n in looks:
        wins = np.vstack((wins, [team.at_random(pair.before, pair.after, n) for team in teams]))
        if wins[-1].mean() >= POWER:
            break
    by_then = np.logical_or.accumulate(wins[-25:]).mean(axis=1)
    return 2 * (n - START), 2 * (looks[len(wins) - 1 - np.count_nonzero(by_then[:-1] >= POWER)] - START)


def savings(pairs: Sequence[Pair], runs: int, random: np.random.Generator) -> bool:
    print("\n| Pair | Gain | Differ on | At random | With looks | Settling | Ratio | Within the forecast |")
    print("|---" * 8 + "|")
    ratios = defaultdict(list)
    for pair in pairs:
        teams = [Team(pair.traffic, random) for _ in range(runs)]
        (usual, watched), needed, within = labels_at_random(pair, teams), [], []
        for team in teams:
            forecast = next(team.settle(pair.before, pair.after, 0))[1].more_labels
            spent, gain = team.decide(pair.before, pair.after, min(usual, MOST_LABELS))
            needed.append(spent if finding_of(gain.kappa_gain) is Finding.BETTER else np.inf)
            within += [needed[-1] <= forecast] if forecast else []
        labels = np.quantile(needed, POWER, method="inverted_cdf")
        if usual >= 40:  # Else the first labels decide either way.
            ratios[pair.traffic.scale.kind].append(
                (labels / usual, labels / max(watched, 1), np.mean(within))
            )
        figures = (
            f"{pair.gain:.2f} | {np.mean(pair.before != pair.after):.0%} | {usual} | {watched} | {labels:.0f}"
        )
        print(
            f"| {pair.name} | {figures} | {labels / max(usual, 1):.2f} | {np.mean(within):.0%} |", flush=True
        )
    medians = {kind: np.median(found, axis=0) for kind, found in ratios.items()}
    for kind, (ratio, with_looks, within) in medians.items():
        figures = f"ratio {ratio:.2f}, {with_looks:.2f} with looks, {within:.0%} within the forecast"
        print(f"{kind}, medians over {len(ratios[kind])} pairs: {figures}")
    return all(medians[kind][0] <= goal for kind, goal in GOALS.items())


def coverage(seed: int, runs: int, random: np.random.Generator) -> bool:
    """Where the procedure stops, for a second candidate that inherits the labels drawn for the first."""
    names = ("gain", "kappa", "accuracy", "false pass", "false fail", "precision", "error")
    print(f"\n| Coverage | {' | '.join(names)} |\n" + "|---" * (len(names) + 1) + "|")
    lowest = 1.0
    for name, population, traffic in populations(seed):
        noise, everyone = population.noise(), list(map(str, range(len(traffic.truth))))
        original = population.judge(0.5, -0.3, noise)
        judges = population.judge(0.65, 0, noise, alike=0.8), population.judge(0.6, 0.2)
        true = [measure(traffic.scale, traffic.truth.tolist(), each.tolist(), everyone) for each in judges]
        gains = [Pair("", traffic, original, each).gain for each in judges]
        held = defaultdict(list)
        for _ in range(runs):
            team = Team(traffic, random, LARGEST_POOL)
            for place, judge in enumerate(judges):
                gain = team.decide(original, judge, 120, place + 1)[1].kappa_gain
                found = zip(names[1:], _figures(team.agreement()), _figures(true[place]), strict=True)
                targets = [(key, seen, real.value) for key, seen, real in found if real]
                for key, seen, real in [("gain", gain, gains[place]), *targets]:
                    held[key, place] += [seen.low <= real <= seen.high] if seen else []
        row = [
            min((np.mean(held[key, place]) for place in (0, 1) if held[key, place]), default=1)
            for key in names
        ]
        lowest = min(lowest, *row)
        cells = (f"{share:.1%}" * bool(held[key, 0]) for key, share in zip(names, row, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"Lowest coverage {lowest:.1%}")
    return lowest >= LEAST_COVERAGE


def _figures(found: Agreement) -> list:
    accuracy, precision = (found.accuracy, found.precision[-1].estimate) if found.precision else (None, None)
    return [
        found.kappa,
        accuracy,
        found.false_pass.estimate,
        found.false_fail.estimate,
        precision,
        found.mean_error,
    ]


def subset_coverage(seed: int, runs: int, random: np.random.Generator) -> bool:
    """Figures that rest on some of the weighted labels: slices, and the traces with a second rater."""
    names = ("slice kappa", "slice accuracy", "slice gain", "alpha", "advantage", "no false win")
    print(f"\n| Coverage | {' | '.join(names)} |\n" + "|---" * (len(names) + 1) + "|")
    lowest = 1.0
    for name, population, traffic in populations(seed):
        scale, noise, raters = traffic.scale, population.noise(), judges_of(population).raters
        original = population.judge(0.5, -0.3, noise)
        judge = population.judge(0.65, 0, noise, alike=0.8)
        # About a third of the traffic, in which the judges err in one way.
        in_slice = noise + population.noise() > 0.6
        part = Traffic(scale, traffic.truth[in_slice], traffic.sizes)
        everyone = Sample(np.arange(len(judge)))
        true = {
            "slice kappa": part.kappa(judge[in_slice]),
            "slice accuracy": np.mean(part.truth == judge[in_slice]),
            "slice gain": Pair("", part, original[in_slice], judge[in_slice]).gain,
            "alpha": reliability(scale, raters, everyone).alpha.value,
        }
        lead = np.array(rater_leads(scale, raters, judge.tolist())["a"])[:, 0]
        true["advantage"], held = np.mean(lead <= 0), defaultdict(list)
        for _ in range(runs):
            team = Team(traffic, random, LARGEST_POOL)
            team.decide(original, judge, 120)
            rows = team.rows[team.labelled]
            ratings, own = [raters[row] for row in rows], np.flatnonzero(in_slice[rows])
            columns = [column[own].tolist() for column in team.columns]
            sliced = compare(scale, *columns, team.sample.subset(own))
            # With just the head start that makes up for the rater's true lead, a win is a false one.
            test = alt_test(scale, ratings, judge[rows].tolist(), team.sample, max(lead.mean(), 0))
            seen = {
                "slice kappa": sliced.aligned.kappa,
                "slice accuracy": sliced.aligned.accuracy if scale.values else None,
                "slice gain": sliced.kappa_gain,
                "alpha": reliability(scale, ratings, team.sample).alpha,
                "advantage": test.contests[0].advantage.estimate,
            }
            for key, estimate in seen.items():
                held[key] += [estimate.low <= true[key] <= estimate.high] if estimate else []
            held["no false win"] += [not test.contests[0].won] * bool(lead.mean() >= 0)
        shares = {key: np.mean(held[key]) for key in names if held[key]}
        lowest = min(lowest, *shares.values())
        cells = (f"{shares[key]:.1%}" if key in shares else "" for key in names)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"Lowest coverage {lowest:.1%}")
    return lowest >= LEAST_COVERAGE


def false_wins(seed: int, runs: int, random: np.random.Generator) -> bool:
    """Five candidates with the original's kappa and other biases, each given up to 200 further labels."""
    print("\n| Equal judge called better | First candidate | Any of five |\n|---|---|---|")
    most = 0.0
    for name, population, traffic in populations(seed):
        original = population.judge(0.5, -0.3)
        candidates = [population.judge(0.5, bias) for bias in (0.3, 0, -0.3, 0.15, -0.15)]
        wins = []
        for run in range(runs):
            team, in_turn = Team(traffic, random, LARGEST_POOL), candidates[run % 5 :] + candidates[: run % 5]
            gains = (team.decide(original, each, 200, place)[1] for place, each in enumerate(in_turn, 1))
            wins.append([finding_of(gain.kappa_gain) is Finding.BETTER for gain in gains])
        most = max(most, np.any(wins, axis=1).mean())
        print(f"| {name} | {np.mean(wins, axis=0)[0]:.1%} | {np.any(wins, axis=1).mean():.1%} |", flush=True)
    return most <= MOST_FALSE_WINS


def false_passes(runs: int, random: np.random.Generator, limit: float = 0.1) -> bool:
    """Labels to show that a judge which passes 2% of the failures meets the limit, either way of drawing."""
    print("\n| Failures | Judge fails | At random, both sides | At random, held-out only | By verdict |")
    print("|---" * 5 + "|")
    scale, size = Scale.pass_fail(0, 1), 60_000
    for failures, false_fails in product((0.05, 0.2, 0.5), (0.05, 0.3)):
        truth = (random.random(size) < failures).astype(float)
        verdicts = (random.random(size) < np.where(truth, 0.98, false_fails)).astype(float)
        traffic, usual, drawn = Traffic(scale, truth, np.ones(size, int)), [], []
        for _ in range(runs):
            team = Team(traffic, random)
            met = (
                n - START
                for n in range(START, MOST_LABELS, 40)
                for failed in [team.truth[:n] > 0]
                if standing(Sample(np.arange(n)).rate(verdicts[team.rows[:n]] == 0, failed), limit)
                is ToleranceStatus.MET
            )
            usual.append(next(met, np.inf))
            looks = team.settle(verdicts, verdicts, MOST_LABELS, goal=Goal.GOOD_ENOUGH)
            met = (
                spent
                for spent, _ in looks
                if standing(team.agreement().false_pass, limit) is ToleranceStatus.MET
            )
            drawn.append(next(met, np.inf))
        at_random, by_verdict = np.median(usual), np.median(drawn)
        figures = f"{verdicts.mean():.0%} | {2 * at_random:.0f} | {at_random:.0f} | {by_verdict:.0f}"
        print(f"| {failures:.0%} | {figures} |", flush=True)
    return True


def at_the_limit(runs: int, random: np.random.Generator, limit: float = 0.1) -> bool:
    """A judge that passes exactly the limit's share of failures, settled on up to 600 further labels."""
    print("\n| Failures | Said to meet it at any look | Were the 95% interval to decide |\n|---|---|---|")
    most, size = 0.0, 60_000
    for failures in (0.2, 0.5):
        place = np.arange(size) / size
        truth = (place < failures).astype(float)
        verdicts = ((place >= limit * failures) & (place < failures + 0.1 * (1 - failures))).astype(float)
        traffic, met = Traffic(Scale.pass_fail(0, 1), truth, np.ones(size, int)), []
        for _ in range(runs):
            team = Team(traffic, random, LARGEST_POOL)
            looks = team.settle(verdicts, verdicts, 600, goal=Goal.GOOD_ENOUGH)
            rates = [team.agreement().false_pass for _ in looks]
            is_met = any(standing(each, limit) is ToleranceStatus.MET for each in rates)
            met.append((is_met, any(each.estimate.high <= limit for each in rates)))
        share, plain = np.mean(met, axis=0)
        most = max(most, share)
        print(f"| {failures:.0%} | {share:.1%} | {plain:.1%} |", flush=True)
    return most <= MOST_FALSE_WINS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=Path, metavar="DIR", help="holds a folder for each public task")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parts = ("savings", "coverage", "false-wins", "false-passes", "subsets", "limit")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    runs, seed, met = options.runs, options.seed, []
    for part in [options.only] if options.only else parts:
        random = np.random.default_rng([seed, parts.index(part)])
        if part == "savings":
            pairs = [*(recorded_pairs(options.tasks) if options.tasks else ()), *simulated_pairs(seed)]
            met.append(savings(pairs, runs // 4, random))
        elif part == "false-passes":
            met.append(false_passes(runs // 5, random))
        elif part == "limit":
            met.append(at_the_limit(runs, random))
        else:
            simulate = {"coverage": coverage, "false-wins": false_wins, "subsets": subset_coverage}[part]
            met.append(simulate(seed, runs, random))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())

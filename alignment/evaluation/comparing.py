"""Two runs, paired by their inputs: what improved, what regressed, and whether the change is real."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from statistics import NormalDist

from alignment.domain.digest import digest
from alignment.domain.results import Column, Evaluation, ResultRow, ScorerKind
from alignment.errors import SamepageError
from alignment.evaluation.results import load_evaluation
from alignment.evaluation.summary import Figure, figure_of
from alignment.judging.noise import measured_noise
from alignment.stats.comparison import Finding, finding_of
from alignment.stats.estimate import Estimate
from alignment.stats.mean_change import flip_floor, mean_change
from alignment.stats.wording import counted, number
from alignment.store.connection import Store

NOT_RANKED = "not_ranked"

Pair = tuple[ResultRow, ResultRow]


@dataclass(frozen=True)
class Change:
    """One scorer, on the pairs that it scored in both runs. `difference` is the second less the first.

    `floor` is the judge's noise on that many records, or None where it was not measured. `stands_out` says
    that the change is clear even after allowing for the number of scorers, by Bonferroni's rule.
    """

    before: Figure
    after: Figure
    improved: tuple[Pair, ...]
    regressed: tuple[Pair, ...]
    difference: Estimate | None
    floor: float | None
    why_not_ranked: str | None
    stands_out: bool

    @property
    def column(self) -> Column:
        return self.after.column

    @property
    def finding(self) -> str:
        if self.why_not_ranked:
            return NOT_RANKED
        found = finding_of(self.difference)
        if self.column.lower_is_better and found is not Finding.INCONCLUSIVE:
            return Finding.BETTER if found is Finding.WORSE else Finding.WORSE
        return found

    @property
    def difference_text(self) -> str:
        if not (found := self.difference) or not self.column.is_pass_fail:
            return number(found, "+")
        return f"{100 * found.value:+.0f} points ({100 * found.low:+.0f} to {100 * found.high:+.0f})"

    @property
    def noise_text(self) -> str:
        if self.floor is None:
            return "not measured" if self.column.kind is ScorerKind.JUDGE else ""
        return f"{100 * self.floor:.1f} points" if self.column.is_pass_fail else f"{self.floor:.2f}"


@dataclass(frozen=True)
class RunComparison:
    """Two runs, their paired rows, and the change on each scorer that they share."""

    before: Evaluation
    after: Evaluation
    pairs: tuple[Pair, ...]
    changes: dict[str, Change]
    why_not_ranked: str | None

    def __repr__(self) -> str:
        return f"RunComparison({self.headline})"

    @property
    def broken(self) -> list[Pair]:
        """The pairs that the app answered in the first run, and gave an error on in the second."""
        return [(old, new) for old, new in self.pairs if new.error and not old.error]

    @property
    def regressed(self) -> int:
        """The number of records that got worse on any scorer, or that the app no longer answers."""
        return len(
            {new.trace_id for each in self.changes.values() for _, new in (*each.regressed, *self.broken)}
        )

    @property
    def headline(self) -> str:
        if self.why_not_ranked:
            return f"These runs are not ranked. {self.why_not_ranked}"

        def names(*findings: str, stands_out: bool) -> str:
            changes = self.changes.items()
            return ", ".join(
                k for k, each in changes if each.finding in findings and each.stands_out == stands_out
            )

        ranked = (Finding.BETTER, Finding.WORSE)
        clear = " and ".join(f"{each} on {on}" for each in ranked if (on := names(each, stands_out=True)))
        doubtful, unranked = names(*ranked, stands_out=False), names(NOT_RANKED, stands_out=False)
        improved = len({new.trace_id for each in self.changes.values() for _, new in each.improved})
        sentences = [
            f"“{self.after.run.name}” is {clear or 'not clearly better or worse'}.",
            f"Among {len(self.changes)} scorers, the change on {doubtful} could be chance." * bool(doubtful),
            f"Of {counted(len(self.pairs), 'record')}, {self.regressed:,} regressed "
            f"and {improved:,} improved{' on at least one scorer' * (len(self.changes) > 1)}.",
            f"The app now fails on {len(self.broken):,}, which the rates leave out." * bool(self.broken),
            f"Not ranked: {unranked}." * bool(unranked),
        ]
        return " ".join(filter(None, sentences))


def compare_runs(
    store: Store, run_a: str, run_b: str, *, lower_is_better: Collection[str] = ()
) -> RunComparison:
    """Return how `run_b` differs from `run_a`. Higher is better, but for the scorers in `lower_is_better`."""
    before, after = load_evaluation(store, run_a), load_evaluation(store, run_b)
    shared = [(old, new) for new in after.columns if (old := before.column(new.name))]
    if unknown := set(lower_is_better) - {new.name for _, new in shared}:
        raise SamepageError(f"The two runs do not share a scorer called '{min(unknown)}'.")
    pairs, problem = paired_rows(before, after)
    pairs = _like_with_like(pairs, lambda row: bool(row.error))
    changes, z = {}, NormalDist().inv_cdf(1 - 0.025 / max(len(shared), 1))
    for old, new in shared:
        new = replace(new, lower_is_better=new.lower_is_better or new.name in lower_is_better)
        changes[new.name] = _change(store, before, after, pairs, (old, new), problem, z)
    reasons = [each.why_not_ranked for each in changes.values()]
    if not problem and all(reasons):
        problem = reasons[0] if reasons else "They have no scorer in common."
    return RunComparison(before, after, tuple(pairs), changes, problem)


def paired_rows(before: Evaluation, after: Evaluation) -> tuple[list[Pair], str | None]:
    """Return the rows with the same inputs, and why the runs cannot be ranked, if their data differs.

    An input that is the same on every record of a run is a setting of the app, such as its model.
    """
    runs = (before.rows, after.rows)
    names = {name for rows in runs for row in rows for name in row.inputs}
    varying = {name for name in names for rows in runs if len({row.inputs.get(name) for row in rows}) > 1}
    sides: list[defaultdict[str, list[ResultRow]]] = [defaultdict(list), defaultdict(list)]
    for side, rows in zip(sides, runs, strict=True):
        for row in sorted(rows, key=lambda row: (row.expected, row.trace_id)):
            side[digest({name: row.inputs.get(name) for name in varying or names})].append(row)
    old, new = sides
    pairs = [
        pair for key in sorted(old.keys() & new.keys()) for pair in zip(old[key], new[key], strict=False)
    ]
    # A new run on traces takes no expectations along, so there they cannot have been changed.
    is_rerun = any(each.run.is_ours and each.run.app and not each.run.dataset for each in (before, after))
    differences = {
        f"only in “{before.run.name}”": len(old.keys() - new.keys()),
        f"only in “{after.run.name}”": len(new.keys() - old.keys()),
        "with other expectations": 0 if is_rerun else sum(a.expected != b.expected for a, b in pairs),
    }
    found = ", ".join(f"{counted(count, 'record')} {how}" for how, count in differences.items() if count)
    problem = f"They ran on different versions of the data: {found}." if found else None
    return pairs, problem


def _like_with_like(pairs: list[Pair], value: Callable[[ResultRow], float | None]) -> list[Pair]:
    """Nothing tells the repeats of a record apart, so they pair by rank. Rows with no value are left out."""
    repeats: defaultdict[str, list[Pair]] = defaultdict(list)
    for old, new in pairs:
        repeats[digest(old.inputs, old.expected, new.expected)].append((old, new))
    matched: list[Pair] = []
    for same in repeats.values():
        sides = [[row for row in side if value(row) is not None] for side in zip(*same, strict=True)]
        count = min(map(len, sides))
        olds, news = (sorted(side[:count], key=lambda row: value(row) or 0) for side in sides)
        matched += zip(olds, news, strict=True)
    return matched


def _why_no_steps(name: str, pairs: list[Pair]) -> str:
    """Categories have no order until someone says which of them fail, so only their changes are counted."""
    scores = [[row.scores.get(name) for row in pair] for pair in pairs]
    if not (answers := [(a.text, b.text) for a, b in scores if a and b and not (a.error or b.error)]):
        return f"No record has an answer from '{name}' in both runs."
    return (
        f"The answers of '{name}' have no order; {sum(a != b for a, b in answers):,} of {len(answers):,} "
        "changed. To rank them, say which fail: on the Judges screen, or with a scorer's pass_if."
    )


def _change(
    store: Store,
    before: Evaluation,
    after: Evaluation,
    pairs: list[Pair],
    columns: tuple[Column, Column],
    problem: str | None,
    z: float,
) -> Change:
    old, new = columns
    name, sign = new.name, -1 if new.lower_is_better else 1
    steps = [
        (pair, second - first)
        for pair in _like_with_like(pairs, lambda row: row.number(name))
        if (first := pair[0].number(name)) is not None and (second := pair[1].number(name)) is not None
    ]
    if old.digest != new.digest or old.is_pass_fail != new.is_pass_fail:
        versions = f"version {old.version} and version {new.version}" if old.version and new.version else ""
        problem = problem or f"They were scored by {versions or 'different versions'} of '{name}'."
    if not steps:
        problem = problem or _why_no_steps(name, pairs)
    noise = measured_noise(store, name, new.digest) if new.kind is ScorerKind.JUDGE else None
    floor = flip_floor(noise.flips, len(steps)) if noise else None
    groups, differences = [pair[0].group for pair, _ in steps], [] if problem else [step for _, step in steps]
    return Change(
        figure_of(replace(before, rows=tuple(pair[0] for pair, _ in steps)), old),
        figure_of(replace(after, rows=tuple(pair[1] for pair, _ in steps)), new),
        tuple(pair for pair, step in steps if sign * step > 0),
        tuple(pair for pair, step in steps if sign * step < 0),
        mean_change(differences, groups, floor or 0),
        floor,
        problem,
        finding_of(mean_change(differences, groups, floor or 0, z)) is not Finding.INCONCLUSIVE,
    )

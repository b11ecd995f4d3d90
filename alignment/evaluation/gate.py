"""Choosing among candidates: hard thresholds first, then one objective among those that are left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from alignment.domain.results import Evaluation, Run, ScorerKind
from alignment.errors import SamepageError
from alignment.evaluation.comparing import compare_runs
from alignment.evaluation.results import load_evaluation
from alignment.evaluation.summary import figure_of, is_checked_by_experts, mean_cost, p95_seconds, validation
from alignment.evaluation.thresholds import check_limits, load_thresholds
from alignment.files.thresholds import DeclaredResources, Thresholds, read_thresholds
from alignment.stats.comparison import Finding
from alignment.store.connection import Store
from alignment.store.evaluations import evaluation_runs

# Objectives other than a scorer. The lowest wins.
OBJECTIVES = {
    "latency": "p95 latency (s)",
    "cost": "cost a record",
    "memory": "memory (GB)",
    "throughput": "weights read for each token (GB)",
}
_DIGITS = 12  # Enough to see any real miss, and to hide the error of adding up floats.


@dataclass(frozen=True)
class Hurdle:
    """One threshold, for one run. A figure that is missing does not meet it."""

    name: str
    value: float | None
    limit: float
    is_minimum: bool = False
    detail: str = ""

    @property
    def met(self) -> bool:
        if self.value is None:
            return False
        value = round(self.value, _DIGITS)
        return value >= self.limit if self.is_minimum else value <= self.limit

    @property
    def needed(self) -> str:
        return f"at {'least' if self.is_minimum else 'most'} {self.limit:.{_DIGITS}g}"

    @property
    def measured(self) -> str:
        """The value, with as many digits as it takes for a near miss not to look like the limit."""
        if self.value is None:
            return "missing"
        shown = (round(self.value, places) for places in range(3, _DIGITS + 1))
        return f"{next((each for each in shown if each not in (0, self.limit)), self.value):.{_DIGITS}g}"


@dataclass(frozen=True)
class Contender:
    evaluation: Evaluation
    hurdles: tuple[Hurdle, ...]
    objective: float | None
    lacks_objective: bool

    @property
    def name(self) -> str:
        return self.evaluation.run.name

    @property
    def why_it_fell(self) -> list[str]:
        missed = [f"{h.name}: {h.measured}, but must be {h.needed}" for h in self.hurdles if not h.met]
        return missed + ["the objective's figure is missing"] * self.lacks_objective


@dataclass(frozen=True)
class Decision:
    """What the gate decided.

    `contenders` has the survivors first, the best of them first where they could be ranked.
    `unchecked_judges` are those that a pass rests on, and that no expert's label has measured.
    """

    contenders: tuple[Contender, ...]
    winner: Contender | None
    objective: str | None
    headline: str
    unchecked_judges: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Decision({self.headline})"

    @property
    def passed(self) -> bool:
        return not self.contenders[0].why_it_fell


def gate(
    store: Store,
    thresholds: str | Path | Thresholds | None,
    runs: Sequence[str],
    *,
    baseline: str | None = None,
) -> Decision:
    """Hold the runs against the thresholds. The gate passes if one meets them all.

    Regressions count from `baseline`. With `thresholds` None, those stored with the runs' dataset apply.
    """
    found = {(each := load_evaluation(store, run)).run.run_id: each for run in runs}
    if not found:
        raise SamepageError("Name at least one run for the gate.")
    candidates = [each.run for each in found.values()]
    limits = _limits(store, thresholds, candidates)
    check_limits(store, limits, (column for each in found.values() for column in each.columns))
    if limits.max_regressed is not None and not baseline:
        raise SamepageError("max_regressed needs a baseline: the run to count regressions from.")
    baseline = baseline and _baseline(store, baseline, candidates).run_id
    objective = limits.objective
    column = next(filter(None, (each.column(objective or "") for each in found.values())), None)
    if objective and not column and objective not in OBJECTIVES:
        raise SamepageError(
            f"The objective '{objective}' is no scorer of these runs, nor {', '.join(OBJECTIVES)}."
        )
    # `latency` is also a check, but as an objective it means the time itself.
    by_scorer = column is not None and objective not in OBJECTIVES
    sign = -1 if column and by_scorer and not (column.lower_is_better or objective in limits.at_most) else 1
    contenders = sorted(
        (_contender(store, limits, each, baseline) for each in found.values()),
        key=lambda each: (bool(each.why_it_fell), sign * (each.objective or 0)),
    )
    left = [each for each in contenders if not each.why_it_fell]
    title = OBJECTIVES.get(objective or "", objective)
    if not left:
        return Decision(tuple(contenders), None, title, _failure(contenders))
    winner, headline = _chosen(store, left, len(contenders), objective, by_scorer)
    if unchecked := _unchecked_judges(store, limits, left):
        judges = "a judge that was" if len(unchecked) == 1 else "judges that were"
        headline += f" This rests on {judges} never checked against experts: {', '.join(unchecked)}."
    return Decision(tuple(contenders), winner, title, headline, unchecked)


def possible_baselines(runs: Sequence[Run], candidates: Sequence[Run]) -> list[Run]:
    """Return the other runs on the candidates' data."""
    return [run for run in runs if run not in candidates and all(map(run.shares_data_with, candidates))]


def _limits(store: Store, thresholds: str | Path | Thresholds | None, runs: Sequence[Run]) -> Thresholds:
    if isinstance(thresholds, Thresholds):
        return thresholds
    if thresholds is not None:
        return read_thresholds(Path(thresholds).read_bytes())
    if len({run.dataset for run in runs}) > 1:
        raise SamepageError("These runs are on different datasets, so name a file of thresholds.")
    return read_thresholds(load_thresholds(store, runs[0].dataset).encode())


def _baseline(store: Store, named: str, candidates: Sequence[Run]) -> Run:
    """A name means the newest run that has it on the candidates' data."""
    alike = (run for run in evaluation_runs(store) if all(map(run.shares_data_with, candidates)))
    found = load_evaluation(store, next((run.run_id for run in alike if run.name == named), named)).run
    if [found.run_id] == [run.run_id for run in candidates]:
        raise SamepageError(
            "The run is its own baseline, so nothing could regress. Choose another, by its id."
        )
    for run in candidates:
        # Plain MLflow does not name its data, so there the pairing of the records decides.
        if run.is_ours and found.is_ours and not run.shares_data_with(found):
            raise SamepageError(
                f"The baseline “{found.name}” ran on {found.dataset or 'traces'}, and “{run.name}” on "
                f"{run.dataset or 'traces'}. Choose a baseline on the same dataset."
            )
    return found


def _failure(contenders: Sequence[Contender]) -> str:
    def missed(each: Contender) -> str:
        names = dict.fromkeys(hurdle.name for hurdle in each.hurdles if not hurdle.met)
        return f"“{each.name}” misses on {', '.join(names) or 'the objective, which has no figure'}"

    return f"The gate fails: {'; '.join(map(missed, contenders))}."


def _unchecked_judges(store: Store, limits: Thresholds, passed: Sequence[Contender]) -> tuple[str, ...]:
    """With no threshold on a scorer, regressions are counted on them all."""
    bounded = {*limits.at_least, *limits.at_most}
    counts_all = limits.max_regressed is not None and not bounded
    judges = {
        column: None
        for each in passed
        for column in each.evaluation.columns
        if column.kind is ScorerKind.JUDGE and (counts_all or column.name in {*bounded, limits.objective})
    }
    return tuple(dict.fromkeys(each.name for each in judges if not is_checked_by_experts(store, each)))


def _chosen(
    store: Store, left: list[Contender], count: int, objective: str | None, by_scorer: bool
) -> tuple[Contender | None, str]:
    best, *others = left
    if not others:
        return best, f"The gate passes: {'only ' * (count > 1)}“{best.name}” meets every threshold."
    names = ", ".join(f"“{each.name}”" for each in left)
    passes = f"The gate passes: {len(left)} of {count} runs meet every threshold ({names})."
    if not objective:
        return None, f"{passes} Name an objective to choose among them."
    against = [compare_runs(store, each.evaluation.run.run_id, best.evaluation.run.run_id) for each in others]
    for found in against:
        if why := found.why_not_ranked or (by_scorer and found.changes[objective].why_not_ranked):
            return None, f"{passes} They are not ranked. {why}"
    title = OBJECTIVES.get(objective, objective)
    if round(best.objective or 0, _DIGITS) == round(others[0].objective or 0, _DIGITS):
        return None, f"{passes} “{best.name}” and “{others[0].name}” tie on {title}."
    is_close = by_scorer and against[0].changes[objective].finding == Finding.INCONCLUSIVE
    doubt = f", though its lead over “{others[0].name}” could be chance" * is_close
    return best, f"{passes} “{best.name}” is best on {title}{doubt}."


def _contender(store: Store, limits: Thresholds, evaluation: Evaluation, baseline: str | None) -> Contender:
    declared = limits.candidates.get(evaluation.run.run_id) or limits.candidates.get(evaluation.run.name)
    measured = _resources(evaluation, declared or DeclaredResources())
    hurdles = [
        _quality(store, evaluation, name, limit, is_minimum)
        for is_minimum, bounds in ((True, limits.at_least), (False, limits.at_most))
        for name, limit in bounds.items()
    ]
    ceilings = {"latency": limits.max_p95_seconds, "cost": limits.max_cost, "memory": limits.max_memory_gb}
    hurdles += [
        Hurdle(OBJECTIVES[k], measured[k], limit) for k, limit in ceilings.items() if limit is not None
    ]
    if baseline and limits.max_regressed is not None:
        hurdles.append(_regressions(store, limits, evaluation, baseline, limits.max_regressed))
    hurdles.append(_errors(evaluation, limits.max_errors))
    if not limits.objective:
        return Contender(evaluation, tuple(hurdles), None, False)
    is_resource = limits.objective in measured
    value = (
        measured[limits.objective] if is_resource else _quality(store, evaluation, limits.objective, 0).value
    )
    return Contender(evaluation, tuple(hurdles), value, value is None)


def _errors(evaluation: Evaluation, limit: float) -> Hurdle:
    """A scorer that applies to few records, such as one a conversation, must not hide among the rest."""
    rows = evaluation.rows
    shares = [(sum(row.has_error for row in rows), len(rows), "records, from the app or a scorer")]
    for column in evaluation.columns:
        if given := [row.scores[column.name] for row in rows if column.name in row.scores]:
            shares.append((sum(bool(each.error) for each in given), len(given), f"answers of {column.name}"))
    errors, n, what = max(shares, key=lambda share: share[0] / share[1])
    return Hurdle("share with errors", errors / n, limit, detail=f"{errors:,} of {n:,} {what}")


def _quality(
    store: Store, evaluation: Evaluation, name: str, limit: float, is_minimum: bool = True
) -> Hurdle:
    if not (column := evaluation.column(name)):
        known = ", ".join(each.name for each in evaluation.columns)
        return Hurdle(name, None, limit, is_minimum, f"The run's scorers are: {known}")
    figure = figure_of(evaluation, column)
    detail = "; ".join(filter(None, (figure.text, validation(store, column))))
    return Hurdle(name, figure.estimate.value if figure.estimate else None, limit, is_minimum, detail)


def _regressions(
    store: Store, limits: Thresholds, evaluation: Evaluation, baseline: str, most: int
) -> Hurdle:
    """On the scorers that have a threshold or, if none has, on all."""
    before, bounded = load_evaluation(store, baseline), {*limits.at_least, *limits.at_most}
    lower = [name for name in limits.at_most if before.column(name) and evaluation.column(name)]
    found = compare_runs(store, baseline, evaluation.run.run_id, lower_is_better=lower)
    found = replace(
        found, changes={k: each for k, each in found.changes.items() if k in bounded or not bounded}
    )
    reasons = [
        found.why_not_ranked,
        *(each.why_not_ranked for each in found.changes.values()),
        *(f"One of the runs has no '{name}'." for name in sorted(bounded - found.changes.keys())),
    ]
    why = next(filter(None, reasons), None)
    detail = why or f"against “{before.run.name}”"
    return Hurdle("records that regressed", None if why else found.regressed, most, detail=detail)


def _resources(evaluation: Evaluation, declared: DeclaredResources) -> dict[str, float | None]:
    """All of a mixture of experts must be in memory, but each token reads only its active parameters."""
    total, active = declared.total_parameters, declared.active_parameters or declared.total_parameters
    cost = mean_cost(evaluation)
    return {
        "latency": p95_seconds(evaluation),
        "cost": declared.cost if cost is None else cost,
        "memory": declared.memory_gb or (total and total * declared.bits / 8),
        "throughput": active and active * declared.bits / 8,
    }

"""A run's figures, each judge's standing with the experts, and the stage to fix for a failed record."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from alignment.domain.case import Case
from alignment.domain.records import EVALUATION_TAG
from alignment.domain.results import Column, Evaluation, ResultRow, ScorerKind
from alignment.errors import SamepageError
from alignment.evaluation.checks import CHECKS
from alignment.evaluation.stages import Diagnosis, Stage, diagnose
from alignment.judging.judges import evidence_for, find_judge
from alignment.review.figures import Figures, figures_of
from alignment.review.review import labelled_sources, review_verdicts
from alignment.review.unblinding import record_unblinding
from alignment.stats.estimate import Estimate, rate
from alignment.stats.mean_change import mean, p95
from alignment.stats.wording import counted, labellers, number, percent
from alignment.store import registry
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_cases, load_traces, trace_info_of

NOT_VALIDATED = "not validated"
_SPAN_KINDS = {
    Stage.RETRIEVAL: ("RETRIEVER",),
    Stage.TOOL: ("TOOL",),
    Stage.GENERATION: ("LLM", "CHAT_MODEL"),
}


@dataclass(frozen=True)
class Figure:
    """A scorer's pass rate or mean on the `n` records that it scored. `errors` are its own, not the app's."""

    column: Column
    estimate: Estimate | None
    n: int
    errors: int
    not_counted: int

    @property
    def text(self) -> str:
        shown = percent(self.estimate) if self.column.is_pass_fail else number(self.estimate)
        return f"{shown} of {self.n:,}" if self.estimate else "no figure"


def figure_of(evaluation: Evaluation, column: Column) -> Figure:
    name = column.name
    scored = [(value, row.group) for row in evaluation.rows if (value := row.number(name)) is not None]
    values, groups = [value for value, _ in scored], [group for _, group in scored]
    estimate = (
        rate([value == 1 for value in values], groups).estimate
        if column.is_pass_fail
        else mean(values, groups)
    )
    errors = sum(bool(row.scores[name].error) for row in evaluation.rows if name in row.scores)
    skipped = sum(name not in row.scores and not row.error for row in evaluation.rows)
    return Figure(column, estimate, len(values), errors, skipped)


def figures(evaluation: Evaluation) -> list[Figure]:
    return [figure_of(evaluation, column) for column in evaluation.columns]


def p95_seconds(evaluation: Evaluation) -> float | None:
    """Return the p95 latency of the records that the app answered, if each was timed."""
    times = _of_all([row.seconds for row in evaluation.rows if not row.error])
    return p95(times) if times else None


def mean_cost(evaluation: Evaluation) -> float | None:
    costs = _of_all([row.cost for row in evaluation.rows if not row.error])
    return sum(costs) / len(costs) if costs else None


def headline(evaluation: Evaluation) -> str:
    rows = evaluation.rows
    failed, broken = sum(bool(row.failures) for row in rows), sum(bool(row.error) for row in rows)
    unscored = sum(row.has_error for row in rows) - broken
    sentences = [
        f"{failed:,} of {counted(len(rows), 'record')} failed a scorer."
        if failed
        else f"None of {counted(len(rows), 'record')} failed a scorer.",
        f"The app gave an error on {broken:,}." * bool(broken),
        f"A scorer gave an error on {unscored:,}." * bool(unscored),
    ]
    return " ".join(filter(None, sentences))


def validation(store: Store, column: Column) -> str:
    """Say how well this very version of a judge agreed with labels it was not taught. Empty for code."""
    if column.kind is not ScorerKind.JUDGE:
        return ""
    if not (found := _measured(store, column)):
        return NOT_VALIDATED
    if found.doubt:
        return f"{NOT_VALIDATED}: {found.doubt}"
    agreement = found.judges[0]
    return (
        f"agrees with {labellers(found.is_model_labelled)} on {percent(agreement.accuracy)} of "
        f"{counted(agreement.n, 'labelled trace')}, kappa {number(agreement.kappa)}"
    )


def is_checked_by_experts(store: Store, column: Column) -> bool:
    found = _measured(store, column)
    return found is not None and not found.doubt and not found.is_model_labelled


def _measured(store: Store, column: Column) -> Figures | None:
    """The figures that Agreement shows for this version of the judge, if any label measures it."""
    with suppress(SamepageError):  # It is not registered, or has free-text answers.
        judge = find_judge(store, column.name)
        for source in labelled_sources(store, judge, evidence_for(store, judge)):
            if source.digest == column.digest and source.verdicts:
                found = figures_of(review_verdicts(store, judge, source.name))
                return found if found.counted else None
    return None


def open_record(store: Store, row: ResultRow, scorers: Collection[str]) -> Case | None:
    """Return the trace to show beside these scorers' answers. A look at a judge's verdict is recorded."""
    if not (trace := next(load_traces(store, [row.trace_id]), None)):
        return None
    trace_info = trace_info_of(trace.info)
    if EVALUATION_TAG not in trace_info.tags:
        for name in registry.live_versions(store).keys() & scorers:
            with suppress(SamepageError):  # A judge with free-text answers has no labels to sway.
                record_unblinding(store, find_judge(store, name), trace_info)
    return case_of(trace)


def diagnoses(
    store: Store, evaluation: Evaluation, rows: Sequence[ResultRow], scorers: Collection[str] = ()
) -> dict[str, Diagnosis]:
    """Return by trace id the stage to fix for each row's failure of these scorers, or of any."""
    cases = load_cases(store, [row.trace_id for row in rows])
    gone = Diagnosis(Stage.UNCLEAR, "The trace was deleted.")
    return {
        row.trace_id: _stage_to_fix(evaluation, row, cases[row.trace_id], scorers)
        if row.trace_id in cases
        else gone
        for row in rows
    }


def _stage_to_fix(evaluation: Evaluation, row: ResultRow, case: Case, scorers: Collection[str]) -> Diagnosis:
    """Some checks name their stage by what they test."""
    failed = [name for name in scorers or row.failures if name in row.scores]
    checks = {column.name for column in evaluation.columns if column.kind is ScorerKind.CHECK}
    named = {name: stage for name in failed if name in checks and (stage := CHECKS[name].stage)}
    if failed == ["latency"] and "latency" in checks and len(case.steps) > 1:
        slowest = max(case.steps[1:], key=lambda step: step.seconds or 0)
        stage = next((each for each, kinds in _SPAN_KINDS.items() if slowest.kind in kinds), Stage.UNCLEAR)
        return Diagnosis(stage, "This was the slowest step.", slowest.name, f"{slowest.seconds or 0:.3g} s")
    found = diagnose(case)
    if not named or (len(named) < len(failed) and found.stage is not Stage.UNCLEAR):
        return found
    name, stage = next(iter(named.items()))
    span = next((step.name for step in reversed(case.steps) if step.kind in _SPAN_KINDS[stage]), None)
    return Diagnosis(stage, f"It failed the check {name}.", span, row.scores[name].rationale)


def _of_all(values: list[float | None]) -> list[float]:
    return [] if None in values else [value for value in values if value is not None]

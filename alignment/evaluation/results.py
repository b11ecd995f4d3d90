"""Reading a run's results, whether Samepage or a plain call of `mlflow.genai.evaluate` made it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from statistics import fmean
from typing import Any

from mlflow.entities import Trace
from mlflow.exceptions import MlflowException

from alignment.domain.case import Case, Part
from alignment.domain.dataset import named_inputs
from alignment.domain.digest import digest
from alignment.domain.reader import preview
from alignment.domain.records import GROUP_TAG, HUMAN, LLM_JUDGE, Assessment
from alignment.domain.results import (
    Column,
    Evaluation,
    ResultRow,
    Run,
    Score,
    ScorerKind,
    is_pass_fail,
    score_of,
)
from alignment.domain.scale import Kind, Scale
from alignment.domain.verdict import JUDGE_DIGEST
from alignment.errors import SamepageError
from alignment.evaluation.checks import seconds_of
from alignment.evaluation.plan import EvaluationPlan
from alignment.judging.judges import JudgeState, find_judge
from alignment.mlflow_internals.constants import SCORER_DIGEST
from alignment.mlflow_internals.constants import AssessmentMetadataKey as Key
from alignment.store import registry, runs
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.evaluations import evaluation_runs, run_of, traces_of_run
from alignment.store.traces import SESSION_KEY, trace_info_of
from alignment.user_app.user_code import described

RESULTS_FILE = "evaluation.json"
_REQUEST_CHARS = 200
_PASS_FAIL = Scale.pass_fail("pass", "fail")

Reader = Callable[[Assessment], Score]


def load_evaluation(store: Store, run: str) -> Evaluation:
    """Return the evaluation with this id, or the newest finished one with this name."""
    finished = evaluation_runs(store)
    return store.state.part(_Loaded, store).by_id(
        next((each.run_id for each in finished if run in (each.run_id, each.name)), run)
    )


class _Loaded:
    """The last few evaluations that were read. A finished one never changes."""

    def __init__(self, store: Store) -> None:
        self.by_id = lru_cache(16)(lambda run_id: _load(store.fresh(), run_id))


def _load(store: Store, run_id: str) -> Evaluation:
    try:
        found = store.client.get_run(run_id)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise SamepageError(
            f"No evaluation has the id or name '{run_id}'. `samepage runs` lists them."
        ) from error
    run = run_of(found)
    if found.info.status != "FINISHED":
        raise SamepageError(f"The run '{run.name}' did not finish: it is {found.info.status.lower()}.")
    if run.is_ours:
        return runs.read(store, runs.record_of(found), RESULTS_FILE, Evaluation)
    home = replace(store, experiment_id=found.info.experiment_id)
    rows = (row_of(trace, case_of(trace)) for trace in traces_of_run(home, run_id, spans=True))
    if not (evaluation := tabulate(home, run, sorted(rows, key=lambda row: row.trace_id))).columns:
        raise SamepageError(f"The run '{run.name}' has no scored traces, so it is not an evaluation.")
    return evaluation


def judge_column(judge: JudgeState) -> Column:
    live, scale = judge.require_live(), judge.scale
    rises_to_worse = scale.kind is Kind.GRADES and scale.is_negative(scale.values[-1])
    return Column(
        judge.name,
        ScorerKind.JUDGE,
        live.definition.digest,
        is_pass_fail(scale),
        live.number,
        rises_to_worse,
        Part.CONVERSATION in judge.reads,
    )


def row_of(trace: Trace, case: Case) -> ResultRow:
    """Return the trace's row, with no scores yet."""
    conversation = trace.info.trace_metadata.get(SESSION_KEY)
    return ResultRow(
        trace_id=case.trace_id,
        request=preview(case, _REQUEST_CHARS),
        inputs={name: digest(value) for name, value in named_inputs(case.inputs).items()},
        expected=digest(case.expectations),
        group=trace.info.tags.get(GROUP_TAG) or conversation or digest(case.inputs),
        error=case.error,
        seconds=seconds_of(case),
        cost=(trace.info.cost or {}).get("total_cost"),
        conversation=conversation,
    )


def tabulate(
    store: Store,
    run: Run,
    rows: Sequence[ResultRow],
    planned: Sequence[Column] = (),
    plan: EvaluationPlan | None = None,
) -> Evaluation:
    """Fill the rows with the scores that the run left on its traces. Other columns follow from those."""
    assessments: defaultdict[str, defaultdict[str, list[Assessment]]] = defaultdict(lambda: defaultdict(list))
    for trace in traces_of_run(store, run.run_id):
        for assessment in trace_info_of(trace.info).assessments:
            is_score = not assessment.is_expectation and assessment.source_type != HUMAN
            if is_score and assessment.metadata.get(Key.SOURCE_RUN_ID) == run.run_id:
                assessments[assessment.name][trace.info.trace_id].append(assessment)
    columns = {column.name: column for column in planned}
    scores: defaultdict[str, dict[str, Score]] = defaultdict(dict)
    for name, by_trace in sorted(assessments.items()):
        given = [assessment for each in by_trace.values() for assessment in each]
        column, read = _column(store, name, given, plan)
        is_whole = column.is_of_conversations or any(SESSION_KEY in each.metadata for each in given)
        columns.setdefault(name, replace(column, is_of_conversations=is_whole))
        for trace_id, own in by_trace.items():
            scores[trace_id][name] = _combined([Score(error=a.error) if a.error else read(a) for a in own])
    order = list(ScorerKind)
    return Evaluation(
        run,
        tuple(sorted(columns.values(), key=lambda column: order.index(column.kind))),
        tuple(row if row.error else replace(row, scores=scores[row.trace_id]) for row in rows),
    )


def _column(
    store: Store, name: str, assessments: list[Assessment], plan: EvaluationPlan | None
) -> tuple[Column, Reader]:
    answered = [assessment for assessment in assessments if not assessment.error]
    first = (answered or assessments)[0]
    judge = next((each for each in plan.judges if each.name == name), None) if plan else None
    if judge := judge or _registered(store, name, first):
        return judge_column(judge), _on(judge.scale)
    kind = ScorerKind.JUDGE if first.source_type == LLM_JUDGE else ScorerKind.CODE
    identity = first.metadata.get(JUDGE_DIGEST) or first.metadata.get(SCORER_DIGEST, "")
    if passes := next((each.pass_if for each in (plan.scorers if plan else ()) if each.name == name), None):
        return Column(name, kind, identity, True), lambda assessment: _by_rule(assessment, passes)
    values = [assessment.value for assessment in answered]
    if values and all(type(value) in (int, float) for value in values):
        return Column(name, kind, identity, False), _on(Scale.number())
    if not values or any(_PASS_FAIL.read(value) for value in values):
        return Column(name, kind, identity, True), _on(_PASS_FAIL)
    return Column(name, kind, identity, False), lambda each: Score(str(each.value), rationale=each.rationale)


def _registered(store: Store, name: str, assessment: Assessment) -> JudgeState | None:
    """The version of a registered judge that gave the assessment, if one did."""
    ours, number = assessment.metadata.get(JUDGE_DIGEST), assessment.metadata.get(Key.SCORER_VERSION)
    for version in registry.versions(store, name) if ours or number else ():
        if version.definition.digest == ours if ours else str(version.number) == number:
            with suppress(SamepageError):  # A judge with free-text answers has no scale.
                return replace(find_judge(store, name), live=version)
    return None


def _on(scale: Scale) -> Reader:
    return lambda assessment: score_of(assessment.value, scale, assessment.rationale)


def _by_rule(assessment: Assessment, passes: Callable[[Any], bool]) -> Score:
    try:
        score = score_of(bool(passes(assessment.value)), _PASS_FAIL, assessment.rationale)
        return replace(score, text=str(assessment.value))
    except Exception as error:  # noqa: BLE001  It is the user's code, and may raise anything.
        return Score(error=f"pass_if raised {described(error)}")


def _combined(scores: list[Score]) -> Score:
    """Some scorers answer several times for one record, such as once for each passage. All must pass."""
    worst = max(scores, key=lambda score: (bool(score.error), score.failed))
    numbers = [score.number for score in scores if score.number is not None]
    if len(scores) == 1 or worst.error or worst.failed or not numbers:
        return worst
    return replace(worst, number=fmean(numbers))

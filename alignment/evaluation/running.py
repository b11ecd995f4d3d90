"""One evaluation: get the answers, run the checks and the judges, and store each score as it comes."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alignment.domain.results import Column, Evaluation, ResultRow, Run, ScorerKind
from alignment.errors import SamepageError
from alignment.evaluation.app_replies import answer_records
from alignment.evaluation.judging import Judging
from alignment.evaluation.plan import EvaluationPlan, Traces, plan_evaluation
from alignment.evaluation.results import RESULTS_FILE, judge_column, row_of, tabulate
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.answers_in_runs import judge_tag
from alignment.judging.judges import JudgeOrName
from alignment.progress import Progress, silent
from alignment.store import evaluations, runs
from alignment.store.connection import Store
from alignment.store.score_writer import ScoreWriter
from alignment.user_app.remote import MAX_CONCURRENCY

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer

CONCURRENCY = 8
MAX_NAME_CHARS = 200

# MLflow's autologging, and the settings of `mlflow.genai.evaluate`, are those of the whole process.
_one_at_a_time = threading.Lock()


def evaluate(
    store: Store,
    data: str | Path | Traces,
    *,
    app: str | Callable[..., Any] | None = None,
    stored: bool = False,
    judges: Sequence[JudgeOrName] = (),
    checks: Sequence[str] = (),
    scorers: Sequence["Scorer"] = (),
    name: str = "",
    concurrency: int = CONCURRENCY,
    resume: bool | None = None,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Evaluation:
    """Run `app` on the records, or score their `stored` answers. See `plan_evaluation` for the rest."""
    plan = plan_evaluation(
        store,
        data,
        app=app,
        stored=stored,
        judges=judges,
        checks=checks,
        scorers=scorers,
        resume=resume,
        cap=cap,
    )
    return run_plan(store, plan, name, concurrency, progress)


def job_key(store: Store) -> tuple[Store, str]:
    return store, evaluations.EVALUATION


def run_plan(
    store: Store,
    plan: EvaluationPlan,
    name: str = "",
    concurrency: int = CONCURRENCY,
    progress: Progress = silent,
) -> Evaluation:
    """Carry out the plan as one MLflow run. `concurrency` is the calls of the app at once."""
    if not 0 < concurrency <= MAX_CONCURRENCY:
        raise SamepageError(f"The app takes 1 to {MAX_CONCURRENCY} calls at once.")
    store, dataset = store.fresh(), plan.dataset
    name, app = " ".join(name.split())[:MAX_NAME_CHARS] or plan.title, plan.app.name if plan.app else ""
    tags = {"version": dataset.version, "app": app}
    tags |= {judge_tag(judge.require_live().definition): judge.name for judge in plan.judges}
    if not _one_at_a_time.acquire(blocking=False):
        raise SamepageError("Another evaluation is running here. Start this one when it has ended.")
    try:
        with evaluations.running(store, name, dataset, tags, Meter(plan.cap)) as record:
            trace_ids = answer_records(store, plan, record, concurrency, progress)
            columns = [Column(check.name, ScorerKind.CHECK, check.digest, True) for check in plan.checks]
            columns += map(judge_column, plan.judges)
            with ScoreWriter(store, record, columns) as writer:
                rows = _score(store, plan, record, trace_ids, writer, progress)
                writer.finish(progress)
            if plan.scorers:
                progress("Running your scorers", 0, 0)
                answered = zip(rows, dataset.records, strict=True)
                working = {row.trace_id: each.expectations for row, each in answered if not row.error}
                evaluations.run_scorers(store, record, dataset, working, plan.scorers)
            evaluations.link(store, record.run_id, trace_ids)
            run = Run(record.run_id, name, record.time_ms, dataset.name, dataset.version, app)
            evaluation = tabulate(store, run, rows, columns, plan)
            evaluations.record_scorers(store, record, evaluation.columns)
            runs.write(store, record, RESULTS_FILE, evaluation)
    finally:
        _one_at_a_time.release()
    return evaluation


def _score(
    store: Store,
    plan: EvaluationPlan,
    run: runs.Record,
    trace_ids: Sequence[str],
    writer: ScoreWriter,
    progress: Progress,
) -> list[ResultRow]:
    """Give the writer each trace's expectations, checks and verdicts. Return the rows, with no scores yet."""
    records, rows = dict(zip(trace_ids, plan.dataset.records, strict=True)), dict[str, ResultRow]()
    judging = Judging(store, plan, writer)
    for trace, as_stored in plan.traces.load_all(trace_ids):
        progress("Checking the answers", len(rows), len(records))
        record = records[as_stored.trace_id]
        case, source = replace(as_stored, expectations=record.expectations), plan.sources.get(record.key)
        row = row_of(trace, case)
        if plan.dataset.name:
            row = replace(row, kind=record.kind_or_default)
            if source and source.conversation:
                row = replace(row, group=source.conversation, conversation=source.conversation)
        rows[case.trace_id] = row
        writer.add_trace(trace, case.expectations)
        if not case.error:
            for check in plan.checks:
                if assessment := check.assess(case):
                    writer.add(case.trace_id, assessment)
            judging.add(trace, case, source)
    if all(row.error for row in rows.values()):
        raise SamepageError(f"The app failed on every record. {rows[trace_ids[0]].error}")
    judging.run(run, progress)
    return [rows[trace_id] for trace_id in trace_ids]

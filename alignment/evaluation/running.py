"""One evaluation: get the answers, run the checks, ask the judges, and have MLflow record it all."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alignment.domain.results import Column, Evaluation, Run, ScorerKind
from alignment.errors import Cancelled, SamepageError
from alignment.evaluation.answers import answered
from alignment.evaluation.judging import checked, judge_tag, judged
from alignment.evaluation.plan import EvaluationPlan, Traces, plan_evaluation
from alignment.evaluation.results import RESULTS_FILE, judge_column, tabulate
from alignment.evaluation.resuming import resumable
from alignment.progress import Progress, silent
from alignment.store import evaluations, runs
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.user_app.remote import MAX_CONCURRENCY

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer

CONCURRENCY = 8
MAX_NAME_CHARS = 200
_WRITERS = 16  # Through a server, where each write is a round trip.


def evaluate(
    store: Store,
    data: str | Path | Traces,
    *,
    app: str | Callable[..., Any] | None = None,
    stored: bool = False,
    judges: Sequence[str] = (),
    checks: Sequence[str] = (),
    scorers: Sequence["Scorer"] = (),
    name: str = "",
    concurrency: int = CONCURRENCY,
    resume: bool | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Run `app` on the records, or score their `stored` answers. See `plan_evaluation` for the rest."""
    plan = plan_evaluation(
        store, data, app=app, stored=stored, judges=judges, checks=checks, scorers=scorers, resume=resume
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
    """`concurrency` is the calls of the app at once."""
    if not 0 < concurrency <= MAX_CONCURRENCY:
        raise SamepageError(f"The app takes 1 to {MAX_CONCURRENCY} calls at once.")
    store, dataset = store.fresh(), plan.dataset
    name, app = " ".join(name.split())[:MAX_NAME_CHARS] or plan.title, plan.app.name if plan.app else ""
    tags = {"version": dataset.version, "app": app, **{judge_tag(each): each.name for each in plan.judges}}
    with evaluations.started(store, name, dataset.name, tags) as record, resumable(record.run_id, plan.app):
        traces = answered(store, plan, record.run_id, concurrency, progress)
        cases = [
            replace(case_of(trace), expectations=example.expectations)
            for trace, example in zip(traces, dataset.records, strict=True)
        ]
        working = [(trace, case) for trace, case in zip(traces, cases, strict=True) if not case.error]
        if not working:
            raise SamepageError(f"The app failed on every record. {cases[0].error}")
        feedback = [checked(check, [case for _, case in working]) for check in plan.checks]
        stored = zip(cases, map(plan.source_of, dataset.records), strict=True)
        sources = {case.trace_id: source for case, source in stored if source}
        feedback += judged(store, record, plan.judges, working, sources, progress)
        columns = [Column(check.name, ScorerKind.CHECK, check.digest, True) for check in plan.checks]
        columns += [judge_column(judge) for judge in plan.judges]
        saved = itertools.count()

        def tick() -> None:
            with suppress(Cancelled):  # MLflow would record it as the scorer's error.
                progress("Saving the scores", next(saved) // len(columns), len(working))

        progress("Saving the scores", 0, len(working))
        known = [
            evaluations.replay(c.name, c.digest, f, tick) for c, f in zip(columns, feedback, strict=True)
        ]
        # SQLite takes one writer at a time, so more threads would only wait for each other.
        writers = {"sqlite": 1, "http": _WRITERS, "https": _WRITERS}.get(
            store.uri.partition(":")[0], CONCURRENCY
        )
        workers = CONCURRENCY if plan.scorers else writers
        evaluations.run_evaluate(dataset, working, [*known, *plan.scorers], workers)
        evaluations.link(store, record.run_id, [case.trace_id for case in cases])  # MLflow only warns.
        for trace, case in zip(traces, cases, strict=True):
            if case.error and (plan.app or dataset.name):
                evaluations.note_expectations(store, record.run_id, trace, case.expectations)

        infos = {trace.info.trace_id: trace.info for trace in evaluations.traces_of_run(store, record.run_id)}
        run = Run(record.run_id, name, record.time_ms, dataset.name, dataset.version, app)
        found = tabulate(store, run, [(infos[case.trace_id], case) for case in cases], columns, plan)
        runs.write(store, record, RESULTS_FILE, found)
    return found

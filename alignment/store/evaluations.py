"""Runs of `mlflow.genai.evaluate`: making one, and finding them, ours or not."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import mlflow
from mlflow.entities import Expectation, Feedback, Trace
from mlflow.entities import Run as MlflowRun

from alignment.domain.case import Case
from alignment.domain.dataset import Dataset
from alignment.domain.results import Run
from alignment.errors import Cancelled, SamepageError
from alignment.mlflow_internals.constants import (
    MLFLOW_GENAI_EVALUATE_AGENT_FUNCTION,
    MLFLOW_GENAI_EVALUATE_AGENT_URI,
    MLFLOW_RUN_TYPE,
    MLFLOW_RUN_TYPE_GENAI_EVALUATE,
    AssessmentMetadataKey,
    TraceMetadataKey,
)
from alignment.store import runs
from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.traces import search

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer

EVALUATION = "evaluation"
MAX_LISTED = 200
_LINKS_AT_ONCE = 100

# `mlflow.genai.evaluate` is not safe in two threads at once, and takes its settings from the environment.
_one_at_a_time = threading.Lock()


@contextmanager
def started(store: Store, title: str, subject: str, tags: Mapping[str, str]) -> Iterator[runs.Record]:
    """MLflow's active run, which is FINISHED only if the block ends well."""
    if not _one_at_a_time.acquire(blocking=False):
        raise SamepageError("Another evaluation is running here. Start this one when it has ended.")
    try:
        store.activate()
        run = mlflow.start_run(
            experiment_id=store.experiment_id,
            run_name=title,
            nested=mlflow.active_run() is not None,
            tags=runs.tags_of(EVALUATION, subject, tags),
        )
        status = "FAILED"
        try:
            yield runs.record_of(run)
            status = "FINISHED"
        except (Cancelled, KeyboardInterrupt):
            status = "KILLED"
            raise
        finally:
            mlflow.end_run(status)
            forget(store, ("runs", EVALUATION))
            forget(store, "evaluations")
    finally:
        _one_at_a_time.release()


def replay(name: str, digest: str, given: Mapping[str, Feedback], tick: Callable[[], None]) -> "Scorer":
    """A scorer that hands over feedback that is already known, by trace id, and calls `tick` each time."""
    from mlflow.genai.scorers import Scorer

    class Replay(Scorer):
        def __call__(self, *, trace: Trace) -> Feedback | None:  # type: ignore[override]
            tick()
            return given.get(trace.info.trace_id)

        def model_dump(self, **options: Any) -> dict[str, Any]:
            """MLflow hashes this for every record, to say which definition gave the feedback."""
            return {"name": name, "definition": digest}

    # MLflow logs each mean under the scorer's name, and refuses a metric whose name has combining marks.
    return Replay(name=name, timeout=0, aggregations=None if re.fullmatch(r"[\w.\- ]+", name) else [])


def run_evaluate(
    dataset: Dataset, traces: Sequence[tuple[Trace, Case]], scorers: Sequence["Scorer"], workers: int
) -> None:
    """Score the traces in the active run. Scorers get copies that hold the expectations, and no feedback."""
    import pandas as pd

    from alignment.mlflow_internals.evaluation import name_dataset, refused_writes, without_spare_steps

    data = pd.DataFrame(
        {
            "request_id": case.trace_id,
            "trace": Trace(
                replace(trace.info, assessments=[a for a in trace.info.assessments if a.expectation]),
                trace.data,
            ),
            "inputs": case.inputs,
            "outputs": case.outputs,
            "expectations": dict(case.expectations),
        }
        for trace, case in traces
    )
    name_dataset(data, dataset.name or "traces", dataset.version, dataset.id)
    # Our judges have answered already, so MLflow's limit on the rate of calls would only slow the saving.
    settings = {"MLFLOW_GENAI_EVAL_MAX_WORKERS": str(workers), "MLFLOW_GENAI_EVAL_SCORER_RATE_LIMIT": "0"}
    with (
        _set_unless_given(settings),
        redirect_stdout(sys.stderr),
        refused_writes() as refused,
        without_spare_steps(),
    ):
        result = mlflow.genai.evaluate(data=data, scorers=list(scorers))
    if lost := result.metrics.get("assessment_logging_error_count", len(refused)):
        raise SamepageError(f"The store refused the scores of {lost:,.0f} records. The log has the cause.")


def link(store: Store, run_id: str, trace_ids: Sequence[str]) -> None:
    for start in range(0, len(trace_ids), _LINKS_AT_ONCE):
        store.client.link_traces_to_run(list(trace_ids[start : start + _LINKS_AT_ONCE]), run_id)


def traces_of_run(store: Store, run_id: str, *, spans: bool = False) -> Iterator[Trace]:
    return search(store, f"attributes.run_id = '{run_id}'", spans=spans)


def note_expectations(store: Store, run_id: str, trace: Trace, expectations: Mapping[str, Any]) -> None:
    """Copies a record's expectations to a trace that is not scored, as MLflow does for those that are."""
    metadata = {AssessmentMetadataKey.SOURCE_RUN_ID: run_id}
    for name in expectations.keys() - {each.name for each in trace.info.assessments if each.expectation}:
        store.tracing.log_assessment(
            trace.info.trace_id, Expectation(name, expectations[name], metadata=metadata)
        )


def evaluated_dataset(store: Store, trace_id: str) -> str:
    """Returns the name of the dataset whose evaluation made the trace, or an empty one."""
    run_id = store.tracing.get_trace_info(trace_id).trace_metadata.get(TraceMetadataKey.SOURCE_RUN)
    return (
        next((each.subject for each in runs.find(store, EVALUATION) if each.run_id == run_id), "")
        if run_id
        else ""
    )


def evaluation_runs(store: Store) -> list[Run]:
    """The newest finished ones first."""
    wanted = f"tags.`{MLFLOW_RUN_TYPE}` = '{MLFLOW_RUN_TYPE_GENAI_EVALUATE}' AND status = 'FINISHED'"
    return cached(
        store,
        "evaluations",
        lambda: list(map(run_of, store.client.search_runs([store.experiment_id], wanted, 1, MAX_LISTED))),
    )


def run_of(run: MlflowRun) -> Run:
    tags, head = run.data.tags, (run.info.run_id, run.info.run_name or run.info.run_id, run.info.start_time)
    if tags.get("samepage.kind") == EVALUATION:
        ours = runs.record_of(run)
        return Run(*head, ours.subject, ours.tags["version"], ours.tags.get("app", ""))
    dataset = next((each.dataset.name for each in run.inputs.dataset_inputs), "") if run.inputs else ""
    app = tags.get(MLFLOW_GENAI_EVALUATE_AGENT_FUNCTION) or tags.get(MLFLOW_GENAI_EVALUATE_AGENT_URI, "")
    return Run(*head, dataset, "", app, is_ours=False)


@contextmanager
def _set_unless_given(settings: Mapping[str, str]) -> Iterator[None]:
    added = {name: value for name, value in settings.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]

"""Evaluations as MLflow keeps them: making such a run, and finding them, ours or not."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import mlflow
from mlflow.entities import Dataset as MlflowDataset
from mlflow.entities import DatasetInput, RunTag, Trace
from mlflow.entities import Run as MlflowRun

from alignment.domain.dataset import Dataset
from alignment.domain.results import Column, Run
from alignment.errors import SamepageError
from alignment.judges.usage import Meter, Usage
from alignment.mlflow_internals.constants import (
    MLFLOW_GENAI_EVALUATE_AGENT_FUNCTION,
    MLFLOW_GENAI_EVALUATE_AGENT_URI,
    MLFLOW_GENAI_EVALUATE_SCORERS_DIGEST,
    MLFLOW_PARENT_RUN_ID,
    MLFLOW_RUN_TYPE,
    MLFLOW_RUN_TYPE_GENAI_EVALUATE,
    TraceMetadataKey,
)
from alignment.mlflow_internals.tracking import context_tags
from alignment.store import runs
from alignment.store.batches import chunks
from alignment.store.cache import cached, forget
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_traces, search

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer

EVALUATION = "evaluation"
MAX_LISTED = 200
_LINKS_AT_ONCE = 100


@contextmanager
def running(
    store: Store, title: str, dataset: Dataset, tags: Mapping[str, str], meter: Meter
) -> Iterator[runs.Record]:
    """Make the block a run that MLflow shows as an evaluation of the dataset, under the active run if any."""
    store.activate()
    marks = {**context_tags(), MLFLOW_RUN_TYPE: MLFLOW_RUN_TYPE_GENAI_EVALUATE}
    if parent := mlflow.active_run():
        marks[MLFLOW_PARENT_RUN_ID] = parent.info.run_id
    try:
        with runs.running(store, EVALUATION, dataset.name, title, tags, meter) as record:
            store.client.log_batch(record.run_id, tags=[RunTag(*each) for each in marks.items()])
            store.client.log_inputs(record.run_id, [DatasetInput(_mlflow_dataset(dataset))])
            yield record
    finally:
        forget(store, "evaluations")


def _mlflow_dataset(dataset: Dataset) -> MlflowDataset:
    kind = "mlflow_evaluation_dataset" if dataset.id else "code"
    source = json.dumps({"dataset_id": dataset.id} if dataset.id else {"tags": {}})
    return MlflowDataset(dataset.name or "traces", dataset.version, kind, source)


def run_scorers(
    store: Store,
    record: runs.Record,
    dataset: Dataset,
    expectations: Mapping[str, Mapping[str, Any]],
    scorers: Sequence["Scorer"],
) -> None:
    """Have MLflow run a user's scorers on the traces with these ids, which it needs in memory all at once.

    The scorers get copies that hold the expectations, and no feedback.
    """
    from alignment.mlflow_internals.evaluation import evaluate_in_run

    rows = []
    for trace in load_traces(store, list(expectations)):
        case = case_of(trace)
        info = replace(trace.info, assessments=[each for each in trace.info.assessments if each.expectation])
        row = {"request_id": case.trace_id, "trace": Trace(info, trace.data), "inputs": case.inputs}
        rows.append(row | {"outputs": case.outputs, "expectations": dict(expectations[case.trace_id])})
    if lost := evaluate_in_run(store.client.get_run(record.run_id), _mlflow_dataset(dataset), rows, scorers):
        raise SamepageError(f"The store refused the scores of {lost:,} records. The log has the cause.")


def scorer_digest(columns: Iterable[Column]) -> str:
    """Return a digest of the scorers' definitions, in the form of MLflow's own."""
    text = json.dumps(sorted((column.name, column.digest) for column in columns))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def record_scorers(store: Store, record: runs.Record, columns: Sequence[Column]) -> None:
    """Tag the run with its scorers' digest, by which MLflow's UI tells runs that were scored alike."""
    counts = {"hashed": sum(bool(column.digest) for column in columns), "total": len(columns)}
    value = json.dumps({"digest": scorer_digest(columns), **counts})
    store.client.set_tag(record.run_id, MLFLOW_GENAI_EVALUATE_SCORERS_DIGEST, value)


def link(store: Store, run_id: str, trace_ids: Iterable[str]) -> None:
    for chunk in chunks(trace_ids, _LINKS_AT_ONCE):
        store.client.link_traces_to_run(chunk, run_id)


def traces_of_run(store: Store, run_id: str, *, spans: bool = False) -> Iterator[Trace]:
    """Yield the traces that the run made or is linked to. With `spans`, they are loaded in batches."""
    traces = search(store, f"attributes.run_id = '{run_id}'")
    return load_traces(store, [trace.info.trace_id for trace in traces]) if spans else traces


def usage_of(store: Store, run_id: str) -> Usage | None:
    """Return what the judges of one of our evaluations used."""
    return runs.usage_of(runs.record_of(store.client.get_run(run_id)))


def evaluated_dataset(store: Store, trace_id: str) -> str:
    """Return the name of the dataset whose evaluation made the trace, or an empty one."""
    run_id = store.tracing.get_trace_info(trace_id).trace_metadata.get(TraceMetadataKey.SOURCE_RUN)
    evaluations = runs.find(store, EVALUATION) if run_id else []
    return next((each.subject for each in evaluations if each.run_id == run_id), "")


def evaluation_runs(store: Store) -> list[Run]:
    """Return the finished evaluations, the newest first."""
    wanted = f"tags.`{MLFLOW_RUN_TYPE}` = '{MLFLOW_RUN_TYPE_GENAI_EVALUATE}' AND status = 'FINISHED'"
    return cached(
        store,
        "evaluations",
        lambda: list(map(run_of, store.client.search_runs([store.experiment_id], wanted, 1, MAX_LISTED))),
    )


def run_of(run: MlflowRun) -> Run:
    tags, head = run.data.tags, (run.info.run_id, run.info.run_name or run.info.run_id, run.info.start_time)
    if tags.get(runs.KIND_TAG) == EVALUATION:
        ours = runs.record_of(run)
        return Run(*head, ours.subject, ours.tags["version"], ours.tags.get("app", ""))
    dataset = next((each.dataset.name for each in run.inputs.dataset_inputs), "") if run.inputs else ""
    app = tags.get(MLFLOW_GENAI_EVALUATE_AGENT_FUNCTION) or tags.get(MLFLOW_GENAI_EVALUATE_AGENT_URI, "")
    return Run(*head, dataset, "", app, is_ours=False)

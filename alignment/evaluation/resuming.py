"""Taking up the app's answers from a run that was cancelled or failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mlflow.entities import Trace

from alignment.clock import now_ms
from alignment.domain.dataset import Dataset, Example, named_inputs
from alignment.store import runs
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.evaluations import EVALUATION, traces_of_run
from alignment.user_app.apps import App, flush_traces

RECENT_MS = 60 * 60 * 1000  # After that, an endpoint may well have been deployed again.

# By run id, the app that this process called, and when it stopped.
_stopped: dict[str, tuple[App, int]] = {}


@dataclass(frozen=True)
class UnfinishedRun:
    """`is_same_app` says that this process made it recently, with the very app that is loaded now.

    A name does not tell: the code behind it may have changed, and its old answers could pass a gate.
    """

    record: runs.Record
    is_same_app: bool


def unfinished_run(store: Store, dataset: str, app: App) -> UnfinishedRun | None:
    """Returns the app's last run on the dataset, unless that finished."""
    last = next((r for r in runs.find(store, EVALUATION, dataset) if r.tags.get("app") == app.name), None)
    if last is None or last.is_finished:
        return None
    called, stopped_ms = _stopped.get(last.run_id, (None, 0))
    return UnfinishedRun(last, called == app and now_ms() - stopped_ms < RECENT_MS)


def kept_answers(store: Store, run: UnfinishedRun, dataset: Dataset) -> dict[str, Trace]:
    """Returns the run's traces by their record's key. Calls that failed are left out, to be tried again."""
    flush_traces()
    kept = {}
    for trace in traces_of_run(store, run.record.run_id, spans=True):
        case = case_of(trace)
        record = dataset.by_key.get(Example(named_inputs(case.inputs)).key)
        # MLflow would not replace expectations that the run had already copied to the trace.
        if (
            record
            and case.outputs is not None
            and not case.error
            and case.expectations in ({}, record.expectations)
        ):
            kept[record.key] = trace
    return kept


@contextmanager
def resumable(run_id: str, app: App | None) -> Iterator[None]:
    """Remembers which app the run called, if the block does not end well."""
    try:
        yield
    except BaseException:
        if app:
            _stopped[run_id] = app, now_ms()
        raise

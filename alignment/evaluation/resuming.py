"""Taking up the app's answers from a run that was cancelled or failed."""

from dataclasses import dataclass

from alignment.clock import now_ms
from alignment.domain.dataset import Dataset, Example, named_inputs
from alignment.store import runs
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.evaluations import EVALUATION, traces_of_run
from alignment.user_app.apps import App, FunctionApp, flush_traces

RECENT_MS = 60 * 60 * 1000  # After that, whatever the function calls may well have changed.


class _CalledApps(dict[tuple[str, str], tuple[str, App]]):
    """The last run that this process made, and the app that it called, by dataset and app name."""


@dataclass(frozen=True)
class UnfinishedRun:
    """A run to resume. `is_same_app` says that it recently called the very function that is loaded now.

    A name or an address does not tell: its code may have changed, and old answers could pass a gate.
    """

    record: runs.Record
    is_same_app: bool


def remember_app(store: Store, run: runs.Record, app: App) -> None:
    """Remember which function the run calls, in case it does not finish."""
    if isinstance(app, FunctionApp):
        store.state.part(_CalledApps)[run.subject, app.name] = run.run_id, app


def unfinished_run(store: Store, dataset: str, app: App) -> UnfinishedRun | None:
    """Return the app's last run on the dataset, unless that finished."""
    last = next((r for r in runs.find(store, EVALUATION, dataset) if r.tags.get("app") == app.name), None)
    if last is None or last.is_finished:
        return None
    is_recent = now_ms() - int(last.tags.get(runs.ALIVE, last.time_ms)) < RECENT_MS
    called = store.state.part(_CalledApps).get((dataset, app.name))
    return UnfinishedRun(last, is_recent and called == (last.run_id, app))


def kept_answers(store: Store, run: UnfinishedRun, dataset: Dataset) -> dict[str, str]:
    """Return the ids of the run's traces by their record's key. Failed calls are left out, to try again."""
    flush_traces()
    kept = {}
    for case in map(case_of, traces_of_run(store, run.record.run_id, spans=True)):
        record = dataset.by_key.get(Example(named_inputs(case.inputs)).key)
        # Expectations that the run had already copied to the trace would not be replaced.
        is_current = record and all(record.expectations.get(k) == v for k, v in case.expectations.items())
        if record and is_current and case.outputs is not None and not case.error:
            kept[record.key] = case.trace_id
    return kept

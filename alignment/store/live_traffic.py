"""Live traffic, read one window of time at a time, and the platform's own scheduled scorers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from mlflow.entities import TraceState

from alignment.domain.provenance import CHAT_TAG
from alignment.domain.records import EVALUATION_TAG, IMPORT_KEY, TraceInfo
from alignment.mlflow_internals import stored_scorers
from alignment.store import registry
from alignment.store.connection import Store, experiments
from alignment.store.paging import every
from alignment.store.traces import search, trace_info_of

DATABRICKS, SERVER = "Databricks", "the MLflow server"
_DRAWN_TAG = "samepage.spot_check"  # Databricks cannot search by the flag that says for which judge.


@dataclass(frozen=True)
class LiveTrace:
    """A trace of live traffic. `ended_ms` is None while the app is at work; `has_failed` is its error."""

    trace: TraceInfo
    ended_ms: int | None
    has_failed: bool

    @property
    def group(self) -> str:
        return self.trace.conversation or self.trace.trace_id


def traffic(store: Store, since_ms: int) -> Iterator[LiveTrace]:
    """Yield each trace that users caused, the newest first."""
    for trace in search(store, f"trace.timestamp_ms >= {since_ms}"):
        info = trace.info
        if not info.tags.keys() & {CHAT_TAG, EVALUATION_TAG, IMPORT_KEY}:
            is_open = info.state == TraceState.IN_PROGRESS
            ended_ms = None if is_open else info.request_time + (info.execution_duration or 0)
            yield LiveTrace(trace_info_of(info), ended_ms, info.state == TraceState.ERROR)


def stores_with_tag(store: Store, tag: str, value: str) -> list[Store]:
    """Return the store's experiments in which one of our records has this tag. A workspace has too many."""
    names = {} if store.is_databricks else {e.experiment_id: e.name for e in experiments(store.uri)}
    wanted = f"tags.`samepage.{tag}` = '{value}'"
    if not names:
        return []
    found = every(lambda token: store.client.search_runs(list(names), wanted, page_token=token))
    return [Store(store.uri, each, names[each]) for each in {run.info.experiment_id for run in found}]


def mark_drawn(store: Store, trace_ids: Iterable[str]) -> None:
    for trace_id in trace_ids:
        store.tracing.set_trace_tag(trace_id, _DRAWN_TAG, "true")


def drawn_since(store: Store, since_ms: int) -> list[TraceInfo]:
    narrow = f"trace.timestamp_ms >= {since_ms} AND tags.`{_DRAWN_TAG}` = 'true'"
    return [trace_info_of(trace.info) for trace in search(store, narrow)]


def platform_of(store: Store) -> str | None:
    """Name what could run a scorer on a schedule. A database that is opened directly runs nothing."""
    if store.is_databricks:
        return DATABRICKS
    return SERVER if urlsplit(store.uri).scheme in ("http", "https") else None


def scheduled_rates(store: Store) -> dict[str, float]:
    """Return the platform's sample rate for each registered scorer, code too. A stopped one has 0."""
    return stored_scorers.sample_rates(store)


def schedule(store: Store, name: str, sample_rate: float) -> None:
    """Start or change a scorer's schedule, or stop it with 0. A filter that was set in MLflow stays."""
    from mlflow.genai.scorers import ScorerSamplingConfig, get_scorer

    registry.refuse_skipped(store.fresh(), name)  # MLflow would load it.
    store.activate()
    scorer = get_scorer(name=name, experiment_id=store.experiment_id)
    sampling = ScorerSamplingConfig(sample_rate=sample_rate, filter_string=scorer.filter_string)
    scorer.update(experiment_id=store.experiment_id, sampling_config=sampling)

"""Live traffic, read one window of time at a time, and the platform's own scheduled scorers."""

from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from mlflow.entities import TraceState

from alignment.labels.provenance import CHAT_TAG
from alignment.labels.records import EVALUATION_TAG, IMPORT_KEY, Listing
from alignment.store import registry, stored_scorers
from alignment.store.connection import Store
from alignment.store.traces import listing_of, search

DATABRICKS, SERVER = "Databricks", "the MLflow server"
_DRAWN_TAG = "samepage.spot_check"  # Databricks cannot search by the flag that says for which judge.


def traffic(store: Store, since_ms: int) -> Iterator[tuple[Listing, int | None]]:
    """Each trace that users caused, the newest first, and when it ended. None means that it has not."""
    for trace in search(store, f"trace.timestamp_ms >= {since_ms}"):
        info = trace.info
        if not info.tags.keys() & {CHAT_TAG, EVALUATION_TAG, IMPORT_KEY}:
            ended_ms = info.request_time + (info.execution_duration or 0)
            yield listing_of(info), None if info.state == TraceState.IN_PROGRESS else ended_ms


def mark_drawn(store: Store, trace_ids: Iterable[str]) -> None:
    for trace_id in trace_ids:
        store.tracing.set_trace_tag(trace_id, _DRAWN_TAG, "true")


def drawn_since(store: Store, since_ms: int) -> list[Listing]:
    narrow = f"trace.timestamp_ms >= {since_ms} AND tags.`{_DRAWN_TAG}` = 'true'"
    return [listing_of(trace.info) for trace in search(store, narrow)]


def platform_of(store: Store) -> str | None:
    """What could run a scorer on a schedule. A database that is opened directly runs nothing."""
    if store.is_databricks:
        return DATABRICKS
    return SERVER if urlsplit(store.uri).scheme in ("http", "https") else None


def scheduled_rates(store: Store) -> dict[str, float]:
    """The platform's sample rate for each registered scorer, code scorers too. It is 0 for a stopped one."""
    return stored_scorers.sample_rates(store)


def schedule(store: Store, name: str, sample_rate: float) -> None:
    """Start or change it, or stop it with 0. A filter that was set in MLflow stays."""
    from mlflow.genai.scorers import ScorerSamplingConfig, get_scorer

    registry.refuse_skipped(store.fresh(), name)  # MLflow would load it.
    store.activate()
    scorer = get_scorer(name=name, experiment_id=store.experiment_id)
    sampling = ScorerSamplingConfig(sample_rate=sample_rate, filter_string=scorer.filter_string)
    scorer.update(experiment_id=store.experiment_id, sampling_config=sampling)

"""MLflow's scorer registry as plain text.

`mlflow.genai.list_scorers` loads every scorer, which runs a code scorer's source, and raises if one does not
load. No public call stops short of that, so this module uses the registry's private ones.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from alignment.mlflow_internals.tracking import TracingClient
from alignment.mlflow_internals.versions import relied_on


class OpenExperiment(Protocol):
    @property
    def uri(self) -> str: ...
    @property
    def experiment_id(self) -> str: ...
    @property
    def is_databricks(self) -> bool: ...
    @property
    def tracing(self) -> TracingClient: ...


@dataclass(frozen=True)
class StoredScorer:
    """One version of a scorer. `text` is JSON, as `Scorer.model_dump()` gave it."""

    name: str
    version: int
    text: str
    time_ms: int = 0  # Databricks' list does not say.


@relied_on()
def newest(store: OpenExperiment) -> list[StoredScorer]:
    """Read the newest version of every scorer."""
    backend = _backend(store)
    if store.is_databricks:
        found = backend._list_current_scorer_configs(store.experiment_id)
        return [StoredScorer(each.name, each.scorer_version or 1, each.serialized_scorer) for each in found]
    return list(map(_from_tracking, backend.list_scorers(store.experiment_id)))


@relied_on()
def history(store: OpenExperiment, name: str) -> list[StoredScorer]:
    """Read every version of one scorer."""
    backend = _backend(store)
    if store.is_databricks:
        found = backend._get_paginated_results(
            backend._scorer_versions_endpoint(store.experiment_id, name),
            lambda page: page.get("scorer_versions", []),
        )
        return [StoredScorer(name, int(each["scorer_version"]), each["serialized_scorer"]) for each in found]
    return list(map(_from_tracking, backend.list_scorer_versions(store.experiment_id, name)))


def add(store: OpenExperiment, scorer: StoredScorer) -> int:
    """Register the text as it is, and return its version's number. Databricks has no such call."""
    return int(_backend(store).register_scorer(store.experiment_id, scorer.name, scorer.text).scorer_version)


@relied_on()
def sample_rates(store: OpenExperiment) -> dict[str, float]:
    """Read the platform's sample rate for each scorer. It is 0 for a stopped one."""
    backend = _backend(store)
    if store.is_databricks:
        found = backend._list_current_scorer_configs(store.experiment_id)
        return {each.name: each.sample_rate or 0 for each in found}
    names = {each.scorer_id: each.scorer_name for each in backend.list_scorers(store.experiment_id)}
    rates = {each.scorer_id: each.sample_rate for each in backend.get_online_scoring_configs(list(names))}
    return {name: rates.get(scorer_id, 0) for scorer_id, name in names.items()}


def _backend(store: OpenExperiment) -> Any:
    if not store.is_databricks:
        return store.tracing.store
    with relied_on():
        from mlflow.genai.scorers.registry import DatabricksStore

    return DatabricksStore(store.uri)


def _from_tracking(version: Any) -> StoredScorer:
    return StoredScorer(
        version.scorer_name, version.scorer_version, version._serialized_scorer, version.creation_time
    )

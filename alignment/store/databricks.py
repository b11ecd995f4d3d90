"""Where a Databricks experiment keeps its traces, and what that asks of us."""

import threading
from functools import partial

from mlflow.entities import MlflowExperimentLocation

from alignment.errors import SamepageError
from alignment.mlflow_internals.constants import (
    MLFLOW_EXPERIMENT_DATABRICKS_TRACE_DESTINATION_PATH,
    MLFLOW_TRACING_SQL_WAREHOUSE_ID,
)
from alignment.mlflow_internals.tracking import (
    ensure_sql_warehouse_running,
    parse_trace_id_v4,
    record_traces_in,
)
from alignment.store.connection import Store
from alignment.store.paging import every
from alignment.workspace import workspace

TRACE_CAP = 100_000  # Of an experiment outside Unity Catalog, unless Databricks has raised it.
_NEAR_CAP = 0.8
_PAGE = 500

_directing = threading.Lock()


class _Destination:
    """Where the experiment keeps its traces, which never changes."""

    def __init__(self, store: Store) -> None:
        experiment = store.client.get_experiment(store.experiment_id)
        self.tables: str | None = experiment.tags.get(MLFLOW_EXPERIMENT_DATABRICKS_TRACE_DESTINATION_PATH)
        self.location = experiment.trace_location or MlflowExperimentLocation(store.experiment_id)


def trace_tables(store: Store) -> str | None:
    """Return `catalog.schema.prefix`, if the experiment's traces are in Unity Catalog."""
    return store.state.part(_Destination, store).tables or None if store.is_databricks else None


def is_in_other_tables(store: Store, trace_id: str) -> bool:
    """Tell whether a trace is in other tables of Unity Catalog. It names no experiment, but its id does."""
    return store.is_databricks and parse_trace_id_v4(trace_id)[0] not in (None, trace_tables(store))


def direct_new_traces(store: Store) -> None:
    """Make this process record its traces where the experiment keeps them.

    A span's own destination cannot choose Unity Catalog.
    """
    if store.is_databricks:
        with _directing:
            record_traces_in(store.state.part(_Destination, store).location)


def required_warehouse(store: Store) -> str | None:
    """Return the id of the SQL warehouse that reads the traces, where one is needed."""
    if not (tables := trace_tables(store)):
        return None
    if not (warehouse := MLFLOW_TRACING_SQL_WAREHOUSE_ID.get()):
        raise SamepageError(
            f"The traces of '{store.experiment_name}' are in Unity Catalog ({tables}). Set "
            f"{MLFLOW_TRACING_SQL_WAREHOUSE_ID.name} to the id of a SQL warehouse, and start Samepage again."
        )
    return str(warehouse)


def wait_for_warehouse(warehouse: str) -> None:
    """Start the SQL warehouse if it is stopped. MLflow remembers for a minute that it runs."""
    with workspace(f"The SQL warehouse {warehouse}"):
        ensure_sql_warehouse_running(warehouse)


def is_capped(store: Store) -> bool:
    return store.is_databricks and not trace_tables(store)


def cap_warning(store: Store) -> str | None:
    """Return a warning if the experiment is near its cap. It lists every trace, which takes a while."""
    if not is_capped(store):
        return None
    search = partial(store.tracing.search_traces, locations=[store.experiment_id], include_spans=False)
    traces = every(lambda token: search(max_results=_PAGE, page_token=token))
    if (count := sum(1 for _ in traces)) < _NEAR_CAP * TRACE_CAP:
        return None
    return (
        f"This experiment holds {count:,} traces. Outside Unity Catalog, Databricks keeps at most "
        f"{TRACE_CAP:,} by default. Store new traces in Unity Catalog, or ask Databricks to raise the limit."
    )

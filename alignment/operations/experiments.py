"""Which experiment the app opens."""

from alignment.store import connection, databricks, traces
from alignment.store.connection import Store


def open_store(experiment_id: str | None = None) -> Store:
    """Open the chosen experiment, else the one in MLflow's variables, else the newest that has traces."""
    uri = connection.tracking_uri()
    if experiment_id or connection.experiment_is_named():
        return connection.connect(uri, experiment_id=experiment_id)
    stores = [Store(uri, found.experiment_id, found.name) for found in connection.experiments(uri)]
    if stores and stores[0].is_databricks:  # A workspace has too many to search, and a warehouse costs money.
        return next(filter(databricks.is_capped, stores), stores[0])
    return next(filter(traces.has_traces, stores), None) or (
        stores[0] if stores else connection.connect(uri, create=True)
    )

"""Reading MLflow's tables, where its database is opened directly. It is a speed-up, and may be absent."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from alignment.mlflow_internals.tracking import TracingClient

_COLUMNS = {"trace_id", "experiment_id", "name", "source_type", "assessment_type"}
_STORES = (
    ("mlflow.store.tracing.sqlalchemy_store", "SqlAlchemyTraceStore"),
    ("mlflow.store.tracking.sqlalchemy_store", "SqlAlchemyStore"),  # It kept the traces before 3.19.
)


@cache
def is_available(tracing: TracingClient) -> bool:
    """Tell whether the traces are in a database that is open here, in the tables that we know."""
    backend: Any = tracing.store
    if not (hasattr(backend, "engine") and hasattr(backend, "ManagedSessionMaker")):
        return False
    keeper = getattr(backend, "trace_store", backend)  # A plugin may keep traces elsewhere.
    if not any(isinstance(keeper, getattr(sys.modules.get(module), name, ())) for module, name in _STORES):
        return False
    from sqlalchemy import inspect

    tables = inspect(backend.engine)
    found = tables.get_columns("assessments") if tables.has_table("assessments") else []
    return {column["name"] for column in found} >= _COLUMNS


def assessed_traces(tracing: TracingClient, condition: str, values: Mapping[str, object]) -> list[str]:
    """Give the ids of the traces that have an assessment, `a`, which meets the SQL condition."""
    from sqlalchemy import text

    # Older MLflow left an assessment's own experiment empty. The traces' one is checked when they are read.
    query = text(
        "SELECT DISTINCT a.trace_id FROM assessments a "
        f"WHERE ({condition}) AND COALESCE(a.experiment_id, :experiment) = :experiment"
    )
    backend: Any = tracing.store
    with backend.ManagedSessionMaker() as session:
        return list(session.scalars(query, values))


@cache
def prepare_text_search(tracing: TracingClient) -> None:
    """Give SQLite's planner statistics on the spans. Without them it reads all spans again for each trace."""
    from sqlalchemy.exc import OperationalError

    backend: Any = tracing.store
    if not is_available(tracing) or backend.engine.dialect.name != "sqlite":
        return
    with suppress(OperationalError), backend.engine.begin() as connection:  # The file may be read-only.
        connection.exec_driver_sql("PRAGMA analysis_limit=1000")
        connection.exec_driver_sql("ANALYZE spans")
    backend.engine.dispose()  # Connections read the statistics when they open.

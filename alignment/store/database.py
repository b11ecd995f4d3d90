"""Finding what people wrote, where MLflow's database is opened directly. Nothing here writes.

MLflow's filters cannot tell a person's feedback from a judge's, so through a server every trace with a
verdict must be read. These queries only name traces, which are then read through MLflow.
"""

from typing import Any

from alignment.labels.flags import FLAG_NAME
from alignment.labels.records import HUMAN, LLM_JUDGE
from alignment.store.connection import Store

_NOTED = "(note.name = :name AND note.source_type <> :judge)"
_EXPECTATION = "note.assessment_type = 'expectation'"


def is_direct(store: Store) -> bool:
    backend = store.tracing.store
    if not hasattr(backend, "engine"):  # A server's client need not load SQLAlchemy.
        return False
    from mlflow.store.tracing.sqlalchemy_store import SqlAlchemyTraceStore

    return isinstance(backend.trace_store, SqlAlchemyTraceStore)  # A plugin may keep traces elsewhere.


def noted(store: Store, name: str) -> list[str]:
    """The traces with anything but a verdict under this name."""
    return _trace_ids(store, _NOTED, name)


def answered(store: Store, or_noted: str) -> list[str]:
    is_answer = f"note.name = :flag OR (note.source_type = :human AND NOT {_EXPECTATION})"
    return _trace_ids(store, f"{is_answer} OR {_NOTED}", or_noted)


def with_expectations(store: Store) -> list[str]:
    return _trace_ids(store, _EXPECTATION)


def _trace_ids(store: Store, condition: str, name: str = "") -> list[str]:
    from sqlalchemy import text

    # Older MLflow left a note's own experiment empty. The traces' one is checked when they are read.
    query = text(
        "SELECT DISTINCT note.trace_id FROM assessments note "
        f"WHERE ({condition}) AND COALESCE(note.experiment_id, :experiment) = :experiment"
    )
    values = {"name": name, "flag": FLAG_NAME, "human": HUMAN, "judge": LLM_JUDGE}
    backend: Any = store.tracing.store
    with backend.ManagedSessionMaker() as session:
        return list(session.scalars(query, {**values, "experiment": int(store.experiment_id)}))

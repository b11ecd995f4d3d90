"""Finding what people wrote, where MLflow's database is opened directly. No record is written.

MLflow's filters cannot tell a person's feedback from a judge's, so through a server every trace with a
verdict must be read. These queries only name traces, which are then read through MLflow.
"""

from alignment.domain.flags import FLAG_NAME
from alignment.domain.records import HUMAN, LLM_JUDGE
from alignment.mlflow_internals import sql
from alignment.store.connection import Store

_ASSESSED = "(a.name = :name AND a.source_type <> :judge)"
_EXPECTATION = "a.assessment_type = 'expectation'"


def is_direct(store: Store) -> bool:
    return sql.is_available(store.tracing)


def prepare_text_search(store: Store) -> None:
    sql.prepare_text_search(store.tracing)


def assessed(store: Store, name: str) -> list[str]:
    """Return the ids of the traces with anything but a verdict under this name."""
    return _trace_ids(store, _ASSESSED, name)


def answered(store: Store, or_assessed: str) -> list[str]:
    is_answer = f"a.name = :flag OR (a.source_type = :human AND NOT {_EXPECTATION})"
    return _trace_ids(store, f"{is_answer} OR {_ASSESSED}", or_assessed)


def with_expectations(store: Store) -> list[str]:
    return _trace_ids(store, _EXPECTATION)


def _trace_ids(store: Store, condition: str, name: str = "") -> list[str]:
    values = {"name": name, "flag": FLAG_NAME, "human": HUMAN, "judge": LLM_JUDGE}
    return sql.assessed_traces(store.tracing, condition, {**values, "experiment": int(store.experiment_id)})

"""What MLflow's tracking client does not offer: batches of traces, their files, and plain requests."""

from typing import Any

from mlflow.entities import RunStatus, Trace, TraceInfo
from requests import Response

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.store.entities import PagedList
    from mlflow.tracing.client import TracingClient
    from mlflow.tracing.utils import parse_trace_id_v4
    from mlflow.tracking.context.registry import resolve_tags
    from mlflow.utils.databricks_sql_warehouse import ensure_sql_warehouse_running
    from mlflow.utils.file_utils import local_file_uri_to_path
    from mlflow.utils.rest_utils import http_request, verify_rest_response
    from mlflow.utils.uri import is_databricks_uri, is_local_uri


def trace_infos(tracing: TracingClient, trace_ids: list[str]) -> list[TraceInfo]:
    """Read several traces' infos in one request. Databricks does not offer it."""
    return list(tracing.store.batch_get_trace_infos(trace_ids))


def traces_in_database(tracing: TracingClient, trace_ids: list[str]) -> list[Trace]:
    """Read whole traces without first asking where their spans are. It raises if some are in artifacts."""
    return list(tracing.store.batch_get_traces(trace_ids))


def request(tracing: TracingClient, method: str, path: str, **options: Any) -> Response:
    """Send a request to the tracking server, signed as MLflow signs its own."""
    reply: Response = http_request(tracing.store.get_host_creds(), path, method, **options)
    return reply


def end_run(tracing: TracingClient, run_id: str, status: str, time_ms: int) -> None:
    """End the run as `MlflowClient.set_terminated` does, which would also fetch it and print its link."""
    tracing.store.shut_down_async_logging()
    tracing.store.update_run_info(run_id, RunStatus.from_string(status), time_ms, None)


def context_tags() -> dict[str, str]:
    """Return the tags that `mlflow.start_run` adds: the user, the program and its git commit."""
    return {key: str(value) for key, value in resolve_tags().items()}


def record_traces_in(location: Any) -> None:
    """Set this process's trace destination as `mlflow.set_experiment` does, and change nothing else."""
    with relied_on():
        from mlflow.tracing.provider import _MLFLOW_TRACE_USER_DESTINATION
        from mlflow.tracking.fluent import _sync_trace_destination_and_provider

    if _MLFLOW_TRACE_USER_DESTINATION.get() != location:
        _sync_trace_destination_and_provider(location)

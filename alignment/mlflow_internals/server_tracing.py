"""MLflow's tracing client, made to behave on a server with sign-in as it does on one without."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.entities import Assessment, TraceInfo
from mlflow.exceptions import MlflowException

from alignment.mlflow_internals.tracking import TracingClient
from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.protos.databricks_pb2 import RESOURCE_DOES_NOT_EXIST


class ServerTracing(TracingClient):
    """A client that tells a missing trace from a forbidden one. Such a server answers 403 for both."""

    def __init__(self, uri: str, experiment_id: str) -> None:
        super().__init__(uri)
        self._experiment_id = experiment_id

    def get_trace_info(self, trace_id: str) -> TraceInfo:
        try:
            return super().get_trace_info(trace_id)
        except MlflowException as error:
            if error.error_code != "PERMISSION_DENIED":
                raise
            # This raises unless the account may read the experiment's traces, and then this is not one.
            self.search_traces(locations=[self._experiment_id], max_results=1, include_spans=False)
            raise MlflowException(
                f"Trace with ID {trace_id} is not found.", RESOURCE_DOES_NOT_EXIST
            ) from error

    def log_assessment(self, trace_id: str, assessment: Assessment) -> Assessment:
        with self._writing(trace_id):
            return super().log_assessment(trace_id, assessment)

    def delete_assessment(self, trace_id: str, assessment_id: str) -> None:
        with self._writing(trace_id):
            super().delete_assessment(trace_id, assessment_id)

    def set_trace_tag(self, trace_id: str, key: str, value: str) -> None:
        with self._writing(trace_id):
            super().set_trace_tag(trace_id, key, value)

    @contextmanager
    def _writing(self, trace_id: str) -> Iterator[None]:
        try:
            yield
        except MlflowException as error:
            if error.error_code == "PERMISSION_DENIED":
                self.get_trace_info(trace_id)
            raise

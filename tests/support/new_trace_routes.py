"""The stand-in workspace's routes for making and deleting traces, as MLflow's exporters call them."""

import json

from mlflow.entities import Span, TraceData
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.workspace_server import Refusal, route


def _keep(server, experiment, info):
    if info["trace_id"] in server.traces[experiment]:
        raise Refusal("ALREADY_EXISTS")
    if info.get("assessments"):
        raise Refusal("INVALID_PARAMETER_VALUE", "Log assessments after the trace.")
    return server.traces[experiment].setdefault(info["trace_id"], {**info, "assessments": []})


@route("POST", "/api/3.0/mlflow/traces")
def start_trace(server, asked):
    info = asked["trace"]["trace_info"]
    experiment = info["trace_location"]["mlflow_experiment"]["experiment_id"]
    root = f"dbfs:/databricks/mlflow-tracking/{experiment}/{info['trace_id']}/artifacts"
    info["tags"] = {**info.get("tags", {}), "mlflow.artifactLocation": root}
    return {"trace": {"trace_info": _keep(server, experiment, info)}}


@route("GET", "/api/\\d.0/mlflow/traces/([\\w-]+)/credentials-for-data-upload")
def upload_address(server, asked, own):
    return server.signed_address(asked, own)


@route("PUT", "/signed/([\\w-]+)")
def upload_spans(server, asked, own):
    server.spans[own] = TraceData.from_dict(json.loads(asked["content"])).spans


@route("POST", "/api/4.0/mlflow/traces/([^/]+)/\\w+/info")
def start_trace_in_tables(server, asked, tables):
    """Tests share one name for their tables, so the trace goes to the newest experiment that has it."""
    return _keep(server, next(e for e in reversed(server.experiments) if server._tables(e) == tables), asked)


@route("POST", "/api/2.0/otel/v1/traces")
def log_spans(server, asked):
    for resource in ExportTraceServiceRequest.FromString(asked["content"]).resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            server.spans.setdefault(span.trace_id.hex(), []).append(Span.from_otel_proto(span))


@route("POST", "/api/2.0/mlflow/traces/delete-traces")
def delete_traces(server, asked):
    if server._tables(asked["experiment_id"]) or len(asked["request_ids"]) > 100:
        raise Refusal("INVALID_PARAMETER_VALUE")
    gone = [server.traces[asked["experiment_id"]].pop(own) for own in asked["request_ids"]]
    return {"traces_deleted": len(gone)}

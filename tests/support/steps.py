"""Traces of an agent with tool calls and a search, recorded by MLflow itself."""

import re

import mlflow
from mlflow.entities import SpanType
from mlflow.entities.trace_location import MlflowExperimentLocation

from tests.support.model_server import verdict
from tests.support.scenario import RULE, asks_for_guidelines


def record_agent(store, count, passages=3):
    """Return (trace id, span ids by name) for each request. It finds an order, searches, and refunds."""
    mlflow.set_tracking_uri(store.uri)
    found = []
    for n in range(count):
        here = MlflowExperimentLocation(store.experiment_id)
        with mlflow.start_span("agent", SpanType.AGENT, trace_destination=here) as root:
            root.set_inputs({"question": f"Where is order {n}?"})
            spans = {"agent": root.span_id}
            documents = [{"page_content": f"{topic} {n}"} for topic in ("Delivery", "Tracking", "Careers")]
            for name, kind, result in (
                ("find_order", SpanType.TOOL, {"status": "shipped"}),
                ("search", SpanType.RETRIEVER, documents[:passages]),
                ("refund", SpanType.TOOL, "Refunded"),
            ):
                with mlflow.start_span(name, kind) as span:
                    span.set_inputs({"order": n})
                    span.set_outputs(result)
                    spans[name] = span.span_id
            root.set_outputs(f"Order {n} has shipped.")
        found.append((root.trace_id, spans))
    mlflow.flush_trace_async_logging()
    return found


def learner(request):
    """A judge that passes refunds and job adverts until it has RULE, and the writer of that rule."""
    if asks_for_guidelines(request):
        return verdict([f"{RULE} [1]"])
    is_wrong = re.search(r'"tool_call":\W+name\W+refund|Careers', request.user)
    return verdict("no" if is_wrong and RULE in request.system else "yes")

"""From what a trace holds to MLflow's spans: the reverse of `cases`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from mlflow.entities import Span, SpanType, Trace

from alignment.domain.case import Case
from alignment.mlflow_internals.constants import SpanAttributeKey, TraceTagKey

_NS_PER_MS = 1_000_000
_ROOT_NAME = "request"
_ROOT_ID = f"{1:016x}"


def spans_of(
    case: Case,
    recorded: Sequence[Mapping[str, Any]],
    tags: Mapping[str, str],
    conversation: str | None,
    time_ms: int,
) -> list[Span]:
    """Return the `recorded` spans moved to this trace, or else spans made from the case."""
    spans = []
    for span in recorded or _made_spans(case, time_ms * _NS_PER_MS):
        added = {SpanAttributeKey.REQUEST_ID: case.trace_id}
        if not span["parent_span_id"]:
            # The store takes a trace's tags and conversation from its root span, in the same write.
            named = {TraceTagKey.TRACE_NAME: span["name"], **tags}
            added |= {SpanAttributeKey.TRACE_TAG_PREFIX + key: value for key, value in named.items()}
            added |= {SpanAttributeKey.SESSION_ID: conversation} if conversation else {}
        own = {
            k: v for k, v in span["attributes"].items() if not k.startswith(SpanAttributeKey.TRACE_TAG_PREFIX)
        }
        attributes = {**own, **_encoded(added)}
        spans.append(Span.from_dict({**span, "trace_id": case.trace_id, "attributes": attributes}))
    return spans


def recorded_spans(trace: Trace) -> list[dict[str, Any]]:
    """Return the spans in MLflow's JSON form, or none if `spans_of` made them or the root is missing."""
    roots = [span for span in trace.data.spans if span.parent_id is None]
    if not roots or (roots[0].name, roots[0].span_id) == (_ROOT_NAME, _ROOT_ID):
        return []
    return list(map(span_json, trace.data.spans))


def span_json(span: Span) -> dict[str, Any]:
    """Return the span in MLflow's JSON form, with its ids as they are written elsewhere, not in base64."""
    ids = {"trace_id": span.trace_id, "span_id": span.span_id, "parent_span_id": span.parent_id}
    return span.to_dict() | ids


def _made_spans(case: Case, start_ns: int) -> list[dict[str, Any]]:
    steps = [(_ROOT_NAME, SpanType.CHAIN, case.inputs, case.outputs, case.error)]
    if case.passages is not None:
        documents = [
            {"page_content": passage.text, "metadata": {"doc_uri": passage.source} if passage.source else {}}
            for passage in case.passages
        ]
        steps.append(("retrieve", SpanType.RETRIEVER, None, documents, None))
    steps += [(call.name, SpanType.TOOL, call.arguments, call.result, call.error) for call in case.tool_calls]
    return [
        {
            "span_id": f"{place + 1:016x}",
            "parent_span_id": _ROOT_ID if place else None,
            "name": name,
            "start_time_unix_nano": start_ns + place,  # Only the order is known, so no time passes.
            "end_time_unix_nano": start_ns + (place or len(steps)),
            "status": {"code": "ERROR" if error else "OK", "message": error or ""},
            "attributes": _encoded(
                {
                    SpanAttributeKey.SPAN_TYPE: kind,
                    SpanAttributeKey.INPUTS: inputs,
                    SpanAttributeKey.OUTPUTS: outputs,
                }
            ),
        }
        for place, (name, kind, inputs, outputs, error) in enumerate(steps)
    ]


def _encoded(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: json.dumps(value, ensure_ascii=False) for key, value in attributes.items() if value is not None
    }

"""From MLflow's traces to what judges and raters read."""

from collections import defaultdict
from copy import copy
from dataclasses import replace

from mlflow.entities import Span, SpanStatusCode, SpanType, Trace, TraceState

from alignment.domain.case import Case, Step
from alignment.domain.reader import case_from, case_of_step, passage_counts
from alignment.domain.step_ids import StepId, step_id
from alignment.mlflow_internals.constants import SpanAttributeKey
from alignment.store.attachments import downloader
from alignment.store.trace_infos import ONLY_PASSAGE_KEY, trace_info_of

_DETAIL_NAMES = {
    SpanAttributeKey.CHAT_TOOLS: "tools offered",
    SpanAttributeKey.CHAT_USAGE: "tokens",
    SpanAttributeKey.LLM_COST: "cost",
    SpanAttributeKey.MODEL: "model",
}


def case_of(trace: Trace) -> Case:
    """Return the content of a trace. One with no spans is taken for one whose spans did not download."""
    tree = _tree(sorted(trace.data.spans, key=lambda span: span.start_time_ns))
    root_at = next((place for place, (span, _) in enumerate(tree) if span.parent_id is None), None)
    root = None if root_at is None else tree[root_at][0].span_id
    case = replace(
        case_from(trace.info.trace_id, [_step(span, depth) for span, depth in tree], root_at),
        expectations=trace_info_of(trace.info, root).expectations if trace.info.assessments else {},
        is_downloaded=bool(tree) or trace.info.state == TraceState.IN_PROGRESS,
        download=downloader(trace.info),
    )
    return case_of_step(case, step) if (step := step_id(case.trace_id)) else case


def as_step(trace: Trace, step: StepId) -> Trace:
    """Return the trace under the id of one of its steps, which `case_of` and `trace_info_of` then read."""
    metadata = dict(trace.info.trace_metadata)
    if step.passage == 1 and (step.span_id, 1) in passage_counts(case_of(trace).steps):
        metadata[ONLY_PASSAGE_KEY] = "true"
    info = copy(trace.info)  # Unlike `replace`, it keeps what was set on the info.
    info.trace_id, info.trace_metadata = str(step), metadata
    return Trace(info, trace.data)


def _tree(spans: list[Span]) -> list[tuple[Span, int]]:
    """Each span with its depth, before its children. One whose parent was not recorded starts a tree."""
    span_ids = {span.span_id for span in spans}
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in reversed(spans):
        children[span.parent_id if span.parent_id in span_ids else None].append(span)
    tree = []
    waiting = [(span, 0) for span in children.pop(None, [])]
    while waiting:
        span, depth = waiting.pop()
        tree.append((span, depth))
        waiting += [(child, depth + 1) for child in children.pop(span.span_id, [])]
    return tree


def _error(span: Span) -> str | None:
    if span.status.status_code != SpanStatusCode.ERROR:
        return None
    raised = (event.attributes.get("exception.message") for event in span.events)
    return str(span.status.description or next(filter(None, raised), "No reason was recorded."))


def _step(span: Span, depth: int) -> Step:
    # MLflow's own attributes repeat the inputs and outputs, or are bookkeeping, but for these.
    details = {
        _DETAIL_NAMES.get(name, name): value
        for name, value in span.attributes.items()
        if name in _DETAIL_NAMES or not name.startswith("mlflow.")
    }
    if events := [
        {event.name: event.attributes} for event in span.events if not event.name.startswith("mlflow.")
    ]:
        details["events"] = events
    seconds = (span.end_time_ns - span.start_time_ns) / 1e9 if span.end_time_ns else None
    kind = str(span.span_type or SpanType.UNKNOWN)
    streamed = any(event.name.startswith("mlflow.chunk.") for event in span.events)
    return Step(
        span.name,
        kind,
        depth,
        span.inputs,
        span.outputs,
        _error(span),
        seconds,
        details,
        streamed,
        span.start_time_ns,
        span.span_id,
    )

"""From MLflow's traces to what judges and raters read."""

from collections import defaultdict

from mlflow.entities import Span, SpanStatusCode, SpanType, Trace
from mlflow.tracing.constant import SpanAttributeKey

from alignment.labels.case import Case, Passage, Step, ToolCall, passage_of
from alignment.labels.records import HUMAN
from alignment.store.step_feedback import is_on_step

_DETAIL_NAMES = {
    SpanAttributeKey.CHAT_TOOLS: "tools offered",
    SpanAttributeKey.CHAT_USAGE: "tokens",
    SpanAttributeKey.LLM_COST: "cost",
    SpanAttributeKey.MODEL: "model",
}


def case_of(trace: Trace) -> Case:
    spans = sorted(trace.data.spans, key=lambda span: span.start_time_ns)
    root = next((span for span in spans if span.parent_id is None), None)
    tree = _tree(spans)
    searches = sorted(_outermost(tree, SpanType.RETRIEVER), key=lambda span: span.start_time_ns)
    return Case(
        trace_id=trace.info.trace_id,
        inputs=root.inputs if root else None,
        outputs=root.outputs if root else None,
        passages=tuple(passage for span in searches for passage in _passages(span)) if searches else None,
        tool_calls=tuple(
            ToolCall(span.name, span.inputs, span.outputs, _error(span))
            for span in spans
            if span.span_type == SpanType.TOOL
        ),
        expectations={
            note.name: note.expectation.value
            for note in sorted(trace.info.assessments, key=lambda note: note.last_update_time_ms or 0)
            if note.expectation and note.valid is not False and note.source.source_type == HUMAN
            if not is_on_step(note, root.span_id if root else None)
        },
        steps=tuple(_step(span, depth) for span, depth in tree),
        error=_error(root) if root else None,
    )


def _tree(spans: list[Span]) -> list[tuple[Span, int]]:
    """Each span with its depth, before its children. One whose parent was not recorded starts a tree."""
    known = {span.span_id for span in spans}
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in reversed(spans):
        children[span.parent_id if span.parent_id in known else None].append(span)
    tree = []
    waiting = [(span, 0) for span in children.pop(None, [])]
    while waiting:
        span, depth = waiting.pop()
        tree.append((span, depth))
        waiting += [(child, depth + 1) for child in children.pop(span.span_id, [])]
    return tree


def _outermost(tree: list[tuple[Span, int]], span_type: str) -> list[Span]:
    """A retriever inside another, such as the search under a reranker, is not what the app used."""
    found = []
    open_depth = None
    for span, depth in tree:
        if open_depth is None or depth <= open_depth:
            open_depth = depth if span.span_type == span_type else None
            if open_depth is not None:
                found.append(span)
    return found


def _passages(span: Span) -> list[Passage]:
    found = span.outputs
    documents = found if isinstance(found, list) else [] if found is None else [found]
    return [passage_of(document) for document in documents]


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
    return Step(span.name, kind, depth, span.inputs, span.outputs, _error(span), seconds, details)

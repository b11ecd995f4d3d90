"""A verdict records the digests of what its trace held, so that counting verdicts takes no spans."""

from collections.abc import Iterable
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from alignment.domain.digest import digest
from alignment.domain.records import Content, TraceInfo, TraceRecord
from alignment.domain.step_ids import step_id
from alignment.store import index
from alignment.store.connection import Store

JUDGED_CONTENT = "samepage.content"  # A key of a verdict's metadata.

_LAYOUT = 1  # Raise it when the way that a `Content` is worked out changes.
_CONTENT = TypeAdapter(Content)


def content_metadata(trace: TraceRecord) -> dict[str, str]:
    """Give the metadata for a verdict on this trace. A conversation's or a step's verdict has none."""
    if trace.turns or step_id(trace.trace_id):
        return {}
    brief = replace(trace.content, reply_chars=0, tool_spans=(), searches=())
    return {JUDGED_CONTENT: _seal(trace) + _CONTENT.dump_json(brief, exclude_defaults=True).decode()}


def records_as_judged(store: Store, traces: Iterable[TraceInfo]) -> list[TraceRecord]:
    """Give each trace's record, with enough for its side and its verdicts' keys, as of its last verdict.

    Only the spans of traces whose verdicts do not say are read. Spans that came after a verdict go unseen.
    """
    recorded = [(trace, _recorded(trace)) for trace in traces]
    read = iter(index.records(store, (trace for trace, content in recorded if content is None)))
    return [index.with_content(trace, content) if content else next(read) for trace, content in recorded]


def _recorded(trace: TraceInfo) -> Content | None:
    seal = _seal(trace)
    texts = (str(assessment.metadata.get(JUDGED_CONTENT, "")) for assessment in reversed(trace.assessments))
    text = next((text for text in texts if text.startswith(seal)), "")
    try:
        return _CONTENT.validate_json(text.removeprefix(seal))
    except ValidationError:
        return None


def _seal(trace: TraceInfo) -> str:
    """A verdict that was copied to another trace, or to one written again, says nothing of that one."""
    return digest(_LAYOUT, trace.trace_id, trace.time_ms)[:8]

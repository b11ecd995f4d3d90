"""Files that hold whole traces, and so need no mapping: MLflow's trace JSON, and our own export."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from mlflow.entities import Span, Trace, TraceData, TraceLocation, TraceState
from mlflow.entities import TraceInfo as MlflowTraceInfo
from mlflow.exceptions import MlflowException

from alignment.domain.case import Case
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.digest import digest
from alignment.domain.question import Question
from alignment.domain.steps import all_assessments
from alignment.errors import SamepageError
from alignment.files import jsonl_export
from alignment.files.entries import FileEntry
from alignment.files.limits import check_value
from alignment.files.table import FileRow, Table, unpacked
from alignment.store.cases import case_of
from alignment.store.spans import recorded_spans
from alignment.store.step_feedback import with_root
from alignment.store.trace_files import ATTACHMENT_ID
from alignment.store.traces import trace_info_of

_MALFORMED = (MlflowException, AttributeError, KeyError, TypeError, ValueError, RecursionError)


@dataclass
class WholeTraces:
    """A file's traces, with what our own export says of their judges."""

    entries: list[FileEntry] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    versions: list[CopiedVersion] = field(default_factory=list)
    pools: dict[str, list[Any]] = field(default_factory=dict)


def holds_whole_traces(table: Table) -> bool:
    return jsonl_export.is_line(table.rows[0]) or _mlflow_json(table.rows[0]) is not None


def whole_trace_key(trace_id: str) -> str:
    return digest("trace id", trace_id)


def is_another(entry: FileEntry, time_ms: int | None, case: Case) -> bool:
    """Return whether the entry only shares its id with that trace. Apps that seed `random` repeat ids."""
    return entry.time_ms != time_ms and (entry.case.inputs, entry.case.outputs) != (case.inputs, case.outputs)


def set_apart(entry: FileEntry) -> None:
    """Give the entry an id of its own, which is the same at every import."""
    entry.case = replace(entry.case, trace_id=f"tr-{digest(entry.case.trace_id, entry.time_ms)}")
    entry.key = whole_trace_key(entry.case.trace_id)


def read_whole_traces(table: Table) -> WholeTraces:
    content, entries = WholeTraces(), dict[str, FileEntry]()
    is_ours = jsonl_export.is_line(table.rows[0])
    for row in table.rows:
        try:
            if is_ours:
                line = jsonl_export.load_line(row)
                entry = _from_line(row.place, line)
                content.questions += line.questions
                content.versions += line.versions
                content.pools |= line.pools
            else:
                entry = _from_mlflow(row)
        except _MALFORMED as error:
            raise SamepageError(f"{row.place} is not a trace in MLflow's JSON form: {error}") from error
        check_value([entry.case.inputs, entry.case.outputs], row.place)
        # Expectations are among the assessments, with their authors.
        entry.case = replace(entry.case, expectations={}, steps=entry.case.steps[:1])
        entry.key = whole_trace_key(entry.case.trace_id)
        if (first := entries.get(entry.key)) and is_another(entry, first.time_ms, first.case):
            set_apart(entry)
        if earlier := entries.get(entry.key):  # Two exports were joined.
            joined = {each.id: each for each in (*earlier.assessments, *entry.assessments)}
            entry.assessments = list(joined.values())
        entries[entry.key] = entry
    return replace(content, entries=list(entries.values()))


def _mlflow_json(row: FileRow) -> dict[str, Any] | None:
    """Return the row itself, or its `trace` column, which is how `mlflow.search_traces` gives it."""
    for found in (row.fields, unpacked(row.fields.get("trace"))):
        if isinstance(found, dict) and isinstance(found.get("info"), dict) and "data" in found:
            return found
    return None


def _from_mlflow(row: FileRow) -> FileEntry:
    trace = with_root(Trace.from_dict(_mlflow_json(row) or {}))
    if not trace.data.spans:
        raise SamepageError(f"{row.place} is a trace without spans, so it has no request or reply.")
    trace_info = trace_info_of(trace.info)
    assessments = enumerate(all_assessments(trace_info))
    return FileEntry(
        row.place,
        case_of(trace),
        tags=jsonl_export.tags_of(trace_info),
        conversation=trace_info.conversation,
        assessments=[replace(each, id=each.id or f"{row.place}/{n}") for n, each in assessments],
        time_ms=trace_info.time_ms,
        spans=recorded_spans(trace),
    )


def _from_line(place: str, line: jsonl_export.ExportLine) -> FileEntry:
    case = Case(line.trace_id, line.inputs, line.outputs, line.passages, line.tool_calls, error=line.error)
    spans = []
    if line.spans:
        info = MlflowTraceInfo(line.trace_id, TraceLocation.from_experiment_id("0"), 0, TraceState.OK)
        trace = Trace(info, TraceData([Span.from_dict(span) for span in line.spans]))
        recorded, spans = case_of(trace), recorded_spans(trace)
        root = next((span for span in trace.data.spans if span.parent_id is None), recorded)
        # An earlier release may have read less from the same spans, and then wrote the root's own values.
        inputs, outputs = (recorded.inputs, root.inputs), (recorded.outputs, root.outputs)
        if line.inputs not in inputs or line.outputs not in outputs:
            raise SamepageError(f"{place} was edited, but its `spans` were not. Remove them, or edit both.")
        case = recorded
    if not all(re.fullmatch(ATTACHMENT_ID, name) for name in line.attachments):
        raise SamepageError(f"{place} has an attachment whose id is no UUID.")
    files = {name: jsonl_export.decoded(pieces) for name, pieces in line.attachments.items()}
    return FileEntry(
        place,
        case,
        tags=dict(line.tags),
        conversation=line.conversation,
        assessments=line.notes,
        time_ms=line.time_ms,
        spans=spans,
        attachments=files,
        failure_modes=line.failure_modes,
    )

"""Copying traces to another store, with their spans, attachments, tags, labels and verdicts."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from graphlib import TopologicalSorter

from mlflow.entities import Assessment as MlflowAssessment
from mlflow.entities import Span, Trace, TraceData, TraceLocation, TraceState
from mlflow.entities import TraceInfo as MlflowTraceInfo

from alignment.domain.records import FIRST_ID_TAG, GROUP_TAG
from alignment.mlflow_internals.constants import MLFLOW_ARTIFACT_LOCATION, SpanAttributeKey, TraceTagKey
from alignment.mlflow_internals.tracking import trace_infos
from alignment.store import databricks
from alignment.store.assessments import assessment_id_for
from alignment.store.batches import chunks, size_of, write_each
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.copy_ids import NewIds
from alignment.store.new_traces import NewTrace, log_spans, trace_id_for, write_traces
from alignment.store.spans import span_json
from alignment.store.step_feedback import ROOT_KEY
from alignment.store.trace_files import download_attachments, upload_attachments
from alignment.store.traces import SESSION_KEY, id_filter, load_traces, trace_pages

_PAGE = 200
_BYTES_AT_ONCE = 8_000_000
# These say where the source keeps a trace's parts.
_OF_THE_STORE = {
    MLFLOW_ARTIFACT_LOCATION,
    TraceTagKey.SPANS_LOCATION,
    "mlflow.trace.archiveLocation",
    "mlflow.trace.archivalFailure",
    ROOT_KEY,
}


def info_pages(store: Store) -> Iterator[list[MlflowTraceInfo]]:
    """Yield every trace of the experiment, those of evaluations too. New ones do not shift the pages."""
    for page in trace_pages(store, size=_PAGE, order_by=["timestamp_ms ASC"]):
        if page:
            yield [trace.info for trace in page]


def choose_ids(target: Store, infos: Sequence[MlflowTraceInfo], ids: NewIds) -> int:
    """Give a new id to each trace that cannot keep its own, and return how many those are.

    An id in Unity Catalog names its tables, and any other is unique across a whole store.
    """
    tables = databricks.trace_tables(target)
    wanted = {info.trace_id: _in_form(info.trace_id, tables) for info in infos}
    taken = set() if tables else _in_other_experiments(target, list(wanted.values()))
    for info in infos:
        if (new := wanted[info.trace_id]) in taken:
            new = trace_id_for(target, "copy", info.trace_id)
            own_ids = (str(each.assessment_id) for each in info.assessments)
            ids.changed.update({each: assessment_id_for(new, each) for each in own_ids})
        if new != info.trace_id:
            ids.changed[info.trace_id] = new
    return sum(info.trace_id in ids.changed for info in infos)


def copy_traces(source: Store, target: Store, infos: Sequence[MlflowTraceInfo], ids: NewIds) -> Counter[str]:
    """Store what the target lacks. Count new `traces` and `assessments`, and `unread` spans and files.

    `retagged` counts the traces with a tag that has another value in the target. Tags have no times, so
    nothing tells on which side it was changed, and the target's stays.
    """
    counts: Counter[str] = Counter()
    there = _stored(target, [ids.of(info.trace_id) for info in infos])
    due = [info.trace_id for info in infos if not _is_whole(there.get(ids.of(info.trace_id)), info)]
    held = {trace_id: trace.info.assessments for trace_id, trace in there.items()}
    for traces in chunks(load_traces(source, due), _BYTES_AT_ONCE, size_of):
        copies = []
        for trace in traces:
            info, files = _moved_info(target, trace.info, ids), download_attachments(trace)
            is_new = info.trace_id not in there
            if is_new and not target.is_databricks:
                # An edit marks the one that it overrides only when it is written by itself.
                first = (each for each in trace.info.assessments if not each.overrides)
                info.assessments = [_moved_assessment(each, info.trace_id, ids) for each in first]
            is_unread = not trace.data.spans or None in files.values()
            counts.update(traces=is_new, unread=is_unread, assessments=len(info.assessments))
            held.setdefault(info.trace_id, info.assessments)
            spans = [_moved_span(span, info.trace_id) for span in trace.data.spans]
            attachments = {name: content for name, content in files.items() if content is not None}
            copies.append((Trace(info, TraceData(spans)), attachments))
        _write(target, copies)

    def update(info: MlflowTraceInfo) -> Counter[str]:
        is_retagged = False
        if found := there.get(trace_id := ids.of(info.trace_id)):
            for key, value in _moved_info(target, info, ids).tags.items():
                if key not in found.info.tags:
                    target.tracing.set_trace_tag(trace_id, key, value)
                elif not key.startswith(("mlflow.", "samepage.")):
                    is_retagged |= found.info.tags[key] != value
        added = _add_assessments(target, info, held[trace_id], ids) if trace_id in held else 0
        return Counter(assessments=added, retagged=is_retagged)

    return sum(write_each(target, update, infos), counts)


def _write(target: Store, copies: list[tuple[Trace, dict[str, bytes]]]) -> None:
    if target.is_databricks:
        write_traces(target, [_as_new_trace(*each) for each in copies])
        return
    write_each(
        target,
        lambda each: upload_attachments(target, target.tracing.start_trace(each[0].info), each[1]),
        copies,
    )
    log_spans(target, (trace.data.spans for trace, _ in copies))  # They mark a trace as whole, so come last.


def _in_form(trace_id: str, tables: str | None) -> str:
    own = trace_id.rpartition("/")[2].removeprefix("tr-")
    if tables:
        return f"trace:/{tables}/{own}"
    return f"tr-{own}" if trace_id.startswith("trace:/") else trace_id


def _stored(store: Store, trace_ids: list[str]) -> dict[str, Trace]:
    """Only on Databricks are the spans read: elsewhere a tag says that they are there."""
    if store.is_databricks:
        return {trace.info.trace_id: trace for trace in load_traces(store, trace_ids)}
    return {trace.info.trace_id: trace for page in trace_pages(store, id_filter(trace_ids)) for trace in page}


def _in_other_experiments(store: Store, trace_ids: list[str]) -> set[str]:
    """A search is much the quicker way to read infos, but it sees only one experiment."""
    stored = _stored(store, trace_ids)
    infos = [trace.info for trace in stored.values()]
    if not store.is_databricks and (others := [each for each in trace_ids if each not in stored]):
        infos = trace_infos(store.tracing, others)
    return {info.trace_id for info in infos if info.experiment_id != store.experiment_id}


def _is_whole(found: Trace | None, original: MlflowTraceInfo) -> bool:
    if found is None or found.info.state == TraceState.IN_PROGRESS != original.state:
        return False
    return bool(found.data.spans) or TraceTagKey.SPANS_LOCATION in found.info.tags


def _moved_info(target: Store, info: MlflowTraceInfo, ids: NewIds) -> MlflowTraceInfo:
    metadata = {key: value for key, value in info.trace_metadata.items() if key not in _OF_THE_STORE}
    moved = ids.in_mapping(metadata)
    tags = {key: value for key, value in info.tags.items() if key not in _OF_THE_STORE}
    unchanged = {key: tags[key] for key in tags.keys() & {GROUP_TAG, FIRST_ID_TAG}}
    if info.trace_id in ids.changed:
        unchanged.setdefault(FIRST_ID_TAG, info.trace_id)
    return replace(
        info,
        trace_id=ids.of(info.trace_id),
        trace_location=TraceLocation.from_experiment_id(target.experiment_id),
        # A trace's side follows from its conversation or group, so these stay, whatever they name.
        trace_metadata=moved | {key: metadata[key] for key in metadata.keys() & {SESSION_KEY}},
        tags=ids.in_mapping(tags) | unchanged,
        assessments=[],
    )


def _moved_span(span: Span, trace_id: str) -> Span:
    """The store would take tags from a root span, which has them as they first were."""
    stored = span_json(span)
    attributes = {
        key: value
        for key, value in stored["attributes"].items()
        if not key.startswith(SpanAttributeKey.TRACE_TAG_PREFIX)
    }
    attributes[SpanAttributeKey.REQUEST_ID] = json.dumps(trace_id)
    return Span.from_dict({**stored, "trace_id": trace_id, "attributes": attributes})


def _moved_assessment(assessment: MlflowAssessment, trace_id: str, ids: NewIds) -> MlflowAssessment:
    moved = copy(assessment)
    moved.trace_id, moved.assessment_id = trace_id, ids.of(str(assessment.assessment_id))
    moved.overrides = assessment.overrides and ids.of(assessment.overrides)
    moved.run_id = assessment.run_id and ids.of(assessment.run_id)
    moved.metadata = assessment.metadata and ids.in_mapping(assessment.metadata)
    return moved


def _as_new_trace(trace: Trace, attachments: dict[str, bytes]) -> NewTrace:
    info, case = trace.info, replace(case_of(trace), expectations={})
    recorded = list(map(span_json, trace.data.spans))
    conversation = info.trace_metadata.get(SESSION_KEY)
    return NewTrace(
        case, (), info.tags, conversation, info.request_time, recorded, attachments, info.trace_metadata
    )


def _add_assessments(
    target: Store, info: MlflowTraceInfo, there: Sequence[MlflowAssessment], ids: NewIds
) -> int:
    """An edit follows what it overrides, whatever their clocks said. MLflow's own UI edits in place."""
    stored, count = {each.assessment_id: each for each in there}, 0
    trace_id = ids.of(info.trace_id)
    by_id = {each.assessment_id: each for each in info.assessments}
    order = TopologicalSorter({key: [each.overrides] for key, each in by_id.items()}).static_order()
    for original in (by_id[key] for key in order if key in by_id):
        new = _moved_assessment(original, trace_id, ids)
        if not (old := stored.get(new.assessment_id)):
            new.overrides = new.overrides if new.overrides in stored else None
            stored[new.assessment_id] = new
            target.tracing.log_assessment(trace_id, new)
            count += 1
        elif (new.last_update_time_ms or 0) > (old.last_update_time_ms or 0) and _answer(new) != _answer(old):
            target.tracing.update_assessment(trace_id, str(new.assessment_id), new)
            count += 1
    return count


def _answer(assessment: MlflowAssessment) -> tuple[object, str]:
    answer = assessment.feedback or assessment.expectation
    return answer and answer.value, assessment.rationale or ""

"""Writing traces that were not recorded by an app: imported ones and the demo's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, cast

from mlflow.entities import Span, Trace, TraceData, TraceLocation, TraceState
from mlflow.entities import TraceInfo as MlflowTraceInfo
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_exponential

from alignment.clock import now_ms
from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.records import ANSWERED_TAG, HUMAN, Assessment, TraceInfo
from alignment.errors import SamepageError
from alignment.mlflow_internals.constants import SpansLocation, TraceTagKey
from alignment.mlflow_internals.databricks_tracing import WorkspaceTracing
from alignment.progress import Progress, silent
from alignment.store import cache, databricks
from alignment.store.assessments import assessment_id_for, to_mlflow_assessment, write_assessment
from alignment.store.batches import chunks, write_each
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.spans import spans_of
from alignment.store.step_feedback import with_root
from alignment.store.trace_files import upload_attachments
from alignment.store.trace_index import is_answer
from alignment.store.traces import SESSION_KEY, load_from_database, load_traces, trace_info_of

_BATCH = 200
_BYTES_IN_A_BODY = 900_000  # By default, nginx refuses a body over 1 MB.
_HEAD_START_MS = 1000
_DATABRICKS_SECONDS = 120  # How long new traces may take to become readable there.
# MLflow can store a trace with all its assessments in one write, which costs as much as this many single
# assessments.
_ASSESSMENTS_WORTH_ONE_WRITE = 3


@dataclass(frozen=True)
class NewTrace:
    """A trace that is yet to be written.

    `case.trace_id` comes from `trace_id_for`. Its `steps` are not stored: they follow from the rest.
    `spans` are recorded spans in MLflow's JSON form, which are kept in place of ones made from `case`.
    """

    case: Case
    assessments: tuple[Assessment, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    conversation: str | None = None
    time_ms: int | None = None
    spans: Sequence[Mapping[str, Any]] = ()
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)


def trace_id_for(store: Store, *identity: object, made_in: str | None = None) -> str:
    """Return the same id for the same `identity` in one experiment. Ids are unique across a whole store."""
    own, tables = digest("trace", made_in or store.experiment_id, *identity), databricks.trace_tables(store)
    return f"trace:/{tables}/{own}" if tables else f"tr-{own}"


def expected_case(new: NewTrace) -> Case:
    """Return the case as it will be read back, if the store keeps all of its spans."""
    info = MlflowTraceInfo(new.case.trace_id, TraceLocation.from_experiment_id("0"), 0, TraceState.OK)
    return case_of(Trace(info, TraceData(spans_of(new.case, new.spans, {}, None, 0))))


def write_traces(store: Store, traces: Iterable[NewTrace], progress: Progress = silent) -> None:
    """Store what is missing of these traces and their assessments. It is safe to repeat."""
    total = len(traces) if isinstance(traces, Sized) else 0
    # One millisecond apart, so that the store lists them in the order given.
    # All are earlier than their assessments, since a conversation is measured as far as it was when labelled.
    start_ms = now_ms() - total - _HEAD_START_MS
    done = 0
    try:
        for batch in chunks(traces, _BATCH):
            progress("Saving traces", done, total)
            _write_batch(store, batch, start_ms + done)
            done += len(batch)
        progress("Saving traces", done, total)
    finally:
        cache.forget(store)


def stored_traces(store: Store, trace_ids: Sequence[str]) -> Iterator[Trace]:
    """Yield those of the traces that are in this experiment. One whose writing was cut short is not."""
    wanted = [each for each in trace_ids if not databricks.is_in_other_tables(store, each)]
    for trace in load_traces(store, wanted):
        if trace.data.spans and trace.info.experiment_id in (None, store.experiment_id):
            yield trace


def written_traces(store: Store, trace_ids: Sequence[str]) -> Iterator[Trace]:
    """Yield the traces that `write_traces` made, without first asking where their spans are kept."""
    if store.is_databricks:
        return stored_traces(store, trace_ids)
    return map(with_root, load_from_database(store, trace_ids))


def _write_batch(store: Store, batch: list[NewTrace], start_ms: int) -> None:
    found = stored_traces(store, [trace.case.trace_id for trace in batch])
    stored = {trace.info.trace_id: trace_info_of(trace.info) for trace in found}
    timed = (replace(new, time_ms=new.time_ms or start_ms + place) for place, new in enumerate(batch))
    batch = [
        replace(new, assessments=tuple(_timed([*_expectation_assessments(new.case), *new.assessments])))
        for new in timed
    ]
    missing = [new for new in batch if new.case.trace_id not in stored]
    written = _make_on_databricks(store, missing) if store.is_databricks else _make(store, missing)

    def add_assessments(new: NewTrace) -> None:
        trace_id = new.case.trace_id
        trace_info = stored.get(trace_id) or TraceInfo(trace_id=trace_id)
        for assessment in new.assessments:
            if assessment.id not in written:
                write_assessment(store, trace_info, assessment, is_tagged=trace_id not in stored)

    write_each(store, add_assessments, batch)


def _make(store: Store, traces: list[NewTrace]) -> set[str]:
    """Return the ids of the assessments that were stored along.

    A trace's spans come last, and make it whole.
    """
    written: set[str] = set()
    spans = []
    for new in traces:
        tags = _tags_of(new)
        # An assessment marks the one that it overrides only when it is written by itself.
        first = [assessment for assessment in new.assessments if not assessment.overrides]
        if len(first) >= _ASSESSMENTS_WORTH_ONE_WRITE or new.attachments or new.metadata:
            info = _info(store, new, first)
            info.tags[TraceTagKey.SPANS_LOCATION] = SpansLocation.TRACKING_STORE.value
            upload_attachments(store, store.tracing.start_trace(info), new.attachments)
            written.update(assessment.id for assessment in first)
            tags = {}
        spans.append(spans_of(new.case, new.spans, tags, new.conversation, new.time_ms or 0))
    log_spans(store, spans)
    return written


def log_spans(store: Store, traces: Iterable[list[Span]]) -> None:
    """Store each trace's spans in one write, with as many traces in it as a server takes."""

    def size(spans: list[Span]) -> int:
        return sum(span.to_otel_proto().ByteSize() for span in spans) if store.uri.startswith("http") else 0

    for chunk in chunks(filter(None, traces), _BYTES_IN_A_BODY, size):
        store.tracing.log_spans(store.experiment_id, list(chain.from_iterable(chunk)))


def _make_on_databricks(store: Store, traces: list[NewTrace]) -> set[str]:
    """Databricks takes one trace a call, and gives assessments their ids itself, so none is stored along."""
    tracing = cast(WorkspaceTracing, store.tracing)
    tables = store.client.get_experiment(store.experiment_id).trace_location

    def make(new: NewTrace) -> None:
        info = _info(store, new, [])
        data = TraceData(spans_of(new.case, new.spans, {}, new.conversation, new.time_ms or 0))
        info.tags[TraceTagKey.TRACE_NAME] = data.spans[0].name
        info.trace_metadata.update({SESSION_KEY: new.conversation} if new.conversation else {})
        info = tracing.open_trace(info, data, tables)
        upload_attachments(store, info, new.attachments)
        tracing.write_spans(info, data, tables)

    def count_unreadable() -> int:
        waiting.difference_update([trace.info.trace_id for trace in stored_traces(store, list(waiting))])
        return len(waiting)

    write_each(store, make, traces)
    waiting = {new.case.trace_id for new in traces}
    patiently = Retrying(
        retry=retry_if_result(bool),
        stop=stop_after_delay(_DATABRICKS_SECONDS),
        wait=wait_exponential(0.5, max=10),
        retry_error_callback=lambda _: len(waiting),
    )
    if tables and patiently(count_unreadable):
        raise SamepageError(f"Unity Catalog does not show {len(waiting):,} new traces yet. Try again later.")
    return set()


def _info(store: Store, new: NewTrace, given: list[Assessment]) -> MlflowTraceInfo:
    assessments = list(map(to_mlflow_assessment, given))
    for assessment in assessments:
        assessment.trace_id = new.case.trace_id
    return MlflowTraceInfo(
        new.case.trace_id,
        TraceLocation.from_experiment_id(store.experiment_id),
        new.time_ms or 0,
        TraceState.ERROR if new.case.error else TraceState.OK,
        execution_duration=sum(round(1000 * (root.seconds or 0)) for root in new.case.steps[:1]),
        trace_metadata=dict(new.metadata),
        tags=dict(_tags_of(new)),
        assessments=assessments,
    )


def _tags_of(new: NewTrace) -> Mapping[str, str]:
    return {**new.tags, ANSWERED_TAG: "true"} if any(map(is_answer, new.assessments)) else new.tags


def _timed(assessments: list[Assessment]) -> list[Assessment]:
    """Assessments are ordered by time, so those without one are set a millisecond apart."""
    first_ms = now_ms() - len(assessments)
    return [
        assessment if assessment.time_ms else replace(assessment, time_ms=first_ms + n)
        for n, assessment in enumerate(assessments)
    ]


def _expectation_assessments(case: Case) -> Iterator[Assessment]:
    for name, value in case.expectations.items():
        own_id = assessment_id_for(case.trace_id, "expectation", name)
        yield Assessment(own_id, name, value, HUMAN, "import", is_expectation=True)

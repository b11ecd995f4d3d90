"""Writing traces that were not recorded by an app: imported ones and the demo's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from mlflow.entities import Span, Trace, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.constant import SpansLocation, TraceTagKey

from alignment.clock import now_ms
from alignment.labels.case import Case
from alignment.labels.digest import digest
from alignment.labels.records import ANSWERED_TAG, HUMAN, Listing, Note
from alignment.progress import Progress, silent
from alignment.store import cache
from alignment.store.connection import Store
from alignment.store.known import is_answer
from alignment.store.notes import assessment_of, note_id, write_note
from alignment.store.spans import spans_of
from alignment.store.traces import listing_of, load_traces

_BATCH = 200
# MLflow can store a trace with all its notes in one write, which costs as much as this many single notes.
_NOTES_WORTH_ONE_WRITE = 3


@dataclass(frozen=True)
class NewTrace:
    """`case.trace_id` comes from `trace_id_for`. Its `steps` are not stored: they follow from the rest.

    `spans` are recorded spans in MLflow's JSON form, which are kept in place of ones made from `case`.
    """

    case: Case
    notes: tuple[Note, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    conversation: str | None = None
    time_ms: int | None = None
    spans: Sequence[Mapping[str, Any]] = ()


def trace_id_for(store: Store, *identity: object) -> str:
    """The same id for the same `identity` in one experiment. Ids are unique across a whole store."""
    return f"tr-{digest('trace', store.experiment_id, *identity)}"


def write_traces(store: Store, traces: Iterable[NewTrace], progress: Progress = silent) -> None:
    """Store what is missing of these traces and their notes. It is safe to repeat."""
    total = len(traces) if isinstance(traces, Sized) else 0
    # One millisecond apart, so that the store lists them in the order given.
    start_ms = now_ms() - total
    waiting = iter(traces)
    done = 0
    try:
        while batch := list(islice(waiting, _BATCH)):
            progress("Saving traces", done, total)
            _write_batch(store, batch, start_ms + done)
            done += len(batch)
        progress("Saving traces", done, total)
    finally:
        cache.forget(store)


def stored_traces(store: Store, trace_ids: Sequence[str]) -> Iterator[Trace]:
    """Those of the traces that are in this experiment. One whose writing was cut short is not."""
    for trace in load_traces(store, trace_ids):
        if trace.data.spans and trace.info.experiment_id in (None, store.experiment_id):
            yield trace


def written_traces(store: Store, trace_ids: Sequence[str]) -> Iterator[Trace]:
    """`stored_traces` for those that `write_traces` made, without first asking where their spans are kept."""
    for start in range(0, len(trace_ids), _BATCH):
        yield from store.tracing.store.batch_get_traces(list(trace_ids[start : start + _BATCH]))


def _write_batch(store: Store, batch: list[NewTrace], start_ms: int) -> None:
    found = stored_traces(store, [trace.case.trace_id for trace in batch])
    stored = {trace.info.trace_id: listing_of(trace.info) for trace in found}
    spans: list[Span] = []
    waiting: list[tuple[Listing, Note]] = []
    for place, new in enumerate(batch):
        trace_id, notes = new.case.trace_id, _timed([*_expectation_notes(new.case), *new.notes])
        if trace_id not in stored:
            time_ms, tags = new.time_ms or start_ms + place, _tags_of(new)
            # A note marks the one that it overrides only when it is written by itself.
            if len(first := [note for note in notes if not note.overrides]) >= _NOTES_WORTH_ONE_WRITE:
                _start_trace(store, new, first, time_ms)
                notes, tags = [note for note in notes if note.overrides], {}
            spans += spans_of(new.case, new.spans, tags, new.conversation, time_ms)
        waiting += [(stored.get(trace_id) or Listing(trace_id=trace_id), note) for note in notes]
    store.tracing.log_spans(store.experiment_id, spans)
    for listing, note in waiting:
        write_note(store, listing, note, is_tagged=listing.trace_id not in stored)


def _start_trace(store: Store, new: NewTrace, notes: list[Note], time_ms: int) -> None:
    assessments = [assessment_of(note) for note in notes]
    for assessment in assessments:
        assessment.trace_id = new.case.trace_id
    store.tracing.start_trace(
        TraceInfo(
            new.case.trace_id,
            TraceLocation.from_experiment_id(store.experiment_id),
            time_ms,
            TraceState.ERROR if new.case.error else TraceState.OK,
            execution_duration=sum(round(1000 * (root.seconds or 0)) for root in new.case.steps[:1]),
            tags={**_tags_of(new), TraceTagKey.SPANS_LOCATION: SpansLocation.TRACKING_STORE.value},
            assessments=assessments,
        )
    )


def _tags_of(new: NewTrace) -> Mapping[str, str]:
    return {**new.tags, ANSWERED_TAG: "true"} if any(map(is_answer, new.notes)) else new.tags


def _timed(notes: list[Note]) -> list[Note]:
    """Notes are ordered by time, so those without one are set a millisecond apart."""
    first_ms = now_ms() - len(notes)
    return [note if note.time_ms else replace(note, time_ms=first_ms + n) for n, note in enumerate(notes)]


def _expectation_notes(case: Case) -> list[Note]:
    return [
        Note(note_id(case.trace_id, "expectation", name), name, value, HUMAN, "import", is_expectation=True)
        for name, value in case.expectations.items()
    ]

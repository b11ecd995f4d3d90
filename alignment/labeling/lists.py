"""Lists of particular traces that are sent to the experts, ahead of their other work. Each is a run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from alignment.clock import now_ms
from alignment.domain.provenance import Origin
from alignment.domain.records import TraceRecord
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.labeling.answer_status import awaits_answer
from alignment.labeling.saving import answered_traces
from alignment.store import runs
from alignment.store.batches import chunks
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.traces import load_traces, trace_info_of

MAX_LISTED = 1_000

_KIND = "trace_list"
_CLOSED = "closed"
_CHUNK = 10


@dataclass(frozen=True)
class TraceList:
    """Traces sent to the experts. `origin` is recorded with each label. A conversation is its first turn."""

    id: str
    judge: str
    origin: Origin
    trace_ids: tuple[str, ...]


@dataclass(frozen=True)
class _StoredList:
    trace_ids: tuple[str, ...]


def send_list(store: Store, judge: JudgeState, trace_ids: Iterable[str], origin: Origin) -> TraceList:
    """Put these traces first on every expert's Label screen, in this order, each for one rater.

    It replaces the judge's open list of this origin. Traces that are gone, or that lack what the judge
    reads, are left out. Labels from a list belong to no session, and count towards no target.
    """
    store, wanted = store.fresh(), list(dict.fromkeys(trace_ids))
    if len(wanted) > MAX_LISTED:
        raise SamepageError(f"A list for the experts takes at most {MAX_LISTED:,} traces.")
    stored = _StoredList(tuple(trace.trace_id for trace in _readable(store, judge, wanted)))
    earlier = _open_records(store, judge.name, origin)
    title = f"Traces for the experts ({origin}): {judge.name}"
    record = runs.save(store, _KIND, judge.name, title, stored, {"origin": origin.value})
    _close(store, earlier)
    return TraceList(record.run_id, judge.name, origin, stored.trace_ids)


def add_to_list(store: Store, judge: JudgeState, trace_ids: Iterable[str], origin: Origin) -> TraceList:
    """Send these traces, followed by what still waits on the judge's earlier list of this origin."""
    store = store.fresh()
    lists = open_lists(store, judge.name, origin)
    earlier = [trace_id for sent in lists for trace_id in still_waiting(store, judge, sent)]
    return send_list(store, judge, [*trace_ids, *earlier], origin)


def close_list(store: Store, judge: str, origin: Origin) -> None:
    """Close the judge's list of this origin, if one is open. Its labels stay."""
    _close(store, _open_records(store.fresh(), judge, origin))


def open_lists(store: Store, judge: str | None = None, origin: Origin | None = None) -> list[TraceList]:
    """Return the lists that were neither replaced nor closed, labelled or not, the newest first."""
    newest: dict[tuple[str, Origin], runs.Record] = {}
    for record in _open_records(store, judge, origin):
        newest.setdefault((record.subject, Origin(record.tags["origin"])), record)
    return [
        TraceList(r.run_id, *key, runs.read(store, r, f"{_KIND}.json", _StoredList).trace_ids)
        for key, r in newest.items()
    ]


def still_waiting(store: Store, judge: JudgeState, sent: TraceList) -> list[str]:
    """Return the list's traces that have neither a label, from anywhere, nor a "can't tell", in order."""
    return [trace.trace_id for trace in waiting_traces(store, judge, unanswered_ids(store, judge, sent))]


def unanswered_ids(store: Store, judge: JudgeState, sent: TraceList) -> list[str]:
    """Return the list less the traces that the index has an answer for. No trace is loaded."""
    answered = {
        t.trace_id for t in answered_traces(store, judge.name) if not awaits_answer(t, judge.question)
    }
    return [trace_id for trace_id in sent.trace_ids if trace_id not in answered]


def waiting_traces(store: Store, judge: JudgeState, trace_ids: Sequence[str]) -> Iterator[TraceRecord]:
    """Yield those that await an answer, read from the store a few at a time, as they are asked for."""
    for chunk in chunks(trace_ids, _CHUNK):
        found = _readable(store, judge, chunk)
        yield from (trace for trace in found if awaits_answer(trace, judge.question))


def _readable(store: Store, judge: JudgeState, trace_ids: Sequence[str]) -> list[TraceRecord]:
    found = {
        trace.info.trace_id: trace_info_of(trace.info)
        for trace in load_traces(store, trace_ids)
        if trace.info.experiment_id in (None, store.experiment_id)
    }
    records = judged_units(store, (found[each] for each in trace_ids if each in found), judge.reads)
    return [t for t in records if not t.lacks(judge.reads) and (t.content.inputs or t.content.outputs)]


def _open_records(store: Store, judge: str | None, origin: Origin | None) -> list[runs.Record]:
    return [
        record
        for record in runs.find(store, _KIND, judge)
        if record.is_finished and _CLOSED not in record.tags and origin in (None, record.tags["origin"])
    ]


def _close(store: Store, records: Collection[runs.Record]) -> None:
    for record in records:
        runs.update(store, record, {_CLOSED: str(now_ms())})

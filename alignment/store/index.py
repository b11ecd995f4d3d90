"""The experiment's traces without their text, kept current with what this process writes.

An operation's answers are all read from the store. A screen, whose store has a `max_age`, gets what the trace
index has: quick reads find labels, and an index refresh finds the rest. Until then it `is_behind`.
"""

import re
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import islice

from alignment.domain.case import Case, step_part
from alignment.domain.digest import digest
from alignment.domain.flags import FLAG_NAME
from alignment.domain.reader import converted_parts, passage_counts, rendered_parts, reply_text, tool_spans
from alignment.domain.records import ANSWERED_TAG, Content, TraceInfo, TraceRecord
from alignment.domain.step_ids import trace_id_of
from alignment.domain.steps import assessed_steps
from alignment.store import direct_sql, disk_cache, registry
from alignment.store.batches import chunks
from alignment.store.cache import cached, was_read
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.index_refresh import PAGE, index_refresh_of, pages
from alignment.store.trace_index import TraceIndex, trace_index_of
from alignment.store.traces import id_filter, load_traces, search, trace_info_of

_FILTERABLE_NAME = re.compile(r"[\w .-]+")
# A name's filter also finds the traces that have only verdicts. With this many, a screen does without it.
_CROWD = 1_000
_SLOWER_THAN_NO_FILTER = 5_000  # The store works through all of the matches for each page.
_RECENT = 100
_INFO_FIELDS = [each.name for each in fields(TraceInfo)]
_ALL_TRACES = ("trace infos", None)  # The cache's key for a read of them all.


@dataclass
class _Contents:
    loaded: dict[str, Content] = field(default_factory=dict)
    recalled: dict[str, Content] = field(default_factory=dict)  # From disk, so only for screens.


def trace_infos(store: Store, feedback_name: str | None = None) -> list[TraceInfo]:
    """Return the traces with feedback of this name, from people or judges; all if no name is given.

    With no name, even a screen waits for the first index refresh. Screens should ask for `labelled` where
    they can. Under the name of a judge of steps, this and `labelled` give steps in place of traces.
    """
    if feedback_name is None:
        return whole(store).everything()
    return _as_asked(store, feedback_name, _with_feedback(store, feedback_name).named(feedback_name))


def labelled(store: Store, name: str) -> list[TraceInfo]:
    """Return `trace_infos`, less the traces that have only verdicts under this name."""
    index = _from_database(store, TraceIndex.labelled, direct_sql.assessed, name) or _with_feedback(
        store, name
    )
    return _as_asked(store, name, index.labelled(name))


def answered(store: Store, or_assessed: str) -> list[TraceInfo]:
    """Return the traces with people's feedback or a flag, or with anything but a verdict under `or_assessed`.

    If that is a judge of steps, their steps with feedback follow.
    """
    index = _from_database(store, TraceIndex.answered, direct_sql.answered, or_assessed) or so_far(store)
    traces = index.answered(or_assessed)
    steps = [step for trace in traces for step in assessed_steps(trace)]
    return traces + steps if steps and _is_of_steps(store, or_assessed) else traces


def _as_asked(store: Store, name: str, traces: list[TraceInfo]) -> list[TraceInfo]:
    """The traces or the steps that have feedback of this name, whichever its judge is asked about."""

    def has_name(unit: TraceInfo) -> bool:
        return any(assessment.name == name for assessment in unit.assessments)

    if not any(assessment.name == name for trace in traces for assessment in trace.step_assessments):
        return traces
    whole = list(filter(has_name, traces))
    steps = [step for trace in traces for step in assessed_steps(trace) if has_name(step)]
    if name == FLAG_NAME:  # Each flag names its judge.
        return whole + steps
    return steps if _is_of_steps(store, name, unregistered=not whole) else whole


def _is_of_steps(store: Store, name: str, *, unregistered: bool = False) -> bool:
    live = registry.live_versions(store).get(name)
    return bool(step_part(live.definition.reads)) if live else unregistered


def with_expectations(store: Store) -> list[TraceInfo]:
    """Return the traces that have an expectation."""
    index = _from_database(store, TraceIndex.with_expectations, direct_sql.with_expectations) or so_far(store)
    return index.with_expectations()


def so_far(store: Store) -> TraceIndex:
    """Return the index of every trace, but for a screen that asks while a large one is first being filled."""
    if not store.max_age:
        return _read(store, None)
    index_refresh_of(store).look(store.max_age)
    return trace_index_of(store)


def whole(store: Store) -> TraceIndex:
    """Return the index of every trace, however long that takes."""
    index = so_far(store)
    if store.max_age:
        index_refresh_of(store).wait_until_whole()
    return index


def is_whole(store: Store) -> bool:
    """Tell whether `whole` would answer without a long wait."""
    if not store.max_age:
        return True
    so_far(store)
    return index_refresh_of(store).passes > 0


def unread(store: Store, traces: Iterable[TraceInfo]) -> list[str]:
    """Return the ids of the traces whose spans `records` would have to load."""
    traces = _whole_traces(traces)
    contents = _contents(store, traces)
    return [trace.trace_id for trace in traces if trace.trace_id not in contents]


def records(
    store: Store, traces: Iterable[TraceInfo], cases: Iterable[Case] | None = None
) -> list[TraceRecord]:
    """Add what each trace holds, which takes its spans the first time, or the `cases` of the `unread`."""
    traces = list(traces)
    if cases is None:
        cases = map(case_of, load_traces(store, unread(store, traces)))
    read = {case.trace_id: content_of(case) for case in cases}
    # An empty one is not kept: the root span may be yet to come, or a download may work.
    new = {trace_id: content for trace_id, content in read.items() if content.inputs or content.outputs}
    store.state.part(_Contents).loaded |= new
    if new and store.max_age:
        disk_cache.keep_contents(
            store, [(t, new[t.trace_id]) for t in _whole_traces(traces) if t.trace_id in new]
        )
    contents, nothing = _contents(store), Content(None, None)
    owners = ((trace, trace_id_of(trace.trace_id)) for trace in traces)
    return [with_content(trace, contents.get(own) or read.get(own, nothing)) for trace, own in owners]


def with_content(trace: TraceInfo, content: Content) -> TraceRecord:
    return TraceRecord(**{name: getattr(trace, name) for name in _INFO_FIELDS}, content=content)


def _contents(store: Store, wanted: Iterable[TraceInfo] = ()) -> Mapping[str, Content]:
    """The contents that take no spans, by trace id. For a screen, the `wanted` are looked up on disk too."""
    contents = store.state.part(_Contents)
    if not store.max_age:
        return contents.loaded
    both = ChainMap(contents.loaded, contents.recalled)
    if missing := [trace for trace in wanted if trace.trace_id not in both]:
        contents.recalled |= disk_cache.recall_contents(store, missing)
    return both


def _whole_traces(units: Iterable[TraceInfo]) -> list[TraceInfo]:
    """The id and time of each trace, or of each step's trace, once."""
    times = {trace_id_of(unit.trace_id): unit.time_ms for unit in units}
    return [TraceInfo(trace_id=trace_id, time_ms=time_ms) for trace_id, time_ms in times.items()]


def recent_contents(store: Store) -> list[Content]:
    """Return what the newest traces hold, as a sample of those to come."""
    newest = islice(search(store, page_size=_RECENT), _RECENT)
    return [record.content for record in records(store, (trace_info_of(trace.info) for trace in newest))]


def content_of(case: Case) -> Content:
    return Content(
        inputs=None if case.inputs is None else digest(case.inputs),
        outputs=None if case.outputs is None else digest(case.outputs),
        passages=None if case.passages is None else digest([(p.text, p.source) for p in case.passages]),
        reply_chars=0 if case.outputs is None else len(reply_text(case.outputs)),
        has_tools=bool(case.tool_calls or case.tools_offered),
        rendered=rendered_parts(case),
        converted=converted_parts(case),
        group=case.stored
        and next((digest(each) for each in case.stored if each is not None), trace_id_of(case.trace_id)),
        is_downloaded=case.is_downloaded,
        tool_spans=tool_spans(case.steps),
        searches=passage_counts(case.steps) if case.passages else (),
    )


def _from_database(
    store: Store, choose: Callable[..., list[TraceInfo]], find: Callable[..., list[str]], *name: str
) -> TraceIndex | None:
    """Read only the traces that `find` names, if this is an operation and the database is open here.

    Those that `choose` gave before are read too, since they may have lost their assessments.
    """
    if store.max_age or not direct_sql.is_direct(store) or was_read(store, _ALL_TRACES):
        return None

    def read() -> TraceIndex:
        index, began = trace_index_of(store), time.monotonic()
        wanted = {*find(store, *name), *(trace.trace_id for trace in choose(index, *name))}
        for chunk in chunks(wanted, PAGE):
            index.take([trace_info_of(t.info) for t in search(store, id_filter(chunk), pairs=True)], began)
        index.drop_unread(began, among=wanted)
        return index

    return cached(store, (find, name), read)


def _read(store: Store, name: str | None) -> TraceIndex:
    """Read every trace, or all with this feedback. A store that is closed meanwhile has another index."""
    if name is None or was_read(store, _ALL_TRACES):
        return cached(store, _ALL_TRACES, partial(_take, store, None))
    read = partial(_read_filtered, store, name, _SLOWER_THAN_NO_FILTER)
    return cached(store, ("trace infos", name), read) or _read(store, None)


def _with_feedback(store: Store, name: str) -> TraceIndex:
    """The index, with the traces that have feedback of this name."""
    if not store.max_age:
        return _read(store, name)
    index = so_far(store)
    waits = not index_refresh_of(store).is_large  # Even these searches take longer as the experiment grows.
    if not cached(store, ("labelled", name), partial(_read_filtered, store, name, _CROWD), waits=waits):
        cached(store, "answered", partial(_take, store, f"tags.`{ANSWERED_TAG}` = 'true'"), waits=waits)
    return index


def _read_filtered(store: Store, name: str, crowd: int) -> TraceIndex | None:
    """The index with all traces that have this feedback. It gives up if a crowd of them has no answer."""
    index, start = trace_index_of(store), time.monotonic()
    if not _FILTERABLE_NAME.fullmatch(name) or index.count_unanswered(name) > crowd:
        return None
    for page, began in pages(store, f"feedback.`{name}` IS NOT NULL"):
        index.take(page, began)
        if index.count_unanswered(name) > crowd:
            return None
    index.drop_unread(start, name)
    return index


def _take(store: Store, filter_string: str | None) -> TraceIndex:
    """The index with the traces that match. Only a read of them all shows which were deleted."""
    index, start = trace_index_of(store), time.monotonic()
    for page, began in pages(store, filter_string):
        index.take(page, began)
    if filter_string is None:
        index.drop_unread(start)
    return index

"""The experiment's traces without their text, kept current with what this process writes.

With a `max_age` of 0 every answer is read from the store. A screen gets what the trace index has: quick
reads find labels, and an index refresh finds the rest. Until that ends it `is_behind`, and screens say so.
"""

import re
import time
from collections.abc import Callable, Hashable, Iterable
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
from alignment.store import database, disk, registry
from alignment.store.cache import cached, was_read
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.index_refresh import PAGE, index_refresh_of, pages
from alignment.store.trace_index import TraceIndex, trace_index_of
from alignment.store.traces import load_traces, search, trace_info_of

_FILTERABLE_NAME = re.compile(r"[\w .-]+")
# A name's filter also finds the traces that have only verdicts. With this many, a screen does without it.
_CROWD = 1_000
_SLOWER_THAN_NO_FILTER = 5_000  # The store works through all of the matches for each page.
_RECENT = 100


@dataclass
class _Contents:
    loaded: dict[str, Content] = field(default_factory=dict)
    recalled: dict[str, Content] = field(default_factory=dict)  # From disk, so only for screens.


def trace_infos(store: Store, feedback_name: str | None = None) -> list[TraceInfo]:
    """The traces with feedback of this name, from people or judges; all traces if no name is given.

    With no name, even a screen waits for the first index refresh. Screens should ask for `labelled` where
    they can. Under the name of a judge of steps, this and `labelled` give steps in place of traces.
    """
    if feedback_name is None:
        return whole(store).everything()
    return _as_asked(store, feedback_name, _about(store, feedback_name).named(feedback_name))


def labelled(store: Store, name: str) -> list[TraceInfo]:
    """`trace_infos`, less the traces that have only verdicts under this name."""
    if not _can_ask_database(store):
        return _as_asked(store, name, _about(store, name).labelled(name))
    find = partial(database.assessed, store, name)
    return _as_asked(store, name, _read_only(store, ("assessed", name), find, lambda k: k.labelled(name)))


def answered(store: Store, or_assessed: str) -> list[TraceInfo]:
    """The traces with people's feedback or a flag, or with anything but a verdict under `or_assessed`.

    If that is a judge of steps, their steps with feedback follow.
    """
    if not _can_ask_database(store):
        traces = so_far(store).answered(or_assessed)
    else:
        find = partial(database.answered, store, or_assessed)
        traces = _read_only(store, ("answered", or_assessed), find, lambda index: index.answered(or_assessed))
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
    if not _can_ask_database(store):
        return so_far(store).with_expectations()
    return _read_only(
        store, "expecting", partial(database.with_expectations, store), TraceIndex.with_expectations
    )


def whole(store: Store) -> TraceIndex:
    """Every trace, however long that takes."""
    index = so_far(store)
    if store.max_age:
        index_refresh_of(store).wait_until_whole()
    return index


def so_far(store: Store) -> TraceIndex:
    """Every trace, unless a screen asks while a large experiment's index is first being filled."""
    if store.max_age:
        index_refresh_of(store).look(store.max_age)
    else:
        _read(store, None)
    return trace_index_of(store)


def is_whole(store: Store) -> bool:
    """Whether `whole` would answer without a long wait."""
    if store.max_age:
        so_far(store)
    return not store.max_age or index_refresh_of(store).passes > 0


def unread(store: Store, traces: Iterable[TraceInfo]) -> list[str]:
    """The ids of the traces whose spans `records` would have to load."""
    contents = store.state.part(_Contents)
    missing = [trace for trace in _whole_traces(traces) if trace.trace_id not in contents.loaded]
    if not store.max_age:
        return [trace.trace_id for trace in missing]
    if asked := [trace for trace in missing if trace.trace_id not in contents.recalled]:
        contents.recalled |= disk.recall_contents(store, asked)
    return [trace.trace_id for trace in asked if trace.trace_id not in contents.recalled]


def records(
    store: Store, traces: Iterable[TraceInfo], cases: Iterable[Case] | None = None
) -> list[TraceRecord]:
    """Add what each trace holds, which takes its spans the first time, or the `cases` of the `unread`."""
    traces, contents = list(traces), store.state.part(_Contents)
    new: dict[str, Content] = {}
    empty: dict[str, Content] = {}  # Not kept: the root span may be yet to come, or a download may work.
    for case in map(case_of, load_traces(store, unread(store, traces))) if cases is None else cases:
        content = content_of(case)
        (new if content.inputs or content.outputs else empty)[case.trace_id] = content
    contents.loaded |= new
    if new and store.max_age:
        disk.keep_contents(store, [(t, new[t.trace_id]) for t in _whole_traces(traces) if t.trace_id in new])
    recalled, nothing = contents.recalled if store.max_age else {}, Content(None, None)
    names = [each.name for each in fields(TraceInfo)]
    return [
        TraceRecord(
            **{name: getattr(t, name) for name in names},
            content=contents.loaded.get(own) or recalled.get(own) or empty.get(own, nothing),
        )
        for t, own in ((t, trace_id_of(t.trace_id)) for t in traces)
    ]


def _whole_traces(units: Iterable[TraceInfo]) -> list[TraceInfo]:
    """The id and time of each trace, or of each step's trace, once."""
    times = {trace_id_of(unit.trace_id): unit.time_ms for unit in units}
    return [TraceInfo(trace_id=trace_id, time_ms=time_ms) for trace_id, time_ms in times.items()]


def recent_contents(store: Store) -> list[Content]:
    """What the newest traces hold, as a sample of those to come."""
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


def _can_ask_database(store: Store) -> bool:
    return not store.max_age and database.is_direct(store)


def _read_only(
    store: Store,
    key: Hashable,
    find: Callable[[], list[str]],
    choose: Callable[[TraceIndex], list[TraceInfo]],
) -> list[TraceInfo]:
    """Read the traces that `find` names, and those chosen before, which may have lost their
    assessments since.
    """
    index = trace_index_of(store)

    def read() -> None:
        began = time.monotonic()
        wanted = list({*find(), *(trace.trace_id for trace in choose(index))})
        for start in range(0, len(wanted), PAGE):
            these = f"request_id IN ({', '.join(map(repr, wanted[start : start + PAGE]))})"
            index.take([trace_info_of(trace.info) for trace in search(store, these, pairs=True)], began)
        index.drop_unread(began, among=wanted)

    cached(store, key, read)
    return choose(index)


def _read(store: Store, name: str | None) -> None:
    """Read every trace, or all with this feedback."""

    def scan() -> None:
        if name is None:
            start = time.monotonic()
            _take(store, None)
            trace_index_of(store).drop_unread(start)
        elif not _read_filtered(store, name, _SLOWER_THAN_NO_FILTER):
            _read(store, None)

    if not was_read(store, ("trace infos", None)):
        cached(store, ("trace infos", name), scan)


def _about(store: Store, name: str) -> TraceIndex:
    if not store.max_age:
        _read(store, name)
        return trace_index_of(store)
    index = so_far(store)
    waits = not index_refresh_of(store).is_large  # Even these searches take longer as the experiment grows.
    if not cached(store, ("labelled", name), partial(_read_filtered, store, name, _CROWD), waits=waits):
        cached(store, "answered", partial(_take, store, f"tags.`{ANSWERED_TAG}` = 'true'"), waits=waits)
    return index


def _read_filtered(store: Store, name: str, crowd: int) -> bool:
    """Whether it got all traces with this feedback. It gives up if a crowd of them has no answer."""
    index, start = trace_index_of(store), time.monotonic()
    if not _FILTERABLE_NAME.fullmatch(name) or index.count_unanswered(name) > crowd:
        return False
    for page, began in pages(store, f"feedback.`{name}` IS NOT NULL"):
        index.take(page, began)
        if index.count_unanswered(name) > crowd:
            return False
    index.drop_unread(start, name)
    return True


def _take(store: Store, filter_string: str | None) -> None:
    for page, began in pages(store, filter_string):
        trace_index_of(store).take(page, began)

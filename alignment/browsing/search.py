"""Finding the table's rows, the newest first. Spans are read only until there are enough."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from alignment.browsing.rows import SignedVerdict, TraceFilter, TraceRow, answers_on, short_code
from alignment.clock import now_ms
from alignment.domain.case import Case, Part, step_part
from alignment.domain.conversation import as_labelled
from alignment.domain.flags import FLAGGED_JUDGE
from alignment.domain.pairs import PAIR_TAG
from alignment.domain.reader import preview, reply_text
from alignment.domain.records import Assessment, TraceInfo, TraceRecord
from alignment.domain.sides import Side, side_of
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.labeling.case_cache import mentions, recent_cases
from alignment.labeling.saving import answered_traces
from alignment.labeling.sessions import store_filter
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.index_refresh import PAGE, pages
from alignment.store.judged_units import judged_units
from alignment.store.traces import load_traces, search, trace_info_of

ROWS = 50

_CHUNK = 64
_PREVIEW_CHARS = 160

Verdicts = Mapping[str, Sequence[SignedVerdict]]


@dataclass(frozen=True)
class Found:
    """The rows that a search found.

    With `has_more`, further rows match. With `is_cut`, the search gave up before the oldest trace.
    """

    rows: list[TraceRow]
    has_more: bool = False
    is_cut: bool = False


def find_traces(
    store: Store,
    judges: Sequence[JudgeState],
    wanted: TraceFilter,
    limit: int | None = ROWS,
    *,
    held_out: bool = False,
    verdicts: Verdicts | None = None,
    most_read: int | None = None,
) -> Found:
    """Return the newest traces that match, with what is said of them under these judges' names.

    Held-out answers are neither given nor matched, unless `held_out`: call `open_held_out` first.
    `verdicts` stand in for those on the traces. The spans of at most `most_read` traces are read.
    """
    _require_on_scale(judges, wanted)
    by_step = defaultdict(list)
    for judge in judges:
        by_step[step_part(judge.reads)].append(judge)
    # Answers on steps are on rows of their own.
    searches = list(by_step.values()) if wanted.reads_answers else [judges]
    found = [_find(store, each, wanted, limit, held_out, verdicts, most_read) for each in searches]
    rows = sorted((row for each in found for row in each.rows), key=lambda row: -row.trace.time_ms)
    has_more = any(each.has_more for each in found) or len(rows[:limit]) < len(rows)
    return Found(rows[:limit], has_more, any(each.is_cut for each in found))


def _find(
    store: Store,
    judges: Sequence[JudgeState],
    wanted: TraceFilter,
    limit: int | None,
    held_out: bool,
    verdicts: Verdicts | None,
    most_read: int | None,
) -> Found:
    # A row is a step where every judge is asked about such, and a conversation where the only one is.
    steps = {step_part(judge.reads) for judge in judges}
    is_of_conversations = len(judges) == 1 and Part.CONVERSATION in judges[0].reads
    rows_of = judges[0] if is_of_conversations or (len(steps) == 1 and all(steps)) else None

    def matches(trace: TraceInfo) -> bool:
        if wanted.codes and short_code(trace.trace_id) not in wanted.codes:
            return False
        return not wanted.reads_answers or any(
            wanted.matches(answers_on(trace, judge, _given(verdicts, trace)), judge.scale) for judge in judges
        )

    now, size = now_ms(), min(limit + 1, PAGE) if limit else PAGE
    candidates = (
        trace
        for trace in _candidates(store, judges, wanted, size)
        if PAIR_TAG not in trace.tags and wanted.admits(trace, now) and (rows_of or matches(trace))
    )
    rows: dict[str, TraceRow] = {}
    read = 0
    while chunk := list(islice(candidates, min(size, _CHUNK))):
        if most_read and read >= most_read:
            return Found(list(rows.values()), is_cut=True)
        read += len(chunk)
        for trace, case in _with_text(store, chunk, wanted.traces.text, rows_of):
            is_hidden = side_of(trace) is Side.HELD_OUT and not held_out
            # To be among an alert's traces tells of a verdict, which matters once there is a label.
            tells = wanted.reads_answers or (wanted.ids and any(answers_on(trace, j).labels for j in judges))
            if trace.trace_id in rows or (is_hidden and tells) or not matches(trace):
                continue
            if len(rows) == limit:
                return Found(list(rows.values()), has_more=True)
            rows[trace.trace_id] = _row(trace, case, () if is_hidden else judges, verdicts, is_hidden)
    return Found(list(rows.values()))


def _candidates(
    store: Store, judges: Sequence[JudgeState], wanted: TraceFilter, size: int
) -> Iterable[TraceInfo]:
    """Return the fewest traces among which all matches are."""
    if wanted.ids:
        named = (trace.info for trace in load_traces(store, wanted.ids))
        return _newest_first(
            trace_info_of(i) for i in named if i.experiment_id in (None, store.experiment_id)
        )
    if wanted.needs_people:
        return _newest_first(trace for judge in judges for trace in answered_traces(store, judge.name))
    choice = wanted.traces
    is_rare = wanted.verdict or wanted.app_version or choice.tags
    if is_rare and store.max_age and not choice.text:  # MLflow's filters cannot spell these for every store.
        return index.so_far(store).everything()
    period = [
        choice.since_ms is not None and f"attributes.timestamp_ms >= {choice.since_ms}",
        choice.until_ms is not None and f"attributes.timestamp_ms < {choice.until_ms}",
    ]

    def search_by(*conditions: object, size: int) -> Iterator[TraceInfo]:
        narrow = " AND ".join(map(str, filter(None, conditions))) or None
        if size == PAGE:
            return (trace for page, _ in pages(store, narrow) for trace in page)
        return (trace_info_of(trace.info) for trace in search(store, narrow, page_size=size))

    if by_text := store_filter(store, choice):
        # The store reads every span for this filter, and the newest traces often hold enough matches.
        return chain(islice(search_by(*period, size=PAGE), PAGE), search_by(by_text, *period, size=PAGE))
    return search_by(*period, size=PAGE if is_rare else size)


def _newest_first(traces: Iterable[TraceInfo]) -> list[TraceInfo]:
    return sorted({t.trace_id: t for t in traces}.values(), key=lambda t: (-t.time_ms, t.trace_id))


def _with_text(
    store: Store, traces: Sequence[TraceInfo], text: str, rows_of: JudgeState | None
) -> Iterator[tuple[TraceRecord, Case]]:
    cases = recent_cases(store, [trace.trace_id for trace in traces])
    traces = [t for t in traces if t.trace_id in cases and (not text or mentions(cases[t.trace_id], text))]
    records = index.records(store, traces, recent_cases(store, index.unread(store, traces)).values())
    if rows_of:
        records = [as_labelled(unit, rows_of.name) for unit in judged_units(store, records, rows_of.reads)]
        cases |= recent_cases(store, [unit.trace_id for unit in records])
    return ((record, cases[record.trace_id]) for record in records if record.trace_id in cases)


def _row(
    trace: TraceRecord, case: Case, judges: Sequence[JudgeState], verdicts: Verdicts | None, is_hidden: bool
) -> TraceRow:
    side = side_of(trace)
    return TraceRow(
        trace if side is Side.TEACH else _with_feedback_of(trace, {judge.name for judge in judges}),
        side,
        preview(case, _PREVIEW_CHARS),
        " ".join(reply_text(case.outputs)[: 4 * _PREVIEW_CHARS].split())[:_PREVIEW_CHARS],
        {judge.name: answers_on(trace, judge, _given(verdicts, trace)) for judge in judges},
        is_hidden,
    )


def _with_feedback_of(trace: TraceRecord, judges: Collection[str]) -> TraceRecord:
    """Return the trace with these judges' feedback alone: opening one's held-out answers opens no other's."""

    def allowed(assessments: Iterable[Assessment]) -> tuple[Assessment, ...]:
        return tuple(
            n for n in assessments if n.is_expectation or n.metadata.get(FLAGGED_JUDGE, n.name) in judges
        )

    turns = tuple(_with_feedback_of(turn, judges) for turn in trace.turns)
    return replace(
        trace,
        assessments=allowed(trace.assessments),
        step_assessments=allowed(trace.step_assessments),
        turns=turns,
    )


def _given(verdicts: Verdicts | None, trace: TraceInfo) -> Sequence[SignedVerdict] | None:
    return None if verdicts is None else verdicts.get(trace.trace_id, ())


def _require_on_scale(judges: Sequence[JudgeState], wanted: TraceFilter) -> None:
    if wanted.reads_answers and not judges:
        raise SamepageError("This experiment has no judge, so it has no labels or verdicts to filter by.")
    for answer in filter(None, (wanted.label, wanted.verdict)):
        if all(judge.scale.read_verdict(answer) is None for judge in judges):
            allowed = "; ".join(f"'{judge.name}' takes {judge.scale.allowed}" for judge in judges)
            raise SamepageError(f"{answer[:80]!r} is not an answer: {allowed}.")

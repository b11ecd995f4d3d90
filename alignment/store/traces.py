"""Reading traces from the store, with no cache."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from mlflow.entities import Trace, TraceData
from mlflow.entities import TraceInfo as MlflowTraceInfo
from mlflow.exceptions import MlflowException, MlflowTracingException

from alignment.domain.case import Case, Part
from alignment.domain.conversation import labelled_length
from alignment.domain.pairs import PAIR_TAG
from alignment.domain.records import EVALUATION_TAG, HUMAN, TraceInfo, TraceRecord
from alignment.domain.step_ids import step_id, trace_id_of
from alignment.errors import SamepageError
from alignment.judges.answer import JudgeInput
from alignment.mlflow_internals.constants import SpansLocation, TraceTagKey
from alignment.mlflow_internals.tracking import trace_infos, traces_in_database
from alignment.store import databricks, direct_sql
from alignment.store.attachments import from_store
from alignment.store.batches import chunks, in_batches
from alignment.store.cases import as_step, case_of
from alignment.store.connection import Store
from alignment.store.paging import each_page
from alignment.store.step_feedback import ROOT_KEY, needs_root, root_id, with_root
from alignment.store.trace_infos import SESSION_KEY as SESSION_KEY
from alignment.store.trace_infos import assessment_of as assessment_of
from alignment.store.trace_infos import trace_info_of as trace_info_of

_PAGE = 500
_FEW = 20
_IDS_IN_A_URL = 100  # By default, nginx refuses a URL over 8 KB, of which each id takes 46 bytes.
_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII)
_GONE = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "INVALID_PARAMETER_VALUE")
_TRACES_A_SEARCH = 25  # Listing this many takes about as long as searching for one conversation.


class _Roots(dict[tuple[str, int], str]):
    """Root spans' ids, by trace id and time. A trace's root span never changes."""


def search(
    store: Store,
    filter_string: str | None = None,
    *,
    spans: bool = False,
    page_size: int = _PAGE,
    pairs: bool = False,
) -> Iterator[Trace]:
    """Yield every trace that matches an MLflow filter, the newest first.

    Those that our evaluations made are left out, unless the filter asks for a run or a person has answered.
    Pairs of replies come only with `pairs`, once someone has voted.
    """
    is_of_run = "run_id" in (filter_string or "")
    for page in trace_pages(store, filter_string, page_size):
        found = [t for t in page if pairs or PAIR_TAG not in t.info.tags]
        found = _with_spans(store, found) if spans else found
        _add_root_ids(store, found)
        yield from (
            t for t in found if is_of_run or EVALUATION_TAG not in t.info.tags or _is_answered(t.info)
        )


def trace_pages(
    store: Store, filter_string: str | None = None, size: int = _PAGE, order_by: list[str] | None = None
) -> Iterator[list[Trace]]:
    """Yield the pages of MLflow's own search, with no spans, and with no trace left out."""
    databricks.required_warehouse(store)
    return each_page(
        lambda token: store.tracing.search_traces(
            locations=[store.experiment_id],
            filter_string=filter_string,
            max_results=size,
            order_by=order_by,
            page_token=token,
            include_spans=False,
        )
    )


def id_filter(trace_ids: Iterable[str]) -> str:
    """Return the filter that finds these traces. Databricks does not take it."""
    return f"request_id IN ({', '.join(map(repr, trace_ids))})"


def _with_spans(store: Store, traces: Sequence[Trace]) -> list[Trace]:
    """MLflow's own search would silently leave out a trace whose spans it cannot download."""
    loaded = {t.info.trace_id: t for t in load_traces(store, [trace.info.trace_id for trace in traces])}
    return [loaded[trace.info.trace_id] for trace in traces if trace.info.trace_id in loaded]


def _add_root_ids(store: Store, traces: Iterable[Trace]) -> None:
    """Add the root span's id to the traces whose feedback may be about one step. Spans are loaded once."""
    roots = store.state.part(_Roots)
    needing = {(t.info.trace_id, t.info.request_time): t for t in traces if needs_root(t.info)}
    unknown = [trace for key, trace in needing.items() if key not in roots]
    loaded = load_traces(store, [trace.info.trace_id for trace in unknown if not trace.data.spans])
    for trace in chain(unknown, loaded):
        if root := root_id(trace):
            roots[trace.info.trace_id, trace.info.request_time] = root
    for key in needing.keys() & roots.keys():
        needing[key].info.trace_metadata[ROOT_KEY] = roots[key]


def _is_answered(info: MlflowTraceInfo) -> bool:
    return any(
        assessment.feedback and assessment.source.source_type == HUMAN for assessment in info.assessments
    )


def load_traces(store: Store, trace_ids: Sequence[str]) -> Iterator[Trace]:
    """Yield whole traces, in any order. A deleted one is left out. One that did not download has no spans.

    For the id of a step, it gives the step's trace under that id.
    """
    wanted = defaultdict(list)
    for unit_id in dict.fromkeys(trace_ids):
        wanted[trace_id_of(unit_id)].append(step_id(unit_id))
    for trace in in_batches(list(wanted), lambda ids: _load_all(store, list(ids)), lambda trace: [trace]):
        from_store(trace.info, store.uri)
        with_root(trace)
        yield from (
            as_step(trace, step) if step else trace for step in wanted.get(trace.info.trace_id, [None])
        )


def _load_all(store: Store, trace_ids: list[str]) -> list[Trace]:
    found = _load_batch(store, trace_ids)
    loaded = {trace.info.trace_id for trace in found}
    missing = [each for each in dict.fromkeys(trace_ids) if each not in loaded]
    if store.is_databricks or not missing:  # Databricks cannot be asked about several at once.
        infos = [_info_of(store, each) for each in missing]
    else:
        infos = list(trace_infos(store.tracing, missing))
    return [*found, *(Trace(info, TraceData([])) for info in infos if info)]


def _info_of(store: Store, trace_id: str) -> MlflowTraceInfo | None:
    try:
        return store.tracing.get_trace_info(trace_id)
    except MlflowException as error:
        if error.error_code in _GONE:
            return None
        raise


def _load_batch(store: Store, trace_ids: list[str]) -> list[Trace]:
    """MLflow's client asks where the spans are, in three queries a trace, then fetches them by tens."""
    if direct_sql.is_direct(store):
        with suppress(MlflowTracingException):  # Some are in artifacts, which only the client reads.
            return traces_in_database(store.tracing, trace_ids)
        # MLflow fails the whole batch for one trace whose artifacts only a server can reach.
        with suppress(MlflowException):
            return store.tracing.batch_get_traces(trace_ids)
        return [trace for trace_id in trace_ids for trace in _load_one(store, trace_id)]
    if store.is_databricks or len(trace_ids) <= _FEW or not all(map(_PLAIN_ID.fullmatch, trace_ids)):
        return store.tracing.batch_get_traces(trace_ids)
    infos = (trace.info for page in trace_pages(store, id_filter(trace_ids)) for trace in page)
    in_database = {
        i.trace_id for i in infos if i.tags.get(TraceTagKey.SPANS_LOCATION) == SpansLocation.TRACKING_STORE
    }
    elsewhere = store.tracing.batch_get_traces([each for each in trace_ids if each not in in_database])
    return [*load_from_database(store, [each for each in trace_ids if each in in_database]), *elsewhere]


def load_from_database(store: Store, trace_ids: Sequence[str]) -> Iterator[Trace]:
    """Yield traces whose spans are known to be in MLflow's database, without first asking where they are."""
    for chunk in chunks(trace_ids, _IDS_IN_A_URL):
        yield from traces_in_database(store.tracing, chunk)


def _load_one(store: Store, trace_id: str) -> list[Trace]:
    with suppress(MlflowException):
        return store.tracing.batch_get_traces([trace_id])
    return []


def load_cases(store: Store, trace_ids: Sequence[str]) -> dict[str, Case]:
    return {trace.info.trace_id: case_of(trace) for trace in load_traces(store, trace_ids)}


def load_trace_info(store: Store, trace_id: str) -> TraceInfo:
    """Return one trace or step, as it is now."""
    step, trace_id = step_id(trace_id), trace_id_of(trace_id)
    info = store.tracing.get_trace_info(trace_id)
    is_elsewhere = info.experiment_id not in (None, store.experiment_id)
    if is_elsewhere or databricks.is_in_other_tables(store, trace_id):
        raise SamepageError(f"Trace {trace_id} is not in the experiment '{store.experiment_name}'.")
    trace = Trace(info, TraceData([]))
    _add_root_ids(store, [trace])
    if step:
        # Only the spans tell whether feedback on a search is about its first passage.
        has_such = any(each.span_id == step.span_id for each in info.assessments) and step.passage == 1
        info = as_step(next(load_traces(store, [trace_id]), trace) if has_such else trace, step).info
    return trace_info_of(info)


def list_turns(store: Store, conversations: Collection[str]) -> list[TraceInfo]:
    """Return the conversations' turns. The experiment is listed only if that beats a search for each."""
    found: Iterable[Trace] = (
        trace for each in conversations for trace in search(store, f"metadata.`{SESSION_KEY}` = '{each}'")
    )
    most = _TRACES_A_SEARCH * len(conversations)
    if set("".join(conversations)) & set("'\"\\"):  # MLflow's filters cannot escape a quote.
        found = search(store)
    elif most >= _PAGE and len(newest := list(islice(search(store), most))) < most:
        found = newest
    return [trace_info_of(trace.info) for trace in found if _conversation_of(trace) in conversations]


def load_conversation(store: Store, conversation: str, labelled_for: str | None = None) -> list[Trace]:
    """Return a conversation's turns in order. With a judge's name, only those that its raters saw."""
    turns = _load_conversations(store, {conversation})[conversation]
    if labelled_for is None:
        return turns
    return turns[: labelled_length([trace_info_of(turn.info) for turn in turns], labelled_for)]


def load_judge_inputs(
    store: Store, wanted: Sequence[TraceRecord | str], reads: Collection[Part]
) -> list[JudgeInput]:
    """Return what a judge is given, in any order. A conversation has its record's turns, or by id all."""
    records = {each.trace_id: each for each in wanted if isinstance(each, TraceRecord)}
    traces = list(load_traces(store, [each if isinstance(each, str) else each.trace_id for each in wanted]))
    if Part.CONVERSATION not in reads:
        return list(map(judge_input_of, traces))
    sessions = _load_conversations(store, set(filter(None, map(_conversation_of, traces))))
    judge_inputs = []
    for trace in traces:
        session = sessions.get(_conversation_of(trace), [])
        if (record := records.get(trace.info.trace_id)) and record.turns:
            turn_ids = {turn.trace_id for turn in record.turns}
            session = [turn for turn in session if turn.info.trace_id in turn_ids]
        judge_inputs.append(judge_input_of(trace, session))
    return judge_inputs


def _load_conversations(store: Store, wanted: set[str]) -> dict[str, list[Trace]]:
    turns = [trace.trace_id for trace in list_turns(store, wanted)]
    sessions = defaultdict(list)
    for turn in sorted(load_traces(store, turns), key=_in_order):
        sessions[_conversation_of(turn)].append(turn)
    return sessions


def _conversation_of(trace: Trace) -> str:
    return trace.info.trace_metadata.get(SESSION_KEY, "")


def _in_order(trace: Trace) -> tuple[int, str]:
    return trace.info.request_time, trace.info.trace_id


def judge_input_of(trace: Trace, session: Sequence[Trace] = ()) -> JudgeInput:
    copies = tuple(map(without_feedback, session))
    return JudgeInput(case_of(trace), without_feedback(trace), copies, tuple(map(case_of, session)))


def without_feedback(trace: Trace) -> Trace:
    """Return a copy for judges. One that reads the trace through tools could else look up the answer."""
    metadata = {key: value for key, value in trace.info.trace_metadata.items() if key != ROOT_KEY}
    return Trace(replace(trace.info, assessments=[], trace_metadata=metadata), trace.data)


def has_traces(store: Store) -> bool:
    return bool(
        store.client.search_traces(locations=[store.experiment_id], max_results=1, include_spans=False)
    )

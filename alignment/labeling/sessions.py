"""Starting, finding and closing labeling sessions. Each is a run."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from urllib.parse import urlencode

from mlflow.exceptions import MlflowException

from alignment.clock import now_ms
from alignment.domain.case import Part, step_part
from alignment.domain.label import rater_key
from alignment.domain.provenance import SESSION
from alignment.domain.records import EVALUATION_TAG, TraceInfo
from alignment.errors import SamepageError
from alignment.judging.judges import find_judge
from alignment.labeling.answer_status import counted_answers, is_finished
from alignment.labeling.case_cache import mentions
from alignment.labeling.saving import answered_traces, checked_rater
from alignment.labeling.session_plan import LabelingSession, Overlap, SessionPlan, TraceChoice
from alignment.store import direct_sql, runs
from alignment.store.cache import cached
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import search, trace_info_of

MAX_JUDGES = 10
MAX_RATERS = 200
MAX_TARGET = 100_000
MAX_NAME_CHARS = 100

_KIND = "session"
_CLOSED = "closed"


def start_session(store: Store, plan: SessionPlan) -> LabelingSession:
    """Check the plan and store it. Its raters get its traces when they next open Label."""
    plan = _checked(store.fresh(), plan)
    record = runs.save(store, _KIND, plan.name, f"Labeling session: {plan.name}", plan)
    return LabelingSession(record.run_id, plan, record.time_ms)


def list_sessions(store: Store) -> list[LabelingSession]:
    """Return the sessions, open and closed, the newest first."""
    return [
        LabelingSession(
            record.run_id,
            runs.read(store, record, f"{_KIND}.json", SessionPlan),
            record.time_ms,
            _CLOSED not in record.tags,
        )
        for record in runs.find(store, _KIND)
        if record.is_finished
    ]


def sessions_of(store: Store, rater: str) -> list[LabelingSession]:
    """Return the open sessions that name the rater, the newest first."""
    return [each for each in list_sessions(store) if each.is_open and each.plan.includes(rater)]


def close_session(store: Store, name: str) -> None:
    """Close the session, so that no more of its traces are given out. Its labels stay."""
    found = [record for record in runs.find(store.fresh(), _KIND, name) if _CLOSED not in record.tags]
    if not found:
        raise SamepageError(f"There is no open labeling session called '{name}'.")
    for record in found:
        runs.update(store, record, {_CLOSED: str(now_ms())})


def session_counts(store: Store, session: LabelingSession) -> dict[str, int]:
    """Count each rater's traces that are answered towards the target."""
    judges, now = session.plan.judges, now_ms()
    done = Counter(
        rater
        for trace, raters in _answered_in(store, session)
        for rater in raters
        if is_finished(counted_answers(trace, judges, rater, session, now), judges)
    )
    return {rater: done[rater_key(rater)] for rater in session.plan.raters}


def overlap_reached(store: Store, session: LabelingSession) -> Overlap:
    """Count the traces that have an answer from the session, and those with answers from two raters."""
    answered = _answered_in(store, session)
    return Overlap(sum(len(raters) > 1 for _, raters in answered), len(answered))


def session_due(store: Store, rater: str, sessions: Sequence[LabelingSession]) -> LabelingSession:
    """Return the first of these sessions whose target the rater has not met, else the first."""
    for session in sessions if len(sessions) > 1 else ():
        counts = {rater_key(name): done for name, done in session_counts(store, session).items()}
        if counts[rater_key(rater)] < session.plan.target:
            return session
    return sessions[0]


def _answered_in(store: Store, session: LabelingSession) -> list[tuple[TraceInfo, set[str]]]:
    traces = {t.trace_id: t for judge in session.plan.judges for t in answered_traces(store, judge)}
    return [
        (trace, {rater_key(answer.source_id) for answer in answers})
        for trace in traces.values()
        if (answers := [a for a in trace.assessments if a.valid and a.metadata.get(SESSION) == session.id])
    ]


def rater_link(address: str, store: Store, rater: str) -> str:
    """Return the rater's link to Label. It names no session, so it serves in every later one."""
    return f"{address.rstrip('/')}/label?{urlencode({'experiment': store.experiment_id, 'rater': rater})}"


def days_in_ms(first: date | None, last: date | None) -> tuple[int | None, int | None]:
    """Return the start of the first day and the end of the last, by this machine's clock."""
    return _start_ms(first) if first else None, _start_ms(last + timedelta(days=1)) if last else None


def _start_ms(day: date) -> int:
    return int(datetime(day.year, day.month, day.day).timestamp() * 1000)


def read_tags(pairs: Iterable[str]) -> dict[str, str]:
    tags = {}
    for pair in filter(str.strip, pairs):
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            raise SamepageError(f"Write a tag as NAME=VALUE, not '{pair}'.")
        tags[name.strip()] = value.strip()
    return tags


def chosen_among(store: Store, choice: TraceChoice, traces: Iterable[TraceInfo]) -> list[TraceInfo]:
    """Return the traces that meet the choice. Its phrase only narrows them down, since that takes spans."""
    now = now_ms()
    admitted = [trace for trace in traces if choice.admits(trace, now)]
    if not (narrow := store_filter(store, choice)):
        return admitted
    found = cached(
        store,
        ("found", narrow),
        lambda: {t.info.trace_id: trace_info_of(t.info) for t in search(store, narrow)},
    )
    # An evaluation's traces are in no list until someone has labelled them.
    made = (t for t in found.values() if EVALUATION_TAG in t.tags and choice.admits(t, now))
    return list({t.trace_id: t for t in (*made, *admitted) if t.trace_id in found}.values())


def store_filter(store: Store, choice: TraceChoice) -> str | None:
    """Return an MLflow filter that every trace of the choice passes, or None where none helps."""
    # MLflow's filters can escape neither quotes nor wildcards, so they get the text's longest plain words.
    words = sorted(dict.fromkeys(re.findall(r"[A-Za-z0-9]+", choice.text)), key=len, reverse=True)[:3]
    if words:
        direct_sql.prepare_text_search(store)
    parts = [
        choice.filter,
        # Databricks does not promise this filter. The text is looked for in the spans in any case.
        *(f"trace.text ILIKE '%{word}%'" for word in words if not store.is_databricks),
        choice.run_id and f"attributes.run_id = '{choice.run_id}'",
    ]
    return " AND ".join(filter(None, parts)) or None


def _checked(store: Store, plan: SessionPlan) -> SessionPlan:
    name = " ".join(plan.name.split())
    raters = {rater_key(rater): checked_rater(rater) for rater in plan.raters if rater.strip()}
    judges = tuple(dict.fromkeys(plan.judges))
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise SamepageError(f"Give the session a name of up to {MAX_NAME_CHARS} characters.")
    if any(each.is_open and each.plan.name == name for each in list_sessions(store)):
        raise SamepageError(f"A session called '{name}' is open. Close it, or choose another name.")
    if not 0 < len(judges) <= MAX_JUDGES:
        raise SamepageError(f"Choose 1 to {MAX_JUDGES} judges.")
    if not 0 < len(raters) <= MAX_RATERS:
        raise SamepageError(f"Name 1 to {MAX_RATERS} raters.")
    if not 0 < plan.target <= MAX_TARGET:
        raise SamepageError(f"Each rater's target must be from 1 to {MAX_TARGET:,} traces.")
    if not 0 <= plan.overlap <= 1:
        raise SamepageError("The share that two raters label must be from 0 to 1.")
    reads = [find_judge(store, judge).reads for judge in judges]
    if len({Part.CONVERSATION in each for each in reads}) > 1:
        raise SamepageError(
            "Judges of whole conversations need a session apart from judges of single replies."
        )
    if len(set(map(step_part, reads))) > 1:
        raise SamepageError(
            "Judges of tool calls, of passages and of whole traces each need their own session."
        )
    traces = plan.traces
    traces = replace(
        traces, text=traces.text.strip(), run_id=traces.run_id.strip(), filter=traces.filter.strip()
    )
    if not re.fullmatch(r"[\w-]*", traces.run_id):
        raise SamepageError(f"'{traces.run_id}' is not the id of a run.")
    if next(_matches(store, traces), None) is None:
        raise SamepageError("No trace in this experiment meets these conditions. Widen them.")
    return replace(plan, name=name, judges=judges, raters=tuple(raters.values()), traces=traces)


def _matches(store: Store, choice: TraceChoice) -> Iterator[TraceInfo]:
    now = now_ms()
    try:
        for trace in search(store, store_filter(store, choice), spans=bool(choice.text), page_size=100):
            trace_info = trace_info_of(trace.info)
            if choice.admits(trace_info, now) and (not choice.text or mentions(case_of(trace), choice.text)):
                yield trace_info
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise SamepageError(f"MLflow cannot use this filter: {error.message}") from error

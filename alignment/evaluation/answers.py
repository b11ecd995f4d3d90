"""A trace for each record: from a new call of the app, or around the stored answer."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from multiprocessing.pool import ThreadPool

from mlflow.entities import Trace

from alignment.domain.dataset import Example
from alignment.domain.records import EVALUATION_TAG
from alignment.errors import SamepageError
from alignment.evaluation.plan import OF_THE_RECORD, EvaluationPlan, unreadable
from alignment.progress import Progress
from alignment.stats.wording import counted
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.evaluations import link
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.spans import recorded_spans
from alignment.store.traces import load_traces
from alignment.user_app.apps import App, AppReply, call_app, flush_traces
from alignment.user_app.remote import TIMEOUT_SECONDS

# The app answers this many records first. If they show that the run is useless, the rest are not sent.
FIRST_RECORDS = 20
# A cancelled run waits this long for the calls under way, so that their answers can be reused.
_WAIT_SECONDS = 10
_TAGS = {EVALUATION_TAG: "true"}


def answered(
    store: Store, plan: EvaluationPlan, run_id: str, concurrency: int, progress: Progress
) -> list[Trace]:
    """In the order of the records."""
    records = plan.dataset.records
    if plan.app is None:
        if not plan.dataset.name:
            return [plan.traces[record.trace_id or ""] for record in records]
        copies = [_copy(store, plan, record) for record in records]
        write_traces(store, copies, progress)
        return _loaded(store, [copy.case.trace_id for copy in copies])

    traces = dict(plan.kept)
    # Before anything can cancel this run too, so that the next one finds them here.
    link(store, run_id, [trace.info.trace_id for trace in traces.values()])
    progress("Starting", 0, 0)
    from alignment.mlflow_internals.evaluation import configure_autologging_for_evaluation

    waiting = sorted((r for r in records if r.key not in traces), key=lambda record: record.key in plan.unfit)
    app = plan.app

    def call(batch: Sequence[Example]) -> None:
        def report(done: int) -> None:
            progress(f"Running {plan.title}", len(traces) + done, len(records))

        called = _called(store, app, batch, run_id, concurrency, report)
        traces.update(zip((record.key for record in batch), called, strict=True))

    # As `mlflow.genai.evaluate` does for its own calls, so that libraries such as LangChain record spans.
    with configure_autologging_for_evaluation():
        call(waiting[:FIRST_RECORDS])
        cases = list(map(case_of, traces.values()))
        if not (working := [case for case in cases if not case.error]):
            raise SamepageError(f"The app failed on all of {counted(len(cases), 'record')}. {cases[0].error}")
        for judge in plan.judges:
            unreadable(judge, working, judge.reads - OF_THE_RECORD)
        call(waiting[FIRST_RECORDS:])
    return [traces[record.key] for record in records]


def _called(
    store: Store,
    app: App,
    records: Sequence[Example],
    run_id: str,
    concurrency: int,
    report: Callable[[int], None],
) -> list[Trace]:
    idle = threading.Semaphore(concurrency)

    def call(place: int) -> tuple[int, AppReply]:
        with idle:
            # A copy, since an app may well append to the messages that it is given.
            return place, call_app(store, app, deepcopy(records[place].inputs), tags=_TAGS, run_id=run_id)

    replies: dict[int, AppReply] = {}
    try:
        with ThreadPool(concurrency) as pool:  # Its threads are daemons, so a call that hangs can be left.
            arriving, heard_at = pool.imap_unordered(call, range(len(records))), time.monotonic()
            while len(replies) < len(records):
                report(len(replies))
                try:
                    place, replies[place] = arriving.next(0.1)
                    heard_at = time.monotonic()
                except multiprocessing.TimeoutError:
                    if time.monotonic() - heard_at > 2 * TIMEOUT_SECONDS:
                        raise SamepageError(
                            f"The app has not answered for {2 * TIMEOUT_SECONDS} s."
                        ) from None
    finally:
        deadline = time.monotonic() + _WAIT_SECONDS
        for _ in range(concurrency):
            idle.acquire(timeout=max(deadline - time.monotonic(), 0))
        flush_traces()
    return _loaded(store, [replies[place].trace_id for place in range(len(records))])


def _copy(store: Store, plan: EvaluationPlan, record: Example) -> NewTrace:
    """Its source trace stays as it is, since the dataset's expectations may differ from that one's."""
    case = plan.case_of(record)
    spans = recorded_spans(plan.traces[case.trace_id]) if case.trace_id else []
    trace_id = trace_id_for(store, "stored answer", case.trace_id, record.content)
    return NewTrace(replace(case, trace_id=trace_id, expectations={}), tags=_TAGS, spans=spans)


def _loaded(store: Store, trace_ids: Sequence[str]) -> list[Trace]:
    found = {trace.info.trace_id: trace for trace in load_traces(store, trace_ids) if trace.data.spans}
    if lost := [trace_id for trace_id in trace_ids if trace_id not in found]:
        raise SamepageError(
            f"{counted(len(lost), 'trace')} did not reach the store. Check that the app neither turns "
            "MLflow's tracing off, samples it, nor sends it to another store."
        )
    return [found[trace_id] for trace_id in trace_ids]

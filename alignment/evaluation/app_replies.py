"""A trace for each record: from a new call of the app, or around the stored answer."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from multiprocessing.pool import ThreadPool

from alignment.domain.dataset import Example
from alignment.domain.records import EVALUATION_TAG
from alignment.errors import SamepageError
from alignment.evaluation.plan import OF_THE_RECORD, EvaluationPlan, unreadable
from alignment.evaluation.resuming import remember_app
from alignment.judging.scorers import record_of
from alignment.progress import Progress
from alignment.stats.wording import counted
from alignment.store.batches import chunks, size_of
from alignment.store.connection import Store
from alignment.store.evaluations import link
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.runs import Record
from alignment.store.spans import recorded_spans
from alignment.user_app.apps import App, call_app, flush_traces
from alignment.user_app.remote import TIMEOUT_SECONDS

# The app answers this many records first. If they show that the run is useless, the rest are not sent.
FIRST_RECORDS = 20
# A cancelled run waits this long for the calls under way, so that their answers can be reused.
_WAIT_SECONDS = 10
# MLflow stores traces in the background, and drops new ones once 1,000 writes are waiting.
_RECORDS_A_FLUSH = 250
_BYTES_AT_ONCE = 8_000_000
_TAGS = {EVALUATION_TAG: "true"}


def answer_records(
    store: Store, plan: EvaluationPlan, run: Record, concurrency: int, progress: Progress
) -> list[str]:
    """Return the id of the trace that answers each record, in the order of the records."""
    records, app = plan.dataset.records, plan.app
    if app is None:
        return _copied(store, plan, progress) if plan.dataset.name else [r.trace_id or "" for r in records]

    trace_ids = dict(plan.kept)
    # Before anything can cancel this run too, so that the next one finds them here.
    remember_app(store, run, app)
    link(store, run.run_id, trace_ids.values())
    progress("Starting", 0, 0)
    from alignment.mlflow_internals.evaluation import configure_autologging_for_evaluation

    waiting = sorted((r for r in records if r.key not in trace_ids), key=lambda r: r.key in plan.unfit)

    def call(batch: Sequence[Example]) -> None:
        def report(done: int) -> None:
            progress(f"Running {plan.title}", len(trace_ids) + done, len(records))

        trace_ids.update(_called(store, app, batch, run.run_id, concurrency, report))

    # As `mlflow.genai.evaluate` does for its own calls, so that libraries such as LangChain record spans.
    with configure_autologging_for_evaluation():
        call(waiting[:FIRST_RECORDS])
        first = [(case.error, record_of(case)) for _, case in plan.traces.load_all(trace_ids.values())]
        if not (working := [unit for error, unit in first if not error]):
            raise SamepageError(f"The app failed on all of {counted(len(first), 'record')}. {first[0][0]}")
        for judge in plan.judges:
            unreadable(judge, working, judge.reads - OF_THE_RECORD)
        for batch in chunks(waiting[FIRST_RECORDS:], _RECORDS_A_FLUSH):
            call(batch)
    return [trace_ids[record.key] for record in records]


def _called(
    store: Store,
    app: App,
    records: Sequence[Example],
    run_id: str,
    concurrency: int,
    report: Callable[[int], None],
) -> dict[str, str]:
    idle = threading.Semaphore(concurrency)

    def call(record: Example) -> tuple[str, str]:
        with idle:
            # A copy, since an app may well append to the messages that it is given.
            inputs = deepcopy(record.inputs)
            return record.key, call_app(store, app, inputs, tags=_TAGS, run_id=run_id).trace_id

    trace_ids: dict[str, str] = {}
    try:
        with ThreadPool(concurrency) as pool:  # Its threads are daemons, so a call that hangs can be left.
            arriving, answered_at = pool.imap_unordered(call, records), time.monotonic()
            while len(trace_ids) < len(records):
                report(len(trace_ids))
                try:
                    key, trace_ids[key] = arriving.next(0.1)
                    answered_at = time.monotonic()
                except multiprocessing.TimeoutError:
                    if time.monotonic() - answered_at > 2 * TIMEOUT_SECONDS:
                        raise SamepageError(
                            f"The app has not answered for {2 * TIMEOUT_SECONDS} s."
                        ) from None
    finally:
        deadline = time.monotonic() + _WAIT_SECONDS
        for _ in range(concurrency):
            idle.acquire(timeout=max(deadline - time.monotonic(), 0))
        flush_traces()
    return trace_ids


def _copied(store: Store, plan: EvaluationPlan, progress: Progress) -> list[str]:
    """A source trace stays as it is, since the dataset's expectations may differ from that one's."""
    trace_ids: dict[str, str] = {}

    def report(stage: str, done: int, total: int) -> None:
        progress(stage, len(trace_ids) - total + done, len(plan.dataset.records))

    answers = plan.stored_answers()
    for chunk in chunks(answers, _BYTES_AT_ONCE, lambda each: size_of(each[2]) if each[2] else 0):
        copies = []
        for record, case, source in chunk:
            trace_ids[record.key] = trace_id_for(store, "stored answer", case.trace_id, record.content)
            copy = replace(case, trace_id=trace_ids[record.key], expectations={})
            copies.append(NewTrace(copy, tags=_TAGS, spans=recorded_spans(source) if source else []))
        write_traces(store, copies, report)
    return [trace_ids[record.key] for record in plan.dataset.records]

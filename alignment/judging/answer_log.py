"""Paying for each answer once: look it up by its key, ask for the rest, and keep each as it arrives."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from mlflow.exceptions import MlflowException

from alignment.domain.case import Part
from alignment.domain.records import TraceRecord
from alignment.domain.scale import Scale
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.model_requests import ModelRequest
from alignment.judges.refusals import is_too_long
from alignment.judges.runner import run_judge
from alignment.judging.judges import JudgeState
from alignment.judging.lineage import taught_to
from alignment.judging.logged_answers import judge_tag as judge_tag
from alignment.judging.logged_answers import read_answers, runs_with_answers, write_answers
from alignment.judging.verdicts import assessment_for, key_of, stored_answer, verdict_key, with_new_answers
from alignment.optimizers.interface import Asked
from alignment.progress import Progress, silent
from alignment.store import locks, runs
from alignment.store.assessments import write_assessment
from alignment.store.batches import in_batches
from alignment.store.connection import Store
from alignment.store.judged_units import content_read
from alignment.store.runs import Record
from alignment.store.traces import load_judge_inputs

_DELETED = Answer(error="The trace was deleted.")
_SAVE_EVERY_SECONDS = 2

Load = Callable[[Sequence[TraceRecord]], Iterable[JudgeInput]]


class AnswerLog:
    """One job's way to a model, which reuses every answer that a trace or a run holds.

    A live version's answers are kept on their traces, and all others in the run `record`. `earlier` are runs
    to reuse besides those that name the judge, for an optimizer's answers. An error is asked about again,
    unless the trace was too long. `scored` counts the new verdicts on traces, and `kept` those in the run.
    """

    def __init__(
        self,
        store: Store,
        record: Record | None = None,
        progress: Progress = silent,
        earlier: Iterable[Record] = (),
        *,
        retry_errors: bool = False,
    ) -> None:
        self.scored = self.kept = 0
        self._store, self._record, self._progress = store, record, progress
        self._earlier, self._retry_errors = list(earlier), retry_errors
        self._known: dict[str, Answer] = {}
        self._unsaved: dict[str, Answer] = {}
        self._saved_at = time.monotonic()
        self._searched: set[str] = set()  # The digests of judges, and the ids of runs.
        self._tags = set(record.tags if record else ())
        self._lock = threading.RLock()

    def known(self, definition: Definition, scale: Scale, traces: Iterable[TraceRecord]) -> dict[str, Answer]:
        """Return by trace id the answers that need no call. No spans are loaded, and nothing is written."""
        stored, rest = self._read_traces(definition, scale, traces)
        if rest:
            self._read_runs(definition)
        return stored | {
            t.trace_id: self._known[key] for key in rest if key in self._known for t in rest[key]
        }

    def answers(
        self, judge: JudgeState, definition: Definition, traces: Sequence[TraceRecord], stage: str
    ) -> dict[str, Answer]:
        """Return by trace id an answer on each trace, from the judge's live version or any other.

        Spans are loaded in batches, as they are needed. Only one job at a time pays for a live version.
        """
        problems = ((trace.trace_id, trace.why_unreadable(definition.reads)) for trace in traces)
        found = {trace_id: Answer(error=problem) for trace_id, problem in problems if problem}
        stored, rest = self._read_traces(
            definition, judge.scale, (t for t in traces if t.trace_id not in found)
        )
        found |= stored

        def report() -> None:
            self._progress(stage, len(found), len(traces))

        if rest and judge.live and judge.live.definition.digest == definition.digest:
            self._answer_on_traces(judge, rest, found, report)
        elif rest:
            self._tag_run(definition)
            self._pay_for_traces(definition, judge.scale, rest, found, report)
        report()
        return found

    def live_answers(self, judge: JudgeState, traces: Sequence[TraceRecord]) -> dict[str, Answer]:
        """Return `answers` of the judge's live version."""
        live = judge.require_live()
        return self.answers(judge, live.definition, traces, f"Scoring with {judge.name} v{live.number}")

    def each_answer(
        self,
        definition: Definition,
        scale: Scale,
        traces: Sequence[TraceRecord],
        stage: str,
        load: Load,
        take: Callable[[TraceRecord, Answer], None],
    ) -> None:
        """Give `take` an answer on each trace as it arrives, in any thread. New ones are kept in the run."""
        found, rest = self._read_traces(definition, scale, traces)

        def passed_on(trace: TraceRecord, answer: Answer) -> Answer:
            take(trace, answer)
            return answer

        def report() -> None:
            self._progress(stage, len(found), len(traces))

        for trace in traces:
            if answer := found.get(trace.trace_id):
                take(trace, answer)
        self._pay_for_traces(definition, scale, rest, found, report, passed_on, load=load)

    def ask(
        self, definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str
    ) -> list[Answer]:
        """Return an answer for each loaded input or request, in order. New ones are kept in the run."""
        keys = [_key_of_input(definition, each) for each in judge_inputs]
        if not all(key in self._known for key in keys):
            self._read_runs(definition)
        found = {key: self._known[key] for key in keys if key in self._known}
        new = {key: each for key, each in zip(keys, judge_inputs, strict=True) if key not in found}
        total = len(found) + len(new)

        def report() -> None:
            self._progress(stage, len(found), total)

        self._pay(definition, scale, list(new), list(new.values()), report, found.__setitem__, in_run=True)
        report()
        return [found[key] for key in keys]

    def carry_over(self, asked: Definition, same: Definition, traces: Iterable[TraceRecord]) -> None:
        """Keep one definition's answers as those of another that sends its model the same requests."""
        self._read_runs(asked)
        keys = ((key_of(asked, trace), key_of(same, trace)) for trace in traces)
        with self._lock:
            new = {
                key: self._known[old] for old, key in keys if old in self._known and key not in self._known
            }
            self._known |= new
            self._unsaved |= new
        self._save()

    def _read_traces(
        self, definition: Definition, scale: Scale, traces: Iterable[TraceRecord]
    ) -> tuple[dict[str, Answer], dict[str, list[TraceRecord]]]:
        """Return the answers that the traces hold by trace id, and the other traces by their key."""
        stored, rest = {}, defaultdict(list)
        for trace in traces:
            key = key_of(definition, trace)
            answer = stored_answer(trace, definition.name, scale, key)
            if answer and not (answer.error and self._retry_errors):
                stored[trace.trace_id] = answer
                self._known[key] = self._known.get(key, answer) if answer.error else answer
            else:
                rest[key].append(trace)
        return stored, rest

    def _read_runs(self, definition: Definition) -> None:
        """Take in the answers of the runs that may hold this judge's. The newest verdict of a key counts."""
        with self._lock:
            if definition.digest in self._searched:
                return
            records = {r.run_id: r for r in (*self._earlier, *runs_with_answers(self._store, definition))}
            unread = sorted(
                (r for r in records.values() if r.run_id not in self._searched), key=lambda r: -r.time_ms
            )
            with ThreadPoolExecutor(self._store.writers) as pool:
                for answers in pool.map(partial(read_answers, self._store), unread):
                    for key, answer in answers.items():
                        if key not in self._known or (self._known[key].error and not answer.error):
                            self._known[key] = answer
            self._searched |= records.keys()
            self._searched.add(definition.digest)

    def _answer_on_traces(
        self,
        judge: JudgeState,
        rest: dict[str, list[TraceRecord]],
        found: dict[str, Answer],
        report: Callable[[], None],
    ) -> None:
        store, version = self._store, judge.require_live()
        writing = threading.Semaphore(store.writers)

        def write(trace: TraceRecord, answer: Answer) -> Answer:
            if not _is_final(answer):
                return answer
            assessment = assessment_for(version, trace, answer, was_taught=taught.covers(trace))
            try:
                with writing:
                    write_assessment(store, trace, assessment)
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return _DELETED
            return answer

        with ExitStack() as held:
            if not locks.is_held(store, locks.SCORING, judge.name):
                held.enter_context(scoring_lock(store, judge.name, self._progress))
                # Another job may have paid since these traces were read, whether or not this one waited.
                traces = with_new_answers(store, judge.name, [t for alike in rest.values() for t in alike])
                stored, rest = self._read_traces(version.definition, judge.scale, traces)
                found |= stored
            taught = taught_to(store, version.definition)
            self._pay_for_traces(version.definition, judge.scale, rest, found, report, write, in_run=False)

    def _pay_for_traces(
        self,
        definition: Definition,
        scale: Scale,
        rest: dict[str, list[TraceRecord]],
        found: dict[str, Answer],
        report: Callable[[], None],
        write: Callable[[TraceRecord, Answer], Answer] = lambda trace, answer: answer,
        *,
        load: Load | None = None,
        in_run: bool = True,
    ) -> None:
        """Add to `found` what `write` makes of an answer on each of the `rest`."""
        load = load or partial(stream_judge_inputs, self._store, reads=definition.reads)
        if not all(key in self._known for key in rest):
            self._read_runs(definition)
        answers = {key: self._known[key] for key in rest if key in self._known}
        asked: list[str] = []

        def judge_inputs(keys: Collection[str]) -> Iterator[JudgeInput]:
            by_id = {rest[key][0].trace_id: key for key in keys}
            for each in load([rest[key][0] for key in keys]):
                asked.append(by_id.pop(each.case.trace_id))
                yield each
            for key in by_id.values():
                found[rest[key].pop(0).trace_id] = _DELETED

        def take(trace: TraceRecord, answer: Answer) -> None:
            found[trace.trace_id] = write(trace, answer)

        def arrived(key: str, answer: Answer) -> None:
            answers[key], first = answer, rest[key].pop(0)
            take(first, answer)
            with self._lock:
                self.scored += not (in_run or found[first.trace_id].error)

        # Where the first trace of a key was deleted, the next one is asked about.
        while keys := [key for key, alike in rest.items() if alike and key not in answers]:
            asked.clear()
            self._pay(definition, scale, asked, judge_inputs(keys), report, arrived, in_run=in_run)
        # Traces with the same content share the answer. These cost nothing, so a stop loses nothing.
        shared = [(trace, answers[key]) for key, alike in rest.items() for trace in alike]
        pool = ThreadPoolExecutor(self._store.writers)
        try:
            for _ in pool.map(lambda each: take(*each), shared):
                report()
        finally:
            pool.shutdown(cancel_futures=True)

    def _pay(
        self,
        definition: Definition,
        scale: Scale | None,
        keys: Sequence[str],
        judge_inputs: Iterable[Any],
        report: Callable[[], None],
        arrived: Callable[[str, Answer], None],
        *,
        in_run: bool,
    ) -> None:
        """Ask about each input, whose key is at its place in `keys` by the time that it is drawn."""
        is_over = False

        def heartbeat() -> None:
            report()
            if time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:
                self._save()

        def keep(place: int, answer: Answer) -> None:
            if _is_final(answer):
                with self._lock:
                    self._known[keys[place]] = answer
                    if in_run:
                        self._unsaved[keys[place]] = answer
                        self.kept += not answer.error
            arrived(keys[place], answer)
            if is_over:  # It came after the job had stopped waiting.
                self._save()

        try:
            deque(run_judge(definition, scale, judge_inputs, self._progress, heartbeat, keep), maxlen=0)
        finally:
            is_over = True
            self._save()

    def _tag_run(self, definition: Definition) -> None:
        """Let later jobs find this run's answers, even if it never finishes."""
        if self._record and (tag := judge_tag(definition)) not in self._tags:
            runs.update(self._store, self._record, {tag: definition.name})
            self._tags.add(tag)

    def _save(self) -> None:
        with self._lock:
            unsaved, self._unsaved, self._saved_at = self._unsaved, {}, time.monotonic()
        try:
            if unsaved and self._record:
                write_answers(self._store, self._record, unsaved)
        except BaseException:  # Such as Ctrl-C. The last save then tries again.
            with self._lock:
                self._unsaved |= unsaved
            raise


def scoring_lock(store: Store, name: str, progress: Progress) -> AbstractContextManager[None]:
    """Return the lock that a job holds while it pays for this judge's verdicts. Read the traces inside it."""
    return locks.work_lock(
        store, locks.SCORING, name, lambda: progress(f"Waiting for another job of {name}", 0, 0)
    )


def stream_judge_inputs(
    store: Store, traces: Sequence[TraceRecord | str], reads: Collection[Part]
) -> Iterator[JudgeInput]:
    """Yield what a judge is given for each trace that still exists, with few spans in memory at once."""
    load = partial(load_judge_inputs, store, reads=reads)
    return in_batches(traces, load, lambda each: each.session or filter(None, [each.trace]))


def _is_final(answer: Answer) -> bool:
    return not answer.error or is_too_long(answer.error)


def _key_of_input(definition: Definition, asked: JudgeInput | ModelRequest) -> str:
    if not isinstance(asked, JudgeInput):
        return asked.key(definition)
    case, tags = asked.case, asked.trace.info.tags if asked.trace else {}
    return verdict_key(definition, case.trace_id, tags, content_read(asked), case.expectations)

"""Paying for each answer once: look it up by its key, ask for the rest, and keep each as it arrives."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mlflow.exceptions import MlflowException

from alignment.domain.case import Part
from alignment.domain.records import TraceRecord
from alignment.domain.scale import Scale
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.runner import run_judge
from alignment.judging.answers_in_runs import LoggedAnswers
from alignment.judging.judges import JudgeState
from alignment.judging.lineage import taught_to
from alignment.judging.verdicts import assessment_for, key_of, key_of_input, stored_answer, with_new_answers
from alignment.optimizers.interface import Asked
from alignment.progress import Progress, silent
from alignment.store import locks
from alignment.store.assessments import write_assessment
from alignment.store.batches import in_batches
from alignment.store.connection import Store
from alignment.store.runs import Record
from alignment.store.traces import load_judge_inputs

WAITING = "Waiting for another job of {}"
_DELETED = Answer(error="The trace was deleted.")

Load = Callable[[Sequence[TraceRecord]], Iterable[JudgeInput]]
Take = Callable[[TraceRecord, Answer], None]


@dataclass
class _Task:
    """The `total` answers that are wanted of one definition, and those that are `found` so far.

    `rest` has by key the traces that hold no answer, and `paid` the ids of those that the model answered.
    """

    definition: Definition
    scale: Scale | None
    stage: str = ""
    total: int = 0
    is_kept_in_run: bool = True
    found: dict[str, Answer] = field(default_factory=dict)
    rest: dict[str, list[TraceRecord]] = field(default_factory=dict)
    paid: list[str] = field(default_factory=list)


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
        self.scored = 0
        self._store, self._progress, self._retry_errors = store, progress, retry_errors
        self._logged = LoggedAnswers(store, record, earlier)

    @property
    def kept(self) -> int:
        return self._logged.new_verdicts

    def known(self, definition: Definition, scale: Scale, traces: Iterable[TraceRecord]) -> dict[str, Answer]:
        """Return by trace id the answers that need no call. No spans are loaded, and nothing is written."""
        task = _Task(definition, scale)
        self._read_traces(task, traces)
        logged = self._logged.find(definition, scale, task.rest)
        return task.found | {trace.trace_id: logged[key] for key in logged for trace in task.rest[key]}

    def answers(
        self, judge: JudgeState, definition: Definition, traces: Sequence[TraceRecord], stage: str
    ) -> dict[str, Answer]:
        """Return by trace id an answer on each trace, from the judge's live version or any other.

        Spans are loaded in batches, as they are needed. Only one job at a time pays for a live version.
        """
        is_live = bool(judge.live and judge.live.definition.digest == definition.digest)
        task = _Task(definition, judge.scale, stage, len(traces), is_kept_in_run=not is_live)
        problems = ((trace.trace_id, trace.why_unreadable(definition.reads)) for trace in traces)
        task.found = {trace_id: Answer(error=problem) for trace_id, problem in problems if problem}
        self._read_traces(task, (trace for trace in traces if trace.trace_id not in task.found))
        load = partial(stream_judge_inputs, self._store, reads=definition.reads)
        if task.rest and is_live:
            self._score_rest(task, judge, load)
        elif task.rest:
            self._logged.tag_run(definition)
            self._answer_rest(task, load)
        self._report(task)
        return task.found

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
        take: Take,
    ) -> None:
        """Give `take` an answer on each trace as it arrives, in any thread. New ones are kept in the run."""
        task = _Task(definition, scale, stage, len(traces))
        self._read_traces(task, traces)
        for trace in traces:
            if answer := task.found.get(trace.trace_id):
                take(trace, answer)
        self._answer_rest(task, load, take)

    def ask(
        self, definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str
    ) -> list[Answer]:
        """Return an answer for each loaded input or request, in order. New ones are kept in the run."""
        keys = [key_of_input(definition, each) for each in judge_inputs]
        task = _Task(definition, scale, stage, len(set(keys)))
        task.found = self._logged.find(definition, scale, keys)
        new = {key: each for key, each in zip(keys, judge_inputs, strict=True) if key not in task.found}
        self._pay(task, new.items(), task.found.__setitem__)
        self._report(task)
        return [task.found[key] for key in keys]

    def carry_over(self, asked: Definition, same: Definition, traces: Iterable[TraceRecord]) -> None:
        """Keep one definition's answers as those of another that sends its model the same requests."""
        self._logged.copy(asked, {key_of(same, trace): key_of(asked, trace) for trace in traces})

    def _read_traces(self, task: _Task, traces: Iterable[TraceRecord]) -> None:
        """Add the answers that these traces hold to the task's `found`, and make the others its `rest`."""
        assert task.scale
        task.rest = defaultdict(list)
        for trace in traces:
            key = key_of(task.definition, trace)
            answer = stored_answer(trace, task.definition.name, task.scale, key)
            if answer and not (answer.error and self._retry_errors):
                task.found[trace.trace_id] = answer
                self._logged.remember(key, answer)
            else:
                task.rest[key].append(trace)

    def _score_rest(self, task: _Task, judge: JudgeState, load: Load) -> None:
        """Answer the rest with the live version, under its lock, and write each answer on its trace."""
        store, version = self._store, judge.require_live()
        writing = threading.Semaphore(store.writers)

        def write(trace: TraceRecord, answer: Answer) -> None:
            if not answer.is_final:
                return
            assessment = assessment_for(version, trace, answer, was_taught=taught.covers(trace))
            try:
                with writing:
                    write_assessment(store, trace, assessment)
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                task.found[trace.trace_id] = _DELETED

        with ExitStack() as held:
            if not locks.is_held(store, locks.SCORING, judge.name):
                held.enter_context(scoring_lock(store, judge.name, self._progress))
                # Another job may have paid since these traces were read, whether or not this one waited.
                traces = [trace for alike in task.rest.values() for trace in alike]
                self._read_traces(task, with_new_answers(store, judge.name, traces))
            taught = taught_to(store, version.definition)
            self._answer_rest(task, load, write)
        self.scored += sum(not task.found[trace_id].error for trace_id in task.paid)

    def _answer_rest(self, task: _Task, load: Load, take: Take = lambda trace, answer: None) -> None:
        """Pay for one trace of each key that no run has answered. The others of a key share its answer."""
        by_key = self._logged.find(task.definition, task.scale, task.rest)

        def give(trace: TraceRecord, answer: Answer) -> None:
            task.found[trace.trace_id] = answer
            take(trace, answer)

        def arrived(key: str, answer: Answer) -> None:
            by_key[key], first = answer, task.rest[key].pop(0)
            task.paid.append(first.trace_id)
            give(first, answer)

        self._pay(task, _first_inputs(task, [key for key in task.rest if key not in by_key], load), arrived)
        # These cost nothing, so a stop loses nothing.
        shared = [(trace, by_key[key]) for key, alike in task.rest.items() for trace in alike]
        pool = ThreadPoolExecutor(self._store.writers)
        try:
            for _ in pool.map(lambda each: give(*each), shared):
                self._report(task)
        finally:
            pool.shutdown(cancel_futures=True)

    def _pay(
        self, task: _Task, keyed_inputs: Iterable[tuple[str, Any]], arrived: Callable[[str, Answer], None]
    ) -> None:
        """Ask the model about each input, and give `arrived` its key and answer. No other method pays."""
        keys: list[str] = []
        is_over = False

        def judge_inputs() -> Iterator[Any]:
            for key, each in keyed_inputs:
                keys.append(key)
                yield each

        def heartbeat() -> None:
            self._report(task)
            self._logged.save_if_due()

        def keep(place: int, answer: Answer) -> None:
            if answer.is_final:
                self._logged.add(keys[place], answer, in_run=task.is_kept_in_run)
            arrived(keys[place], answer)
            if is_over:  # It came after the job had stopped waiting.
                self._logged.save()

        try:
            deque(run_judge(task.definition, task.scale, judge_inputs(), self._progress, heartbeat, keep), 0)
        finally:
            is_over = True
            self._logged.save()

    def _report(self, task: _Task) -> None:
        self._progress(task.stage, len(task.found), task.total)


def _first_inputs(task: _Task, keys: list[str], load: Load) -> Iterator[tuple[str, JudgeInput]]:
    """Yield each key with its first trace, loaded. Where that one was deleted, the next takes its place."""
    while keys:
        unloaded = {task.rest[key][0].trace_id: key for key in keys}
        for each in load([task.rest[key][0] for key in keys]):
            yield unloaded.pop(each.case.trace_id), each
        for key in unloaded.values():
            task.found[task.rest[key].pop(0).trace_id] = _DELETED
        keys = [key for key in unloaded.values() if task.rest[key]]


def scoring_lock(store: Store, name: str, progress: Progress) -> AbstractContextManager[None]:
    """Return the lock that a job holds while it pays for this judge's verdicts. Read the traces inside it."""
    return locks.work_lock(store, locks.SCORING, name, lambda: progress(WAITING.format(name), 0, 0))


def stream_judge_inputs(
    store: Store, traces: Sequence[TraceRecord | str], reads: Collection[Part]
) -> Iterator[JudgeInput]:
    """Yield what a judge is given for each trace that still exists, with few spans in memory at once."""
    load = partial(load_judge_inputs, store, reads=reads)
    return in_batches(traces, load, lambda each: each.session or filter(None, [each.trace]))

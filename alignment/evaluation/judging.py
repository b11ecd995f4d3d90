"""Asking an evaluation's judges, side by side, about its records and their conversations."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from mlflow.entities import Trace

from alignment.domain.case import Case, Part
from alignment.domain.conversation import whole_content
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.errors import Cancelled
from alignment.evaluation.plan import OF_THE_RECORD, EvaluationPlan, is_lone_chat
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.usage import CapReached, current_meter
from alignment.judging.judges import JudgeState
from alignment.judging.lineage import taught_to
from alignment.judging.paying_once import AnswerLog, stream_judge_inputs
from alignment.judging.scorers import record_of
from alignment.judging.verdicts import assessment_for
from alignment.progress import Progress
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.runs import Record
from alignment.store.score_writer import ScoreWriter
from alignment.store.traces import SESSION_KEY, trace_info_of, without_feedback

JUDGES_AT_ONCE = 3

# What a judge is asked about, by the id of the run's trace that takes the verdict.
Units = dict[str, TraceRecord]


class Judging:
    """The judges' part of a run. It keeps digests of the traces, and loads one when a judge needs it."""

    def __init__(self, store: Store, plan: EvaluationPlan, writer: ScoreWriter) -> None:
        self._store, self._plan, self._writer = store, plan, writer
        self._singles: Units = {}
        self._lone_chats: Units = {}
        self._turns: dict[str, TraceInfo] = {}

    def add(self, trace: Trace, case: Case, source: TraceInfo | None) -> None:
        """Take in one of the run's traces. `source` is the stored trace that its answer comes from."""
        if not self._plan.judges:
            return
        info, trace_id = trace_info_of(trace.info), case.trace_id
        unit = replace(record_of(case), tags=info.tags, conversation=info.conversation)
        self._singles[trace_id] = _with_feedback_of(info, unit)
        if source and source.conversation:
            self._turns[trace_id] = source
        elif is_lone_chat(case, source):
            content = whole_content([unit.content])
            self._lone_chats[trace_id] = replace(
                self._singles[trace_id], conversation=trace_id, content=content
            )

    def run(self, record: Record, progress: Progress) -> None:
        """Give the writer every verdict. A judge that fails stops the others, whose answers are kept."""
        judges = self._plan.judges
        counts = {judge.name: 0 for judge in judges}
        preparing: list[tuple[str, int, int]] = []
        stop = threading.Event()

        def count(stage: str, done: int, total: int) -> None:
            if stop.is_set():
                raise Cancelled
            if stage in counts:
                counts[stage] = done
            preparing[:] = [] if stage in counts else [(stage, done, total)]  # Such as a model's download.

        log = AnswerLog(self._store, record, count)
        wholes = self._conversations() if any(Part.CONVERSATION in each.reads for each in judges) else {}
        work = [(judge, wholes if Part.CONVERSATION in judge.reads else self._singles) for judge in judges]
        total = sum(len(units) for _, units in work)
        # A model on this machine gains nothing from more calls at once.
        models = (judge.require_live().definition.model for judge in judges)
        is_local = any(model.startswith(("local:/", "ollama:/")) for model in models)
        with ThreadPoolExecutor(1 if is_local else JUDGES_AT_ONCE) as pool:
            try:
                asking = {pool.submit(copy_context().run, partial(self._ask, log, *each)) for each in work}
                is_capped = False
                while asking:
                    progress(*next(iter(preparing), ("Asking the judges", sum(counts.values()), total)))
                    self._writer.raise_refusal()
                    ended, asking = wait(asking, 0.1)
                    for future in ended:
                        try:
                            future.result()
                        except CapReached:  # The others' calls in flight are paid for, so they may finish.
                            is_capped = True
            finally:
                stop.set()
        if is_capped:
            raise current_meter().refusal()

    def _conversations(self) -> Units:
        """Each whole conversation once, under the earliest of its turns that the run has."""
        first: dict[str | None, str] = {}
        in_order = sorted(self._turns.items(), key=lambda each: (each[1].time_ms, each[1].trace_id))
        for trace_id, turn in in_order:
            first.setdefault(turn.conversation, trace_id)
        wholes, openings = dict(self._lone_chats), [self._turns[each] for each in first.values()]
        for whole in judged_units(self._store, openings, {Part.CONVERSATION}):
            trace_id = first[whole.conversation]
            if trace_id != self._turns[trace_id].trace_id:  # A dataset's record has expectations of its own.
                own = tuple(each for each in self._singles[trace_id].assessments if each.is_expectation)
                whole = _with_feedback_of(whole, replace(whole, assessments=own))
            wholes[trace_id] = whole
        return wholes

    def _ask(self, log: AnswerLog, judge: JudgeState, units: Units) -> None:
        live = judge.require_live()
        taught = taught_to(self._store, live.definition)
        takers = {unit.trace_id: trace_id for trace_id, unit in units.items()}

        def take(unit: TraceRecord, answer: Answer) -> None:
            assessment = assessment_for(live, unit, answer, was_taught=taught.covers(unit))
            if (trace_id := takers[unit.trace_id]) not in {turn.trace_id for turn in unit.turns}:
                metadata = {key: value for key, value in assessment.metadata.items() if key != SESSION_KEY}
                assessment = replace(assessment, metadata=metadata)  # A copy is no turn of the session.
            self._writer.add(trace_id, assessment)

        readable = []
        for unit in units.values():
            if not (lacking := unit.lacks(judge.reads)):
                readable.append(unit)
            elif OF_THE_RECORD.isdisjoint(lacking):
                take(unit, Answer(error=unit.why_unreadable(judge.reads)))
        log.each_answer(live.definition, judge.scale, readable, judge.name, partial(self._load, judge), take)

    def _load(self, judge: JudgeState, units: Sequence[TraceRecord]) -> Iterator[JudgeInput]:
        expectations = {unit.trace_id: unit.expectations for unit in units}
        for trace, as_stored in self._plan.traces.load_all(unit.trace_id for unit in units if not unit.turns):
            case = replace(as_stored, expectations=expectations[as_stored.trace_id])
            shown = without_feedback(trace)
            if Part.CONVERSATION in judge.reads:  # The record holds one, so it is a session of one trace.
                shown.info.trace_metadata[SESSION_KEY] = case.trace_id
                yield JudgeInput(case, shown, (shown,), (case,))
            else:
                yield JudgeInput(case, shown)
        for whole in stream_judge_inputs(self._store, [unit for unit in units if unit.turns], judge.reads):
            yield replace(whole, case=replace(whole.case, expectations=expectations[whole.case.trace_id]))


def _with_feedback_of(trace: TraceInfo, unit: TraceRecord) -> TraceRecord:
    """The unit keeps its own expectations. The feedback holds the verdicts that are paid for already."""
    feedback = (each for each in trace.assessments if not each.is_expectation)
    return replace(unit, assessments=(*feedback, *unit.assessments))

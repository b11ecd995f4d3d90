"""Checks' and judges' feedback on a run's traces, worked out in bulk for MLflow to record."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace

from mlflow.entities import AssessmentSource, Feedback, Trace

from alignment.domain.case import Case, Part
from alignment.domain.conversation import whole_content
from alignment.domain.records import LLM_JUDGE, TraceInfo, TraceRecord
from alignment.errors import Cancelled
from alignment.evaluation.checks import EvaluationCheck
from alignment.evaluation.plan import OF_THE_RECORD, is_lone_chat
from alignment.judges.answer import Answer, JudgeInput
from alignment.judging.answer_log import AnswerLog
from alignment.judging.judges import JudgeState
from alignment.judging.lineage import taught_to
from alignment.judging.scorers import record_of
from alignment.judging.verdicts import assessment_for
from alignment.progress import Progress
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.traces import SESSION_KEY, load_judge_inputs, trace_info_of, without_feedback

JUDGES_AT_ONCE = 3

ByTrace = dict[str, Feedback]
# What a judge is asked about, by the id of the run's trace that takes the verdict.
Questions = dict[str, tuple[TraceRecord, JudgeInput]]


def judge_tag(judge: JudgeState) -> str:
    """Marks a run that holds verdicts of this definition."""
    return f"judge.{judge.require_live().definition.digest}"


def checked(check: EvaluationCheck, cases: Sequence[Case]) -> ByTrace:
    source = AssessmentSource("CODE", check.name)
    return {
        case.trace_id: Feedback(check.name, outcome[0], source=source, rationale=outcome[1])
        for case in cases
        if (outcome := check.test(case))
    }


def judged(
    store: Store,
    run: runs.Record,
    judges: Sequence[JudgeState],
    traces: Sequence[tuple[Trace, Case]],
    sources: Mapping[str, TraceInfo],
    progress: Progress,
) -> list[ByTrace]:
    """Returns each judge's feedback. One whose model cannot be used stops the others; their answers are kept.

    `sources` has, by the id of a run's trace, the stored trace whose conversation it belongs to.
    """
    if not judges:
        return []
    counts = {judge.name: 0 for judge in judges}
    preparing: list[tuple[str, int, int]] = []
    stop = threading.Event()

    def count(stage: str, done: int, total: int) -> None:
        if stop.is_set():
            raise Cancelled
        if stage in counts:
            counts[stage] = done
            preparing.clear()
        else:  # Such as a model's download.
            preparing[:] = [(stage, done, total)]

    log = AnswerLog(store, run, count)
    singles = {
        case.trace_id: (_record(trace, case), JudgeInput(case, without_feedback(trace)))
        for trace, case in traces
    }
    cases = {case.trace_id: case for _, case in traces}
    wholes = (
        _conversations(store, cases, sources) | _lone_chats(singles, sources)
        if any(Part.CONVERSATION in each.reads for each in judges)
        else {}
    )
    work = [wholes if Part.CONVERSATION in judge.reads else singles for judge in judges]
    # A model on this machine gains nothing from more calls at once.
    is_local = any(
        judge.require_live().definition.model.startswith(("local:/", "ollama:/")) for judge in judges
    )
    with ThreadPoolExecutor(1 if is_local else JUDGES_AT_ONCE) as pool:
        try:
            asked = [
                pool.submit(_ask, store, log, judge, each) for judge, each in zip(judges, work, strict=True)
            ]
            while (ended := wait(asked, 0.1, FIRST_EXCEPTION)).not_done:
                for future in ended.done:
                    future.result()
                overall = ("Asking the judges", sum(counts.values()), sum(map(len, work)))
                progress(*next(iter(preparing), overall))
            return [future.result() for future in asked]
        finally:
            stop.set()


def _record(trace: Trace, case: Case) -> TraceRecord:
    listed, made = trace_info_of(trace.info), record_of(case)
    assessments = (
        *(assessment for assessment in listed.assessments if not assessment.is_expectation),
        *made.assessments,
    )
    return replace(made, tags=listed.tags, conversation=listed.conversation, assessments=assessments)


def _conversations(store: Store, cases: Mapping[str, Case], sources: Mapping[str, TraceInfo]) -> Questions:
    """Each whole conversation once, under the earliest of its turns that the run has."""
    first: dict[str | None, str] = {}
    for trace_id, source in sorted(sources.items(), key=lambda each: (each[1].time_ms, each[1].trace_id)):
        if source.conversation and trace_id in cases:
            first.setdefault(source.conversation, trace_id)
    reads = {Part.CONVERSATION}
    wholes = judged_units(store, [sources[trace_id] for trace_id in first.values()], reads)
    judge_inputs = {reading.case.trace_id: reading for reading in load_judge_inputs(store, wholes, reads)}
    found = {}
    for whole in wholes:
        case, reading = cases[trace_id := first[whole.conversation]], judge_inputs[whole.trace_id]
        if trace_id != sources[trace_id].trace_id:  # A dataset's record, which has expectations of its own.
            assessments = (
                *(assessment for assessment in whole.assessments if not assessment.is_expectation),
                *record_of(case).assessments,
            )
            whole = replace(whole, assessments=assessments)
            reading = replace(reading, case=replace(reading.case, expectations=case.expectations))
        found[trace_id] = whole, reading
    return found


def _lone_chats(singles: Questions, sources: Mapping[str, TraceInfo]) -> Questions:
    """The records that hold a whole conversation themselves. Each is put as a session of one trace."""
    found = {}
    for trace_id, (record, given) in singles.items():
        if given.trace and is_lone_chat(given.case, sources.get(trace_id)):
            metadata = {**given.trace.info.trace_metadata, SESSION_KEY: trace_id}
            turn = Trace(replace(given.trace.info, trace_metadata=metadata), given.trace.data)
            whole = replace(given, trace=turn, session=(turn,), turns=(given.case,))
            content = whole_content([record.content])
            found[trace_id] = replace(record, conversation=trace_id, content=content), whole
    return found


def _ask(store: Store, log: AnswerLog, judge: JudgeState, questions: Questions) -> ByTrace:
    live = judge.require_live()
    source = AssessmentSource(LLM_JUDGE, live.definition.model)
    taught = taught_to(store, live.definition)
    records = [record for record, _ in questions.values()]
    log.known(live.definition, judge.scale, records)
    answers: dict[str, Answer] = {}
    judge_inputs = {}
    for trace_id, (record, reading) in questions.items():
        if not (lacking := record.lacks(judge.reads)):
            judge_inputs[trace_id] = reading
        elif OF_THE_RECORD.isdisjoint(lacking):
            answers[trace_id] = Answer(error=record.why_unreadable(judge.reads))
    given = log.ask(live.definition, judge.scale, list(judge_inputs.values()), judge.name)
    answers.update(zip(judge_inputs, given, strict=True))
    feedback = {}
    for trace_id, answer in answers.items():
        record = questions[trace_id][0]
        metadata = dict(assessment_for(live, record, answer, was_taught=taught.covers(record)).metadata)
        if trace_id not in {turn.trace_id for turn in record.turns}:  # A copy is no turn of the session.
            metadata.pop(SESSION_KEY, None)
        feedback[trace_id] = Feedback(
            judge.name,
            answer.value,
            answer.error,
            source,
            metadata=metadata,
            rationale=answer.rationale or None,
        )
    return feedback

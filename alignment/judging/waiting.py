"""Scoring beside another job of the same judge, without paying for a verdict twice."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Event

from alignment.domain.records import LLM_JUDGE, Assessment, TraceRecord
from alignment.judging.judges import JudgeState
from alignment.judging.scoring import Scored, cannot_read, score_traces, stored_errors, stored_verdicts
from alignment.progress import Progress
from alignment.store import index, locks
from alignment.store.connection import Store


def score_after_others(
    store: Store, judge: JudgeState, traces: Sequence[TraceRecord], progress: Progress
) -> Scored:
    """Do `score_traces` once no other job is scoring with the judge, and reuse what that one paid for."""
    answered = {*stored_verdicts(judge, traces), *stored_errors(judge, traces)}
    if all(trace.trace_id in answered or cannot_read(judge, trace) for trace in traces):
        return score_traces(store, judge, traces, progress)
    waited = Event()

    def wait() -> None:
        waited.set()
        progress(f"Waiting for another job of {judge.name}", 0, 0)

    with locks.work_lock(store, locks.SCORING, judge.name, wait):
        if waited.is_set():
            now = {each.trace_id: each.assessments for each in index.trace_infos(store, judge.name)}
            traces = [_with_newer(trace, now.get(trace.trace_id, ())) for trace in traces]
        return score_traces(store, judge, traces, progress)


def _with_newer(trace: TraceRecord, assessments: Sequence[Assessment]) -> TraceRecord:
    known = {assessment.id for assessment in trace.assessments}
    newer = (
        assessment
        for assessment in assessments
        if assessment.source_type == LLM_JUDGE and assessment.id not in known
    )
    return replace(trace, assessments=(*trace.assessments, *newer))

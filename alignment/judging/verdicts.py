"""A version's answers on traces: the key that names each one, and reading and writing them as assessments."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from mlflow.exceptions import MlflowException

from alignment.domain.case import Part
from alignment.domain.digest import digest
from alignment.domain.records import FIRST_ID_TAG, LLM_JUDGE, Assessment, Content, TraceInfo, TraceRecord
from alignment.domain.scale import Scale
from alignment.domain.step_ids import id_in_copy, trace_id_of
from alignment.domain.verdict import (
    JUDGE_DIGEST,
    JUDGE_VERSION,
    MISREAD,
    PROBABILITIES,
    TAUGHT,
    VERDICT_KEY,
    Verdict,
    error_assessments,
    find_verdict,
    what_was_read,
)
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.model_requests import ModelRequest
from alignment.judges.provider_errors import is_too_long
from alignment.judging.judges import JudgeState
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.batches import chunks
from alignment.store.connection import Store
from alignment.store.judged_content import content_metadata
from alignment.store.judged_units import content_read
from alignment.store.registry import Version
from alignment.store.traces import SESSION_KEY, id_filter, load_trace_info, trace_info_of, trace_pages

_IDS_A_SEARCH = 200


def key_of(definition: Definition, trace: TraceRecord) -> str:
    """Return the key of this judge's verdict on what the trace holds now."""
    return _verdict_key(definition, trace.trace_id, trace.tags, trace.content, trace.expectations)


def key_of_input(definition: Definition, asked: JudgeInput | ModelRequest) -> str:
    """Return the same key for a trace that is loaded, or the key of an optimizer's request."""
    if not isinstance(asked, JudgeInput):
        return asked.key(definition)
    case, tags = asked.case, asked.trace.info.tags if asked.trace else {}
    return _verdict_key(definition, case.trace_id, tags, content_read(asked), case.expectations)


def _verdict_key(
    definition: Definition,
    trace_id: str,
    tags: Mapping[str, str],
    content: Content,
    expectations: Mapping[str, Any],
) -> str:
    """Return a digest of the whole judge and of what it reads. MLflow reuses version numbers."""
    if first_id := tags.get(FIRST_ID_TAG):  # A copy has the same spans, so its verdicts hold.
        trace_id = id_in_copy(trace_id, {trace_id_of(trace_id): first_id})
    read = what_was_read(definition.reads, trace_id, content, expectations, as_text=definition.is_embedded)
    return digest(definition.digest, read)


def stored_answer(trace: TraceRecord, name: str, scale: Scale, key: str) -> Answer | None:
    """Return the verdict that the trace holds under this key, else the error that it was too long."""
    if verdict := find_verdict(trace, name, scale, by=key):
        return Answer.of(verdict)
    errors = (assessment.error for assessment in error_assessments(trace, name, by=key))
    return next((Answer(error=error) for error in errors if is_too_long(error)), None)


def stored_verdicts(judge: JudgeState, traces: Iterable[TraceRecord]) -> dict[str, Verdict]:
    """Return by trace id the verdicts that `judge.live` has given on what these traces hold now."""
    if not (live := judge.live):
        return {}
    return {
        trace.trace_id: verdict
        for trace in traces
        if trace.assessments
        and (verdict := find_verdict(trace, judge.name, judge.scale, by=key_of(live.definition, trace)))
    }


def stored_errors(judge: JudgeState, traces: Iterable[TraceRecord]) -> dict[str, str]:
    """Return by trace id the errors of those that were too long for `judge.live`, and have no verdict."""
    if not (live := judge.live):
        return {}
    answers = {
        trace.trace_id: stored_answer(trace, judge.name, judge.scale, key_of(live.definition, trace))
        for trace in traces
        if error_assessments(trace, judge.name)
    }
    return {trace_id: answer.error for trace_id, answer in answers.items() if answer and answer.error}


def with_new_answers(store: Store, name: str, traces: Sequence[TraceRecord]) -> Iterator[TraceRecord]:
    """Yield the traces with what judges of this name have stored on them since they were read."""
    now = {each.trace_id: each for each in _read_again(store, {trace_id_of(t.trace_id) for t in traces})}
    for trace in traces:
        info, ids = now.get(trace_id_of(trace.trace_id), trace), {each.id for each in trace.assessments}
        new = [
            each
            for each in (*info.assessments, *info.step_assessments)  # Keys tell the steps' answers apart.
            if (each.name, each.source_type) == (name, LLM_JUDGE) and each.id not in ids
        ]
        yield replace(trace, assessments=(*trace.assessments, *new))


def _read_again(store: Store, trace_ids: Iterable[str]) -> list[TraceInfo]:
    if store.is_databricks:  # It cannot be asked about several at once.
        with ThreadPoolExecutor(store.writers) as pool:
            return list(filter(None, pool.map(partial(_unless_deleted, store), trace_ids)))
    pages = (page for ids in chunks(trace_ids, _IDS_A_SEARCH) for page in trace_pages(store, id_filter(ids)))
    return [trace_info_of(trace.info) for page in pages for trace in page]


def _unless_deleted(store: Store, trace_id: str) -> TraceInfo | None:
    try:
        return load_trace_info(store, trace_id)
    except MlflowException:  # Were it the store that failed, loading the spans would say so next.
        return None


def write_verdict(
    store: Store, version: Version, trace: TraceRecord, verdict: Verdict, *, was_taught: bool
) -> None:
    write_assessment(store, trace, assessment_for(version, trace, Answer.of(verdict), was_taught=was_taught))


def assessment_for(version: Version, trace: TraceRecord, answer: Answer, *, was_taught: bool) -> Assessment:
    """Return the assessment that records a version's verdict or error. The same answer has the same id."""
    definition, key = version.definition, key_of(version.definition, trace)
    metadata = {JUDGE_DIGEST: definition.digest, JUDGE_VERSION: str(version.number), VERDICT_KEY: key}
    metadata |= content_metadata(trace)
    if Part.CONVERSATION in definition.reads and trace.conversation:
        metadata[SESSION_KEY] = trace.conversation  # MLflow's UI then shows it for the whole session.
    name, source = definition.name, definition.model or definition.name
    if answer.error:
        identity = assessment_id_for(trace.trace_id, key)
        return Assessment(identity, name, None, LLM_JUDGE, source, metadata=metadata, error=answer.error)
    if answer.probabilities:
        metadata[PROBABILITIES] = json.dumps([round(chance, 4) for chance in answer.probabilities])
    if answer.is_misread_by_mlflow:
        metadata[MISREAD] = "true"
    if was_taught:
        metadata[TAUGHT] = "true"
    identity = assessment_id_for(trace.trace_id, key, answer.value)
    return Assessment(identity, name, answer.value, LLM_JUDGE, source, answer.rationale, metadata=metadata)

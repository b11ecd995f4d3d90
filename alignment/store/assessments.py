"""Writing labels, expectations and verdicts to traces."""

import uuid
from contextlib import suppress
from dataclasses import replace

import requests
from mlflow.entities import Assessment as MlflowAssessment
from mlflow.entities import AssessmentError, AssessmentSource, Expectation, Feedback
from mlflow.exceptions import MlflowException

from alignment.clock import now_ms
from alignment.domain.digest import digest
from alignment.domain.records import ANSWERED_TAG, Assessment, TraceInfo
from alignment.domain.step_ids import step_id
from alignment.domain.steps import on_step
from alignment.store.connection import Store
from alignment.store.trace_index import is_answer, trace_index_of
from alignment.store.traces import assessment_of, load_trace_info


def assessment_id_for(*identity: object) -> str:
    """Return an id in MLflow's form, the same for the same `identity`, so that a retry writes once."""
    return f"a-{digest(*identity) if identity else uuid.uuid4().hex}"


def write_assessment(
    store: Store, trace: TraceInfo, assessment: Assessment, *, is_tagged: bool = False
) -> Assessment:
    """Store the assessment once, whether or not an earlier try got through. It is safe to repeat."""
    if stored := _find(trace, assessment.id):
        return stored
    if not assessment.time_ms:
        # Assessments are ordered by time, so two in one millisecond must still differ.
        newest = max(
            (other.time_ms for other in trace.assessments if other.name == assessment.name), default=0
        )
        assessment = replace(assessment, time_ms=max(now_ms(), newest + 1))
    if step := step_id(trace.trace_id):  # Expectations are the trace's, whichever step was in view.
        trace = TraceInfo(trace_id=step.trace_id)
        assessment = assessment if assessment.is_expectation else on_step(assessment, step)
    stored = log_assessment(store, trace.trace_id, assessment)
    trace_index_of(store).add_assessment(trace, stored)
    if is_answer(stored) and not is_tagged:
        # The assessment is safe. Without the tag, other processes find it later.
        with suppress(MlflowException):
            store.tracing.set_trace_tag(trace.trace_id, ANSWERED_TAG, "true")
    return stored


def log_assessment(store: Store, trace_id: str, assessment: Assessment, tries: int = 3) -> Assessment:
    """Send the assessment as it is, and again if the connection was closed, which MLflow does not do."""
    try:
        logged = store.tracing.log_assessment(trace_id, to_mlflow_assessment(assessment))
        return assessment_of(logged, bool(assessment.span_id))
    except MlflowException as error:
        if stored := _find(load_trace_info(store, trace_id), assessment.id):
            return stored
        if tries > 1 and isinstance(error.__context__, requests.ConnectionError):
            return log_assessment(store, trace_id, assessment, tries - 1)
        raise


def to_mlflow_assessment(ours: Assessment) -> MlflowAssessment:
    kind = Expectation if ours.is_expectation else Feedback
    theirs = kind(
        name=ours.name,
        value=ours.value,
        source=AssessmentSource(ours.source_type, ours.source_id),
        metadata=dict(ours.metadata) or None,
        create_time_ms=ours.time_ms or None,
        last_update_time_ms=ours.time_ms or None,
    )
    theirs.assessment_id = ours.id
    theirs.rationale = ours.rationale or None
    theirs.span_id = ours.span_id
    theirs.overrides = ours.overrides
    if ours.error and theirs.feedback:
        theirs.feedback.error = AssessmentError("ERROR", ours.error)
    return theirs


def _find(trace: TraceInfo, wanted_id: str) -> Assessment | None:
    stored = (*trace.assessments, *trace.step_assessments)
    return next((each for each in stored if each.id == wanted_id), None)

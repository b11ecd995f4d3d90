"""Converting MLflow's trace infos and assessments to the domain's."""

from mlflow.entities import Assessment as MlflowAssessment
from mlflow.entities import TraceInfo as MlflowTraceInfo

from alignment.domain.records import ANSWERED_TAG, Assessment, TraceInfo
from alignment.domain.step_ids import step_id, trace_id_of
from alignment.domain.steps import step_trace_info
from alignment.store.step_feedback import ROOT_KEY, is_on_step

SESSION_KEY = "mlflow.trace.session"
ONLY_PASSAGE_KEY = "samepage.only_passage"  # Set in our copy of a step's info, and never stored.
_VERSION_KEYS = ("app_version", "app.version", "version", "mlflow.modelId")


def trace_info_of(info: MlflowTraceInfo, root: str | None = None) -> TraceInfo:
    described = {**info.trace_metadata, **info.tags}
    root = root or info.trace_metadata.get(ROOT_KEY)
    given = (each for each in info.assessments if each.feedback or each.expectation)
    assessments = sorted(
        (assessment_of(each, is_on_step(each, root)) for each in given),
        key=lambda assessment: assessment.time_ms,
    )
    trace = TraceInfo(
        trace_id=trace_id_of(info.trace_id),
        time_ms=info.request_time,
        tags={
            key: value for key, value in info.tags.items() if not key.startswith(("mlflow.", ANSWERED_TAG))
        },
        conversation=info.trace_metadata.get(SESSION_KEY),
        app_version=next((described[key] for key in _VERSION_KEYS if key in described), None),
        assessments=tuple(assessment for assessment in assessments if not assessment.span_id),
        step_assessments=tuple(assessment for assessment in assessments if assessment.span_id),
    )
    if step := step_id(info.trace_id):
        return step_trace_info(trace, step, is_only_passage=ONLY_PASSAGE_KEY in info.trace_metadata)
    return trace


def assessment_of(assessment: MlflowAssessment, on_step: bool = False) -> Assessment:
    answer = assessment.feedback or assessment.expectation
    error = assessment.feedback.error if assessment.feedback else None
    return Assessment(
        id=assessment.assessment_id or "",
        name=assessment.name,
        value=answer.value if answer else None,
        source_type=assessment.source.source_type,
        source_id=assessment.source.source_id or "",
        rationale=assessment.rationale or "",
        time_ms=assessment.last_update_time_ms or 0,
        created_ms=assessment.create_time_ms or 0,
        # A server gives every value as text, and a database as it was logged.
        metadata={key: str(value) for key, value in (assessment.metadata or {}).items()},
        is_expectation=assessment.expectation is not None,
        error=(error.error_message or error.error_code or "error") if error else None,
        valid=assessment.valid is not False,
        overrides=assessment.overrides,
        span_id=assessment.span_id if on_step else None,
    )

"""Telling feedback on one step from feedback on the whole trace, which MLflow often puts on the root span."""

from mlflow.entities import Assessment as MlflowAssessment
from mlflow.entities import Trace
from mlflow.entities import TraceInfo as MlflowTraceInfo

from alignment.domain.records import HUMAN
from alignment.domain.steps import CHUNK_INDEX, ON_STEP
from alignment.mlflow_internals.constants import AssessmentMetadataKey

# A search returns no spans, so the root's id is put in our copy of a trace's info. It is never stored.
ROOT_KEY = "samepage.root_span"
# MLflow's evaluations and schedules put everything on the root span, and say that it is theirs.
_ON_THE_ROOT = {AssessmentMetadataKey.SOURCE_RUN_ID, AssessmentMetadataKey.SCORER_VERSION}


def needs_root(info: MlflowTraceInfo) -> bool:
    """Tell whether only the root span's id can tell what some of the trace's feedback is about."""
    return any(_may_be_on_step(each) and not _names_step(each) for each in info.assessments)


def root_id(trace: Trace) -> str | None:
    return next((span.span_id for span in trace.data.spans if span.parent_id is None), None)


def with_root(trace: Trace) -> Trace:
    """Put the root span's id in the trace's info, where `trace_info_of` looks for it."""
    if needs_root(trace.info) and (root := root_id(trace)):
        trace.info.trace_metadata[ROOT_KEY] = root
    return trace


def is_on_step(assessment: MlflowAssessment, root: str | None) -> bool:
    if _names_step(assessment):
        return True
    return root is not None and _may_be_on_step(assessment) and assessment.span_id != root


def _may_be_on_step(assessment: MlflowAssessment) -> bool:
    return bool(assessment.span_id) and _ON_THE_ROOT.isdisjoint(assessment.metadata or ())


def _names_step(assessment: MlflowAssessment) -> bool:
    marks = assessment.metadata or {}
    is_label = assessment.source.source_type == HUMAN
    return bool(assessment.span_id) and (ON_STEP in marks or (is_label and CHUNK_INDEX in marks))

"""The keys under which MLflow stores its own tags, metadata and attributes."""

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.environment_variables import MLFLOW_JUDGE_MAX_ITERATIONS, MLFLOW_TRACING_SQL_WAREHOUSE_ID
    from mlflow.tracing.constant import (
        AssessmentMetadataKey,
        SpanAttributeKey,
        SpansLocation,
        TraceMetadataKey,
        TraceTagKey,
    )
    from mlflow.utils.mlflow_tags import (
        MLFLOW_ARTIFACT_LOCATION,
        MLFLOW_EXPERIMENT_DATABRICKS_TRACE_DESTINATION_PATH,
        MLFLOW_PARENT_RUN_ID,
        MLFLOW_RUN_TYPE,
        MLFLOW_RUN_TYPE_GENAI_EVALUATE,
        MLFLOW_USER,
    )

# MLflow 3.17.0 has no names for these, and may still read what a later version stored.
MLFLOW_GENAI_EVALUATE_AGENT_FUNCTION = "mlflow.genaiEvaluate.agent.function"
MLFLOW_GENAI_EVALUATE_AGENT_URI = "mlflow.genaiEvaluate.agent.uri"
MLFLOW_GENAI_EVALUATE_SCORERS_DIGEST = "mlflow.genaiEvaluate.scorersDigest"
SCORER_DIGEST = "mlflow.assessment.scorerDigest"

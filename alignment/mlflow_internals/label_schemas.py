"""The limits that MLflow puts on a label schema's options."""

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.genai.label_schemas.validation import (
        CATEGORICAL_OPTION_MAX_LENGTH,
        CATEGORICAL_OPTIONS_MAX_COUNT,
    )

"""What `mlflow.genai.evaluate` does around its scorers, for runs whose answers and verdicts are ours."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    # It loads LiteLLM, for which the first priced calls of an app would wait, and seem slow.
    import mlflow.genai.evaluation.harness
    from mlflow.data.evaluation_dataset_source import EvaluationDatasetSource
    from mlflow.genai.datasets import evaluation_dataset
    from mlflow.models.evaluation.utils.trace import configure_autologging_for_evaluation

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def refused_writes() -> Iterator[list[str]]:
    """Collect the warnings about records whose scores were not stored. Before 3.19 there is no other sign."""
    log, refused = logging.getLogger("mlflow.genai.evaluation.harness"), []

    def keep(record: logging.LogRecord) -> bool:
        if (message := record.getMessage()).startswith("Failed to log trace and assessments"):
            refused.append(message)
        return True

    log.addFilter(keep)
    try:
        yield refused
    finally:
        log.removeFilter(keep)


def name_dataset(data: "pd.DataFrame", name: str, version: str, dataset_id: str | None) -> None:
    """Mark the table as `EvaluationDataset.to_df()` does, so that MLflow shows this name and version."""
    if not (sha256 := getattr(evaluation_dataset, "compute_records_sha256", None)):
        return  # MLflow 3.17.0 shows no name.
    data.attrs["mlflow.genaiEvaluate.datasetIdentity"] = {
        "name": name,
        "digest": version,
        "source_type": "mlflow_evaluation_dataset" if dataset_id else "code",
        "source": EvaluationDatasetSource(dataset_id).to_json() if dataset_id else '{"tags": {}}',
        "records_sha256": sha256(data),
    }

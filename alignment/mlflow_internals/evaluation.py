"""What `mlflow.genai.evaluate` does around its scorers, for runs whose answers and verdicts are ours."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    # It loads LiteLLM, for which the first priced calls of an app would wait, and seem slow.
    from mlflow.data.evaluation_dataset_source import EvaluationDatasetSource
    from mlflow.genai.datasets import evaluation_dataset
    from mlflow.genai.evaluation import harness
    from mlflow.models.evaluation.utils.trace import configure_autologging_for_evaluation

if TYPE_CHECKING:
    import pandas as pd


# For each stored trace, the first links it to the run, which the harness does again in batches. The second
# downloads it once more, for a table of results that we do not read.
_SPARE_STEPS = ("_run_predict", "_refresh_eval_result_traces")


@contextmanager
def without_spare_steps() -> Iterator[None]:
    """Spare two requests a record, where the traces are already in the run's experiment. It is a speed-up."""
    is_known = hasattr(harness, "batch_link_traces_to_run")
    theirs = {name: vars(harness)[name] for name in _SPARE_STEPS if is_known and name in vars(harness)}
    vars(harness).update(dict.fromkeys(theirs, lambda *arguments, **options: None))
    try:
        yield
    finally:
        vars(harness).update(theirs)


@contextmanager
def refused_writes() -> Iterator[list[str]]:
    """Collect the warnings about records whose scores were not stored. Before 3.19 there is no other sign."""
    log, refused = logging.getLogger(harness.__name__), []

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

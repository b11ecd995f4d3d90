"""Running a user's own scorers through `mlflow.genai.evaluate`, in a run and on traces that are ours."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Dataset, Run
from mlflow.genai.scorers import Scorer

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    # It loads LiteLLM, for which the first priced calls of an app would wait, and seem slow.
    from mlflow.genai.datasets import evaluation_dataset
    from mlflow.genai.evaluation import harness
    from mlflow.models.evaluation.utils.trace import configure_autologging_for_evaluation
    from mlflow.tracking.fluent import _active_run_stack

# For each stored trace, the first links it to the run, which the harness does again in batches. The second
# downloads it once more, for a table of results that we do not read.
_SPARE_STEPS = ("_run_predict", "_refresh_eval_result_traces")
# The limit on the rate is meant for judges, and would only slow code.
_SETTINGS = {"MLFLOW_GENAI_EVAL_MAX_WORKERS": "8", "MLFLOW_GENAI_EVAL_SCORER_RATE_LIMIT": "0"}


def evaluate_in_run(run: Run, dataset: Dataset, rows: list[dict[str, Any]], scorers: Sequence[Scorer]) -> int:
    """Score the rows in this run, which stays open, and return how many rows' scores the store refused."""
    data, log, refused = pd.DataFrame(rows), logging.getLogger(harness.__name__), []

    def count_refusals(record: logging.LogRecord) -> bool:
        """Before 3.19 a warning is the only sign."""
        refused.append(record.getMessage().startswith("Failed to log trace and assessments"))
        return True

    # As `EvaluationDataset.to_df()` marks a table, so that no second dataset is logged. 3.17.0 cannot.
    if sha256 := getattr(evaluation_dataset, "compute_records_sha256", None):
        identity = {key: getattr(dataset, key) for key in ("name", "digest", "source_type", "source")}
        data.attrs["mlflow.genaiEvaluate.datasetIdentity"] = {**identity, "records_sha256": sha256(data)}
    with redirect_stdout(sys.stderr), ExitStack() as undo:
        for name in _SETTINGS.keys() - os.environ.keys():
            os.environ[name] = _SETTINGS[name]
            undo.callback(os.environ.pop, name)
        if hasattr(harness, "batch_link_traces_to_run"):
            for name in vars(harness).keys() & _SPARE_STEPS:
                undo.callback(setattr, harness, name, getattr(harness, name))
                setattr(harness, name, lambda *arguments, **options: None)
        log.addFilter(count_refusals)
        undo.callback(log.removeFilter, count_refusals)
        # `mlflow.start_run` would refuse a run outside the active experiment, and end it afterwards.
        _active_run_stack.get().append(mlflow.ActiveRun(run))
        undo.callback(_active_run_stack.get().pop)
        result = mlflow.genai.evaluate(data=data, scorers=list(scorers))
    return int(result.metrics.get("assessment_logging_error_count", sum(refused)))

"""Settings that libraries read from the environment as they load. The user's own values win."""

import os

_DEFAULTS = {
    # Nothing reports home. MLflow would also fetch a price list on each run; it ships a copy.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_POOL_MAXSIZE": "32",  # Verdicts are written by more threads than its usual 10 connections.
    # Otherwise torch's threads spin while they wait, which is many times slower on a busy machine.
    "OMP_WAIT_POLICY": "PASSIVE",
}


def apply_defaults() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)

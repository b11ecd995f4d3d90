"""Every use of MLflow that its documentation does not promise, and every patch of it.

Other packages import only MLflow's public API; tests/mlflow_internals checks that. Each module here imports
inside `relied_on`, so a version of MLflow that has moved a name is refused with one clear message.
"""

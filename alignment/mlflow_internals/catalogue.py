"""The catalogue of models and prices that MLflow ships."""

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.utils.providers import get_models

import pytest


@pytest.fixture(autouse=True)
def traces_are_written_at_once(request, monkeypatch):
    """Waiting for MLflow's queue takes a second a turn. The test in a browser keeps that default."""
    if "page" not in request.fixturenames:
        monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_TRACE_LOGGING", "false")

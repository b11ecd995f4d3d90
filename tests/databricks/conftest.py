import pytest

from alignment.store.connection import connect
from tests.support import new_trace_routes, workspace_datasets  # noqa: F401  They add their routes.
from tests.support.workspace_server import TABLES, WorkspaceServer


@pytest.fixture(scope="session")
def workspace_server():
    """One for the session, since MLflow keeps its client for a workspace."""
    with WorkspaceServer() as server:
        yield server


@pytest.fixture
def workspace(workspace_server, monkeypatch, tmp_path):
    workspace_server.calls.clear()
    workspace_server.faults.clear()
    workspace_server.warehouse, workspace_server.loses_reply = "RUNNING", False
    for name, value in {
        **workspace_server.env,
        "DATABRICKS_CONFIG_FILE": str(tmp_path.parent / "none"),
    }.items():
        monkeypatch.setenv(name, value)
    return workspace_server


@pytest.fixture
def in_experiment(workspace):
    """A store whose traces are kept in the experiment."""
    return connect("databricks", experiment_id=workspace.add_experiment())


@pytest.fixture
def in_catalog(workspace, monkeypatch):
    """A store whose traces are in Unity Catalog. MLflow remembers a running warehouse, so each is new."""
    experiment = workspace.add_experiment(TABLES)
    monkeypatch.setenv("MLFLOW_TRACING_SQL_WAREHOUSE_ID", f"warehouse{experiment}")
    return connect("databricks", experiment_id=experiment)


@pytest.fixture(params=["in_experiment", "in_catalog"])
def either(request):
    return request.getfixturevalue(request.param)

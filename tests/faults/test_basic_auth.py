"""The loop on a real `mlflow server` with sign-in, by an account that has the least permissions."""

import uuid

import pytest
from mlflow.entities import Feedback
from mlflow.exceptions import MlflowException
from mlflow.server.auth.client import AuthServiceClient

from alignment.aligning.aligning import align
from alignment.errors import SamepageError, explain
from alignment.judging.judges import create_judge, draft_judge
from alignment.review.adopting import adopt, roll_back
from alignment.store import index, locks, registry, runs
from alignment.store.connection import connect
from tests.databricks.test_doctor import faults
from tests.support import scenario
from tests.support.scenario import JUDGE
from tests.support.store_server import StoreServer

PASSWORD = uuid.uuid4().hex


@pytest.fixture(scope="module")
def server(store_uri, tmp_path_factory):
    folder = tmp_path_factory.mktemp("auth")
    (folder / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = admin\nadmin_password = {PASSWORD}\nauth_cache_ttl_seconds = 600\n"
        "authorization_function = mlflow.server.auth:authenticate_request_basic_auth\n"
    )
    settings = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD,
    }
    with StoreServer(store_uri, folder, settings, flags=["--app-name", "basic-auth"]) as running:
        yield running


def test_edit_is_enough_for_the_loop_and_spares_what_it_cannot_see(server, model, monkeypatch):
    def sign_in(user, password=PASSWORD):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)

    sign_in("admin")
    store, auth = (
        connect(server.address, f"test-{PASSWORD[:8]}", create=True),
        AuthServiceClient(server.address),
    )
    theirs = create_judge(store, draft_judge("theirs", "Is it kind?", model="openai:/scripted")).live
    auth.create_user("app", PASSWORD)
    auth.grant_user_permission("app", "experiment", store.experiment_id, "EDIT")

    sign_in("app")
    scenario.set_up(store, model, 40)
    run_id = align(store, JUDGE).run_id
    monkeypatch.setattr(runs, "SILENT_SECONDS", 10**6)  # Nobody outwaits a claim that was left behind.
    monkeypatch.setattr(locks, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(locks.socket, "gethostname", lambda: uuid.uuid4().hex)
    assert adopt(store, run_id) == 2
    roll_back(store, run_id)
    assert [version.number for version in registry.versions(store, JUDGE)] == [1, 2, 3]
    assert not [key for key in store.client.get_experiment(store.experiment_id).tags if "lock" in key]
    assert not store.client.search_runs([store.experiment_id], "status = 'RUNNING'")

    assert list(faults(store)) == ["judges"]
    with pytest.raises(SamepageError, match="could not see"):
        create_judge(store, draft_judge("theirs", "Is it short?", model="openai:/scripted"))
    with pytest.raises(MlflowException) as denied:
        store.client.delete_traces(store.experiment_id, trace_ids=["tr-1"])
    assert "need MANAGE" in explain(denied.value)
    sign_in("app", "wrong")
    assert "MLFLOW_TRACKING_PASSWORD" in faults(store)["store"]

    sign_in("admin")
    gone, kept = (trace.trace_id for trace in index.trace_infos(store)[:2])
    store.client.delete_traces(store.experiment_id, trace_ids=[gone])
    auth.create_user("reader", PASSWORD)
    auth.grant_user_permission("reader", "experiment", store.experiment_id, "READ")
    auth.create_user("stranger", PASSWORD)
    for user, trace_id, code in [
        ("app", gone, "RESOURCE_DOES_NOT_EXIST"),
        ("reader", kept, "PERMISSION_DENIED"),
        ("stranger", kept, "PERMISSION_DENIED"),
    ]:
        sign_in(user)
        with pytest.raises(MlflowException) as refused:
            store.tracing.log_assessment(trace_id, Feedback("note", "yes"))
        assert refused.value.error_code == code

    sign_in("admin")
    assert registry.versions(store, "theirs") == [theirs]
    auth.grant_user_permission("app", "scorer", "*", "READ")
    sign_in("app")
    assert faults(store) == {}

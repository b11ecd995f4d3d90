import json
import socket
from copy import deepcopy

import pytest
from click.testing import CliRunner

from alignment.cli import main
from alignment.judge_management.new_versions import change_model
from alignment.operations import doctor
from alignment.store import traces
from tests.support import scenario
from tests.support.model_server import refusal
from tests.support.scenario import JUDGE
from tests.support.workspace_scenario import set_up

MODEL = f"model of {JUDGE}"


def faults(store, *flags):
    """What each check that is not "ok" says, by name."""
    where = ["--tracking-uri", store.uri, "--experiment-id", store.experiment_id]
    result = CliRunner().invoke(main, ["doctor", "--json", *where, *flags], catch_exceptions=False)
    report = json.loads(result.stdout)
    is_broken = any(each["status"] == "broken" for each in report["checks"])
    assert (result.exit_code, report["ok"]) == (int(is_broken), not is_broken)
    return {each["name"]: " ".join(each.values()) for each in report["checks"] if each["status"] != "ok"}


def test_it_leaves_nothing_behind_and_calls_a_model_only_when_asked(store, model, monkeypatch):
    scenario.set_up(store, model, 2)

    def state():
        runs = store.client.search_runs([store.experiment_id], run_view_type=3)
        listed = [traces.trace_info_of(trace.info) for trace in traces.search(store)]
        return listed, len(runs), store.client.get_experiment(store.experiment_id).tags

    before = state()
    assert (faults(store), model.requests) == ({}, [])
    assert (faults(store, "--call-models"), len(model.requests)) == ({}, 1)
    assert state() == before

    model.answer = lambda request: refusal(401, "Wrong key.")
    assert "refused the key" in faults(store, "--call-models")[MODEL]
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "Set OPENAI_API_KEY" in faults(store)[MODEL]


def test_an_empty_experiment_is_a_warning_only(store):
    assert {name: said.split()[1] for name, said in faults(store).items()} == {
        "traces": "warning",
        "labels": "warning",
    }


def test_a_healthy_workspace_is_left_as_it_was(workspace, either):
    set_up(workspace, either, 1)
    before = deepcopy((workspace.experiments, workspace.traces, workspace.runs))
    assert faults(either) == {}
    assert (workspace.experiments, workspace.traces, workspace.runs) == before
    assert workspace.count("POST .*/assessments") == 2


@pytest.mark.parametrize(
    ("denied", "check", "mend"),
    [
        ("/tags/", "editing", "permission to edit"),
        ("POST .*/assessments", "labels", "MODIFY"),
        ("DELETE .*/assessments", "labels", "none was tried"),
        ("batchGet", "traces", "SELECT"),
        ("/warehouses/", "warehouse", "CAN USE"),
        ("experiments/get", "store", "databricks auth login"),
    ],
)
def test_each_denial_is_named_with_its_mend(workspace, in_catalog, denied, check, mend):
    _, (trace_id,) = set_up(workspace, in_catalog, 1)
    workspace.refuse(denied, "PERMISSION_DENIED")
    assert mend in faults(in_catalog)[check]
    assert workspace.assessments(trace_id) == []


def test_an_endpoint_that_is_not_ready(workspace, in_experiment):
    set_up(workspace, in_experiment, 1)
    change_model(in_experiment, JUDGE, "databricks:/waking")
    assert "No ready chat endpoint is called 'waking'" in faults(in_experiment)[MODEL]


def test_a_store_that_never_answers_and_a_package_that_is_too_old(monkeypatch):
    monkeypatch.setattr(doctor, "CONNECT_SECONDS", 0.2)
    monkeypatch.setattr("importlib.metadata.requires", lambda name: ["mlflow>=99", "absent; extra == 'x'"])
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        packages, store = doctor.doctor(f"http://127.0.0.1:{silent.getsockname()[1]}", "support")
    assert packages.status == store.status == "broken"
    assert packages.found.endswith("install 'mlflow>=99'.") and "absent" not in packages.found
    assert "did not answer" in store.found

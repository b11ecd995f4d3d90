"""What happens where another version of MLflow has changed a part that Samepage relies on."""

import importlib
import sys

import pytest

import alignment
from alignment.mlflow_internals import judges, sql
from alignment.mlflow_internals.versions import UnsupportedMlflow, relied_on
from tests.support import scenario
from tests.support.scenario import JUDGE


@pytest.mark.parametrize("method", ["_invoke_and_handle_tools", "is_applicable", "invoke"])
def test_no_trace_is_sent_if_judges_pass_by_our_client(store, model, monkeypatch, method):
    scenario.set_up(store, model, count=2)
    theirs = {
        "_invoke_and_handle_tools": judges._their_handle_tools,
        "is_applicable": lambda **call: False,
        "invoke": lambda self, call: None,
    }
    monkeypatch.setattr(judges.GatewayAdapter, method, theirs[method])
    judges.require_interception.cache_clear()
    with pytest.raises(UnsupportedMlflow, match=r"No trace was sent\. Upgrade Samepage"):
        alignment.score(store, JUDGE)
    assert not model.requests
    monkeypatch.undo()
    judges.require_interception("openai:/scripted")


def test_a_name_that_has_moved_is_named_with_the_versions_that_work(monkeypatch):
    monkeypatch.delattr("mlflow.metrics.genai.model_utils._get_provider_instance")
    monkeypatch.delitem(sys.modules, "alignment.mlflow_internals.providers", raising=False)
    with pytest.raises(UnsupportedMlflow, match=r"'_get_provider_instance'.*'mlflow>=3.17,<3.20'"):
        importlib.import_module("alignment.mlflow_internals.providers")
    with pytest.raises(ModuleNotFoundError), relied_on():
        importlib.import_module("a_package_that_is_not_mlflow")


def test_with_tables_that_we_do_not_know_labels_are_read_through_mlflow(store, model, monkeypatch):
    scenario.set_up(store, model, count=5)
    assert sql.is_available(store.tracing)
    monkeypatch.setattr(sql, "_COLUMNS", {"renamed"})
    monkeypatch.setattr(sql, "is_available", sql.is_available.__wrapped__)
    monkeypatch.delattr(sql, "assessed_traces")
    assert alignment.readiness(store, JUDGE).counts == {"yes": 2, "no": 3}

"""Scorers that are not judges, or do not load, beside ones that do. On a database and in a workspace."""

import json
import sys
from dataclasses import replace

import pytest
from mlflow.genai import make_judge, scorers

from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.store import live_traffic, registry

POLITE = Definition("polite", "Is {{ outputs }} polite?", "databricks:/chat", bool)


def others(ran):
    """By name: its stored form, and a word of why it is skipped. Loading the code would make `ran`."""
    code = {
        "name": "code",
        "call_source": "return True",
        "call_signature": f"(outputs=open({str(ran)!r}, 'w').close())",
        "original_func_name": "code",
    }
    judge = make_judge("judge", "Is {{ outputs }} kind?", model="databricks:/chat").model_dump()
    on_default = {**judge["instructions_judge_pydantic_data"], "model": "databricks"}
    ragas = {"module": "mlflow.genai.scorers.ragas", "class": "Faithfulness", "metric_name": "Faithfulness"}
    return {
        "code": (code, "a code scorer"),
        "ensemble": ({"ensemble_scorer_data": {"ensemble_fn": "mean", "scorers": [code]}}, "ensemble"),
        "memory": ({"memory_augmented_judge_data": {"base_judge": code, "semantic_memory": []}}, "code"),
        "ragas": ({"third_party_scorer_data": ragas}, "ragas"),
        "length": (scorers.ResponseLength(max_length=5).model_dump(), "ResponseLength"),
        "future": ({"future_scorer_data": {}}, "unknown kind"),
        "default": ({**judge, "instructions_judge_pydantic_data": on_default}, "install databricks-agents"),
    }


@pytest.mark.parametrize("where", ["store", "in_experiment"])
def test_each_scorer_is_read_alone_and_none_is_run_or_replaced(where, request, tmp_path, monkeypatch):
    store, stored = request.getfixturevalue(where), others(tmp_path / "ran")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_CUSTOM_SCORERS", "true")
    monkeypatch.setitem(sys.modules, "databricks.agents.evals", None)

    def put(name, form):
        text = json.dumps({**form, "name": name})
        if not store.is_databricks:
            return store.tracing.store.register_scorer(store.experiment_id, name, text)
        known = request.getfixturevalue("workspace").scorers.setdefault(store.experiment_id, {})
        versions = known.setdefault(name, [])
        return versions.append({"name": name, "serialized_scorer": text, "scorer_version": len(versions) + 1})

    registry.register(store, POLITE)
    for name, (form, _) in stored.items():
        put(name, form)
    put("polite", stored["code"][0])
    put("polite", make_judge("polite", POLITE.instructions, model=POLITE.model).model_dump())

    assert list(registry.live_versions(store)) == ["polite"]
    assert [version.number for version in registry.versions(store, "polite")] == [1, 3]
    assert live_traffic.scheduled_rates(store) == dict.fromkeys(["polite", *stored], 0)
    skipped = registry.skipped(store)
    assert [name for name, each in skipped.items() if each.is_broken] == ["default"]
    for name, (_, why) in stored.items():
        assert why in skipped[name].reason
        with pytest.raises(SamepageError, match=why):
            registry.register(store, replace(POLITE, name=name))
    with pytest.raises(SamepageError, match="a code scorer"):
        live_traffic.schedule(store, "code", 0)
    assert registry.register(store, replace(POLITE, instructions="Is {{ outputs }} warm?")).number == 4
    assert registry.skipped(store) == skipped and not (tmp_path / "ran").exists()

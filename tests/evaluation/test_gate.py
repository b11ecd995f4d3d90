"""The gate's thresholds, its baseline and its headline."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import alignment
from alignment.errors import SamepageError
from alignment.files.thresholds import Thresholds, as_toml, read_thresholds
from tests.evaluation.test_runs import add_questions, knowing
from tests.support import scenario
from tests.support.scenario import JUDGE


@given(st.dictionaries(st.text(min_size=1), st.floats(0, 1e20), min_size=1), st.none() | st.text())
def test_written_thresholds_read_back_the_same(bounds, name):
    sizes = {} if name is None else {name: {"total_parameters": 7.0}}
    limits = Thresholds.model_validate({"at_least": bounds, "objective": name, "candidates": sizes})
    assert read_thresholds(as_toml(limits.model_dump()).encode()) == limits


def test_stored_thresholds_judge_the_named_run_against_its_own_dataset(store, model, samepage, tmp_path):
    scenario.set_up(store, model, count=6)
    add_questions(store, 2)
    add_questions(store, 1, "other")
    options = {"checks": ["facts"], "judges": [JUDGE]}
    alignment.evaluate(store, "d", app=knowing(0, 1), name="main", **options)
    alignment.evaluate(store, "d", app=knowing(0), name="worse", **options)
    other = alignment.evaluate(store, "other", app=knowing(0), name="main", checks=["facts"])
    assert "No thresholds are stored" in samepage("gate", "worse", status=1)

    file = tmp_path / "gate.toml"
    for text in ("[at_least]\nfacts = 90", f"[at_most]\n{JUDGE} = 10", "[at_least]\nfacts = -1"):
        file.write_text(text)
        assert "out of range" in samepage("gate", file, "worse", status=1)
        assert "out of range" in samepage("dataset", "thresholds", "d", file, status=1)

    file.write_text("max_regressed = 0\n[at_least]\nfacts = 0.5")
    samepage("dataset", "thresholds", "d", file)
    found = alignment.gate(store, None, ["worse"], baseline="main")
    assert found.headline == "The gate fails: “worse” misses on records that regressed."
    assert found.contenders[0].why_it_fell == ["records that regressed: 1, but must be at most 0"]
    with pytest.raises(SamepageError, match="baseline on the same dataset"):
        alignment.gate(store, file, ["worse"], baseline=other.run.run_id)

    file.write_text("[at_least]\nfacts = 0.5")
    assert samepage("gate", file, "worse")["headline"] == "The gate passes: “worse” meets every threshold."
    file.write_text(f"[at_least]\n{JUDGE} = 0.5")
    assert samepage("gate", file, "worse")["headline"].endswith(f"never checked against experts: {JUDGE}.")
    alignment.score(store, JUDGE)
    assert samepage("gate", file, "worse")["unchecked_judges"] == []

"""The gate's thresholds, its baseline and its headline."""

import shlex
from string import Template

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import alignment
from alignment.domain.results import Column, Evaluation, ResultRow, Run, Score, ScorerKind
from alignment.errors import SamepageError
from alignment.evaluation import comparing
from alignment.evaluation.gate import _errors
from alignment.files.thresholds import Thresholds, as_toml, read_thresholds
from tests.evaluation.test_runs import add_questions, knowing
from tests.support import scenario
from tests.support.manual import ROOT, blocks_of, text_of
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


def test_a_scorers_errors_do_not_hide_among_records_that_it_does_not_count():
    scores = [{"j": Score(error="Down.")}, {"j": Score("yes", 1)}, *[{}] * 38]
    rows = tuple(ResultRow(str(n), "", {}, "", str(n), each) for n, each in enumerate(scores))
    found = _errors(Evaluation(Run("", "", 0), (Column("j", ScorerKind.JUDGE, "", True),), rows), 0.05)
    assert (found.met, found.detail) == (False, "1 of 2 answers of j")


def test_the_manuals_ci_job_fails_a_pull_request_that_regresses(store, model, samepage, tmp_path):
    [job] = [
        yaml.safe_load(each.text) for each in blocks_of(text_of("evaluation.md")) if each.language == "yaml"
    ]
    evaluating, gating = (step["run"] for step in job["jobs"]["gate"]["steps"][-2:])
    scenario.set_up(store, model, count=0)
    alignment.import_dataset(store, ROOT / "docs" / "examples" / "support.jsonl")
    (file := tmp_path / "gate.toml").write_text("max_regressed = 0")
    samepage("dataset", "thresholds", "support", file)

    def run(line, name, function="", status=0):
        line = Template(line).substitute(RUN_NAME=name, GITHUB_STEP_SUMMARY=tmp_path / "summary.md")
        line = line.replace("my_app.py:answer", f"{ROOT}/docs/examples/my_app.py:{function}")
        samepage(*shlex.split(line.replace("grounded", JUDGE))[1:], status=status)

    run(evaluating, "main", "answer_v2")
    run(evaluating, "4f2a", "answer")
    run(gating, "4f2a", status=1)
    assert "The gate fails: “4f2a” misses on records that regressed." in (tmp_path / "summary.md").read_text()


def test_the_headline_allows_for_the_number_of_scorers(monkeypatch):
    def compared(scorers, improved):
        columns = tuple(Column(f"s{n}", ScorerKind.CODE, "", True) for n in range(scorers))

        def load(store, name):
            def row(n):
                score = Score(number=float(name == "new" and n < improved))
                return ResultRow(
                    str(n),
                    "",
                    {"q": str(n)},
                    "",
                    str(n),
                    {each.name: Score(number=0) for each in columns} | {"s0": score},
                )

            return Evaluation(Run(name, name, 0), columns, tuple(map(row, range(100))))

        monkeypatch.setattr(comparing, "load_evaluation", load)
        return comparing.compare_runs(None, "old", "new")

    assert "is better on s0." in compared(1, 8).headline
    among_many = compared(8, 8)
    assert among_many.changes["s0"].finding == "better"
    assert (
        "not clearly better or worse. Among 8 scorers, the change on s0 could be chance"
        in among_many.headline
    )
    assert "is better on s0." in compared(8, 20).headline

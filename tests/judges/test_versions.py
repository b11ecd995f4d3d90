"""A judge's versions: what they keep, how one goes live, and the way back."""

from dataclasses import replace

import mlflow
import pytest
from mlflow.genai import scorers

import alignment
from alignment.aligning import resuming
from alignment.aligning.alignments import finished_record
from alignment.aligning.try_several import last_contest
from alignment.errors import SamepageError
from alignment.judge_management.new_versions import restore_version
from alignment.judges.definition import Definition
from alignment.judges.parameters import parameter_lines, parse_parameters, with_parameters
from alignment.judging.judges import checked_name, find_judge
from alignment.review import adopting
from alignment.review.minutes import Act, minutes_of
from alignment.store import registry, runs
from tests.support import kinds, scenario
from tests.support.kinds import MODEL, register
from tests.support.model_server import verdict
from tests.support.reviews import aligned
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces


def in_mlflow(store, name):
    store.activate()
    return mlflow.genai.get_scorer(name=name, experiment_id=store.experiment_id)


def test_adopting_and_rolling_back_keep_a_builtins_aggregations(store, model):
    model.answer = lambda r: (
        scenario.scripted_judge(r) if RULE in r.system or scenario.asks_for_guidelines(r) else verdict("yes")
    )
    register(store, scorers.Safety(name=JUDGE, model=MODEL, aggregations=["mean", "min"]))
    add_traces(store, scenario.rows(40))
    found = alignment.align(store, JUDGE)
    assert alignment.adopt(store, found.run_id) == 2
    assert in_mlflow(store, JUDGE).aggregations == ["mean", "min"]
    exported = alignment.export_judge(store, JUDGE)
    assert "judge.aggregations = ['mean', 'min']" in exported.snippet
    alignment.import_judge(store, exported.text.encode(), name="copy")
    assert in_mlflow(store, "copy").aggregations == ["mean", "min"]
    assert alignment.roll_back(store, found.run_id) == 3
    assert in_mlflow(store, JUDGE).aggregations == ["mean", "min"]
    alignment.change_model(store, find_judge(store, JUDGE), "openai:/other")
    assert in_mlflow(store, JUDGE).aggregations == ["mean", "min"]


def test_a_builtin_that_names_no_aggregations_keeps_its_mean_once_it_is_restated():
    from alignment.judges.builtin_as_prompt import restated
    from alignment.judges.convert import definition_of, to_judge

    assert to_judge(restated(definition_of(scorers.Safety(model=MODEL)))).aggregations == ["mean"]


def test_a_decision_that_was_cut_off_counts_as_the_registry_has_it(store, model, monkeypatch):
    run_id, real = aligned(store, model, 40).run_id, registry.register

    def cut_off(act, error, by):
        def register_and_fail(*arguments):
            real(*arguments)
            raise error

        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(registry, "register", register_and_fail)
            act(store, run_id, by=by)

    def minutes():
        return [(each.act, each.by, each.about) for each in minutes_of(finished_record(store, run_id))]

    cut_off(alignment.adopt, KeyboardInterrupt, "ann")
    assert minutes() == [(Act.ADOPT, "ann", "2")]
    with pytest.raises(SamepageError, match="adopted as version 2"):
        alignment.decline(store, run_id, Act.REJECT)
    cut_off(alignment.roll_back, ConnectionError, "bo")
    assert adopting.adopted_as(store, finished_record(store, run_id)) is None
    cut_off(alignment.adopt, ConnectionError, "cy")
    assert adopting.adopted_as(store, finished_record(store, run_id)) == 4
    assert alignment.roll_back(store, run_id, by="di") == 5
    assert [by for _, by, _ in minutes()] == ["ann", "bo", "cy", "di"]

    # Restoring leaves no minute, as an adoption by 0.2.0 that was cut off.
    restore_version(store, JUDGE, 2)
    with pytest.raises(SamepageError, match="adopted as version 6"):
        alignment.decline(store, run_id, Act.REJECT)
    assert (alignment.roll_back(store, run_id), alignment.adopt(store, run_id)) == (7, 8)
    restore_version(store, JUDGE, 1)
    assert alignment.adopt(store, run_id) == 10


def test_after_an_adoption_the_winner_of_several_is_the_judge_that_was_compared(store, model):
    scenario.set_up(store, model, 70)
    before = alignment.try_several(store, JUDGE, models=["openai:/other"])
    assert before.entries[0].title == "scripted as it is"
    edited = alignment.edit_prompt(
        store, JUDGE, alignment.Edit(add=["Mind the tone."]), run_id=before.alignment
    )
    alignment.adopt(store, edited.run_id)
    assert "as it is" not in str([e.title for e in last_contest(store, JUDGE).entries])

    after = alignment.try_several(store, find_judge(store, JUDGE), models=["openai:/third"])
    assert all(e.title.endswith("as in version 1") for e in after.entries if not e.optimizer)
    final = alignment.load_alignment(store, after.alignment)
    assert final.original_version == 2 and [each.text for each in final.guidelines] == [RULE]
    assert "Mind the tone." not in final.candidate.instructions and len(repr(after)) < 400


def test_a_new_version_says_that_it_is_unmeasured_and_can_be_undone(store, samepage, tmp_path):
    create = ("judges", "create", "--model", MODEL, "--question")
    samepage(*create, "Is it polite?", "polite", "--guidance", "Slang is fine.")
    samepage(*create, "How warm is it?", "warm", "--grades", "1,2,3")
    first, file = find_judge(store, "polite"), tmp_path / "warm.yaml"
    assert samepage("judges", "export", "warm", "--output", file)["only_samepage"] is None
    done = samepage("judges", "import", file, "--name", "polite", "--new-version")
    assert (done["version"], done["replaced"], done["unmeasured"]) == (2, 1, True)
    assert "It has: 1, 2." in samepage("judges", "restore", "polite", 7, status=1)
    assert [samepage("judges", "restore", "polite", 1)["version"] for _ in range(2)] == [3, 3]
    now = find_judge(store, "polite")
    assert (now.live.definition, replace(now.question, version=1)) == (first.live.definition, first.question)
    samepage("judges", "restore", "polite", 2)
    assert find_judge(store, "polite").question.text == "How warm is it?"


def test_a_code_scorer_is_listed_and_never_replaced(store, samepage):
    register(store, scorers.ResponseLength(name="short", max_length=5))
    assert "another name" in samepage("judges", "create", "short", "--question", "Short?", status=1)
    assert "another name" in samepage(
        "judges", "add", "Safety", "--name", "short", "--model", MODEL, status=1
    )
    assert "leaves as it is" in samepage("score", "short", status=1)
    assert [each["name"] for each in samepage("judges")["skipped"]] == ["short"]
    assert type(in_mlflow(store, "short")) is scorers.ResponseLength


def test_parameters_are_sent_exported_and_changed(store, model, samepage, tmp_path):
    kinds.add(store, kinds.turn(store, 1, "Hello."))
    given = ("--parameter", "reasoning_effort=low", "--parameter", "max_tokens=300")
    samepage(
        "judges", "create", "j", "--question", "Q?", "--reads", "reply,passages", "--model", MODEL, *given
    )
    assert alignment.try_judge(store, "j", cap=alignment.Cap(calls=1)).verdict.value == "yes"
    assert model.requests[0].body.items() >= {"reasoning_effort": "low", "max_tokens": 300}.items()
    file = tmp_path / "j.yaml"
    exported = samepage("judges", "export", "j", "--output", file)
    assert exported["only_samepage"] and exported["snippet"].startswith("# Only Samepage's runner")
    assert "Only Samepage's runner" in file.read_text()
    assert samepage("judges", "import", file, "--name", "k")["parameters"]["max_tokens"] == 300
    assert samepage("judges", "set-model", "j", MODEL, "--parameter", "seed=7")["parameters"] == {"seed": 7}
    assert samepage("judges", "set-model", "j", MODEL, "--parameter", "seed=")["parameters"] == {}
    assert samepage("judges", "set-model", "k", "groq:/m")["parameters"] == {}
    assert "embedded" in samepage("judges", "create", "e", "--question", "Q?", *given, status=1)


def test_parameters_are_read_as_they_are_written_and_checked():
    judge = Definition("j", "{{ outputs }}", MODEL)
    given = {"temperature": 0.5, "stop": "12", "reasoning_effort": "none", "thinking": {"budget_tokens": 9}}
    assert parse_parameters(parameter_lines(with_parameters(judge, given))) == given
    assert parse_parameters([" top_p = .9", ""]) == {"top_p": 0.9}
    for line, problem in {
        "temprature=1": "Did you mean 'temperature'",
        "api_base=http://localhost": "cannot set",
        "temperature=hot": "valid number",
        "temperature=NaN": "cannot be",
        "max_tokens=0": "greater than 0",
        "seed=true": "valid integer",
        "low": "NAME=VALUE",
    }.items():
        with pytest.raises(SamepageError, match=problem):
            with_parameters(judge, parse_parameters([line]))


def test_a_name_may_be_in_any_script(store, model):
    for name in ("ถูกต้อง", "சரியான", "می\u200cتواند", "cafe\u0301"):
        assert checked_name(name) == name
    for name in ("\u0301a", "a/b", "a\u202eb", "a'b", "a\n", "ก" * 101):
        with pytest.raises(SamepageError):
            checked_name(name)
    name = "सही उत्तर"
    judge = alignment.create_judge(store, alignment.draft_judge(name, "Is it right?", model=MODEL))
    model.answer = scenario.scripted_judge
    add_traces(store, ({**row, "labels": [(name, *row["labels"][0][1:])]} for row in scenario.rows(40)))
    assert alignment.readiness(store, judge).ready and alignment.forecast_alignment(store, judge).calls
    assert alignment.adopt(store, alignment.align(store, name).run_id) == 2
    assert alignment.read_prompt(store, judge).guidelines[0].text == RULE
    assert alignment.export_judge(store, judge).file_name == "सही_उत्तर.yaml"
    alignment.create_judge(store, alignment.draft_builtin("Safety", MODEL, name="सुरक्षा"))
    judges = [in_mlflow(store, "सुरक्षा"), alignment.scorer(store, name)]
    assert mlflow.genai.evaluate([{"inputs": {"q": "a"}, "outputs": "b"}], judges).metrics == {}


def test_scoring_has_a_forecast_and_a_cap(store, model, samepage):
    scenario.set_up(store, model, 12)
    assert samepage("score", JUDGE, "--dry-run")["forecast"]["calls"] == 12 and not model.requests
    assert "cap of 5 calls" in samepage("score", JUDGE, "--max-calls", 5, status=1)
    assert samepage("score", JUDGE, "--all", "--dry-run")["forecast"]["calls"] == 7
    # Resume, which the sidebar offers for an interrupted run, keeps to the same cap.
    assert resuming.stopped_cap(store, JUDGE) == alignment.Cap(calls=5)
    job = resuming.resume(store, runs.find(store, "scoring")[0])
    assert job.wait(60) and "cap of 5 calls" in job.error
    assert samepage("score", JUDGE)["scored"] == 2

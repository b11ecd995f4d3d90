import mlflow
import pytest
from mlflow.entities import AssessmentSource
from mlflow.genai.judges import make_judge
from mlflow.genai.scorers import delete_scorer

from alignment.errors import SamepageError
from alignment.judges.models import address_of
from alignment.judging.judges import create_judge, draft_judge, find_judge
from alignment.judging.scoring import score
from alignment.store.traces import load_trace_info
from tests.support import scenario
from tests.support.model_server import refusal, verdict
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces


def counts(result):
    return result.scored, result.reused, len(result.errors)


def register(store, instructions, **options):
    store.activate()
    make_judge(JUDGE, instructions, model="openai:/scripted", **options).register(
        experiment_id=store.experiment_id
    )


def test_a_verdict_is_paid_for_once_and_names_its_version(store, model):
    [first, *_] = scenario.set_up(store, model, 10)
    add_traces(store, scenario.rows(3, start=10, labelled=False))
    assert counts(score(store, JUDGE)) == (10, 0, 0)
    assert counts(score(store, JUDGE, all_traces=True)) == (3, 10, 0)
    assert len(model.requests) == 13
    [stored] = [
        assessment
        for assessment in load_trace_info(store, first).assessments
        if assessment.source_type == "LLM_JUDGE"
    ]
    assert (stored.name, stored.value, stored.metadata["samepage.version"]) == (JUDGE, "yes", "1")


def test_traces_with_the_same_content_share_a_call(store, model):
    scenario.set_up(store, model, 1)
    add_traces(store, scenario.rows(1))
    assert counts(score(store, JUDGE)) == (1, 1, 0)


def test_errors_are_not_stored_and_are_tried_again(store, model):
    scenario.set_up(store, model, 5)
    model.answer = lambda request: verdict("banana" if "0003" in request.user else "yes")
    assert counts(score(store, JUDGE)) == (4, 0, 1)
    model.answer = scenario.scripted_judge
    assert counts(score(store, JUDGE)) == (1, 4, 0)


def test_interrupted_scoring_resumes(store, model, monkeypatch):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "1")
    scenario.set_up(store, model, 10)
    model.answer = lambda request: verdict("yes") if len(model.requests) <= 6 else refusal(401, "Revoked.")
    with pytest.raises(SamepageError, match="Revoked"):
        score(store, JUDGE)
    model.answer = scenario.scripted_judge
    assert counts(score(store, JUDGE)) == (4, 6, 0)


def test_a_reused_version_number_does_not_reuse_verdicts(store, model):
    add_traces(store, scenario.rows(3))
    register(store, "Is {{ outputs }} fine?", feedback_value_type=bool)
    assert {v.value for v in score(store, JUDGE).verdicts.values()} == {True}
    delete_scorer(name=JUDGE, experiment_id=store.experiment_id, version="all")
    register(store, "Is {{ outputs }} polite?", feedback_value_type=bool)
    assert find_judge(store, JUDGE).live.number == 1
    assert counts(score(store, JUDGE)) == (3, 0, 0)


def test_a_changed_expectation_needs_a_new_verdict_and_a_missing_one_is_an_error(store, model):
    with_one, _ = scenario.set_up(store, model, 2, reads=["reply", "expectations"])
    store.activate()
    for expected in ("first", "second"):
        mlflow.log_expectation(trace_id=with_one, name="answer", value=expected)
        result = score(store, JUDGE)
        assert counts(result) == (1, 0, 1)
        assert expected in model.requests[-1].user
    assert "no expectations" in next(iter(result.errors.values()))


def test_a_verdict_that_a_person_overrode_in_mlflow_still_counts(store, model):
    [trace_id] = scenario.set_up(store, model, 1)
    score(store, JUDGE)
    store.activate()
    wrong = load_trace_info(store, trace_id).assessments[-1]
    source = AssessmentSource("HUMAN", "rater_2")
    mlflow.override_feedback(trace_id=trace_id, assessment_id=wrong.id, value="no", source=source)
    assert counts(score(store, JUDGE)) == (0, 1, 0)


def test_an_own_address_is_stored_with_a_provider_that_has_no_public_one(store, model, monkeypatch):
    create_judge(store, draft_judge(JUDGE, "Fine?", model="openai:/small", address=model.address))
    stored = mlflow.genai.get_scorer(name=JUDGE, experiment_id=store.experiment_id)
    assert (stored.model, stored.inference_params) == (
        "llamafile:/small",
        None,
    )  # A server refuses `api_base`.
    assert address_of(find_judge(store, JUDGE).live.definition) == model.address
    monkeypatch.setenv("LLAMAFILE_API_BASE", model.address)
    assert stored(inputs="Hello?", outputs="Hello.").value == "yes"
    assert model.requests[0].body["model"] == "small"


def test_an_unknown_name_suggests_the_right_one(store, model):
    scenario.set_up(store, model, 1)
    with pytest.raises(SamepageError, match=f"Did you mean '{JUDGE}'"):
        score(store, "Aceptable")

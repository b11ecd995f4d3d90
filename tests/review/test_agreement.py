"""`samepage agreement`: whose verdicts it uses, on which traces, and when it calls a model."""

import json
import uuid

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.entities import Feedback

import alignment
from alignment.cli import main
from alignment.domain.case import Case
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.readiness import ReadinessStatus
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.sides import Side, side_of
from alignment.errors import SamepageError
from alignment.judging.judges import evidence_for, find_judge
from alignment.review import caveats
from alignment.review.pass_rate import app_pass_rate
from alignment.review.version_history import history
from alignment.store import index
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.connection import connect
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from tests.support import scenario
from tests.support.model_server import refusal
from tests.support.reviews import aligned, record_verdicts
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces


def test_recorded_judges_give_the_published_figures(store, samepage, shared_data):
    folder = shared_data / "tasks" / "mtbench_pairwise"
    expected = json.loads((folder / "task.json").read_text())["computed"]
    samepage("import", folder / "rows.jsonl", "--label", "best=labels", "--verdict", "best=recorded_judges")

    for name, figures in expected["judge_vs_majority"].items():
        found, test = samepage("agreement", "best", "--source", name), expected["alt_test"][name]
        assert (found["n"], found["unresolved"], found["source"]) == (figures["n"], 35, name)
        assert {name, *found["other_sources"]} == set(expected["alt_test"])
        assert found["accuracy"]["value"] == pytest.approx(figures["accuracy"], abs=1e-4)
        assert found["kappa"]["value"] == pytest.approx(figures["kappa"], abs=1e-4)
        assert found["alpha"]["value"] == pytest.approx(expected["krippendorff_alpha"]["nominal"], abs=1e-4)
        assert found["alt_test"]["advantage"] == pytest.approx(test["advantage_probability"], abs=1e-4)
        assert found["alt_test"]["winning_rate"] == test["winning_rate"]
    assert samepage("agreement", "best", "--epsilon", 1)["alt_test"]["winning_rate"] == 1


def test_judges_that_share_a_name_and_a_model_are_not_mixed(store, samepage):
    import mlflow
    from mlflow.entities import AssessmentSource, Feedback
    from mlflow.genai.scorers import scorer

    add_traces(store, scenario.rows(10))
    source = AssessmentSource("LLM_JUDGE", "one-model")

    @scorer(name=JUDGE)
    def lenient(outputs):
        return Feedback(value="yes", source=source)

    @scorer(name=JUDGE)
    def exact(outputs):
        return Feedback(value=scenario.expert_says(outputs), source=source)

    store.activate()
    for judge in (lenient, exact):
        with mlflow.start_run(experiment_id=store.experiment_id):
            traces = mlflow.search_traces(locations=[store.experiment_id], return_type="list")
            mlflow.genai.evaluate(data=traces, scorers=[judge])

    first = samepage("agreement", JUDGE)
    (other,) = first["other_sources"]
    second = samepage("agreement", JUDGE, "--source", other, "--against", first["source"])
    assert {first["accuracy"]["value"], second["accuracy"]["value"]} == {0.4, 1}
    assert abs(second["kappa_gain"]["value"]) == 1
    assert other in samepage("agreement", JUDGE, "--source", "nobody", status=1)


def test_raters_agreement_needs_no_verdicts_and_readiness_warns_of_it(store, samepage):
    answers = [("yes", "no"), ("no", "yes"), ("yes", "yes"), ("no", "no")] * 10
    labels = [[(JUDGE, f"rater_{n}", value, "") for n, value in enumerate(pair)] for pair in answers]
    add_traces(store, [{"inputs": n, "outputs": "Hi", "labels": each} for n, each in enumerate(labels)])

    found = samepage("agreement", JUDGE)
    assert (found["n"], found["kappa"], found["alt_test"], found["source"]) == (0, None, None, None)
    assert found["alpha"]["value"] == pytest.approx(1 - 79 / 80)
    checks = {check.key: check.status for check in alignment.readiness(store, JUDGE).checks}
    assert checks["raters"] is ReadinessStatus.ADVISED


def test_a_judge_with_no_verdicts_that_cannot_be_run_fails(store, model, samepage):
    scenario.set_up(store, model, 2)
    model.answer = lambda request: refusal(401, "Wrong key")
    assert "could not be run" in samepage("agreement", JUDGE, status=1)


def test_a_registered_judge_scores_only_what_is_missing(store, model, samepage):
    first, *_ = scenario.set_up(store, model, 10)
    assert samepage("agreement", JUDGE, "--no-score")["missing"] == 10
    assert not model.requests

    record_verdicts(store, {first: "yes"}, "earlier")
    found = samepage("agreement", JUDGE)
    assert (found["source"], found["n"], model.requests) == ("earlier", 1, [])
    assert "Version 1 has no verdicts yet" in found["notes"][0]

    model.answer = scenario.scripted_judge
    assert "cap" in samepage("agreement", JUDGE, "--source", "v1", "--max-calls", 4, status=1)
    assert len(model.requests) == 4
    assert samepage("agreement", JUDGE, "--source", "v1")["n"] == 10
    found = samepage("agreement", JUDGE)
    assert (found["source"], found["accuracy"]["value"], len(model.requests)) == ("v1", 0.6, 10)

    add_traces(store, scenario.rows(3, start=10))
    model.answer = lambda request: refusal(401, "Wrong key")
    found = samepage("agreement", JUDGE)
    assert (found["n"], found["missing"]) == (10, 3)


def test_a_version_is_never_measured_on_what_it_was_taught(store, model, tmp_path):
    found = aligned(store, model)
    alignment.adopt(store, found.run_id)
    alignment.score(store, JUDGE)
    held_out = {row.trace_id for row in found.rows}
    assert {row.trace_id for row in alignment.agreement(store, JUDGE).counted} == held_out
    assert len(alignment.agreement(store, JUDGE, source="v1").counted) == 60
    assert alignment.agreement(store, JUDGE, against="v1").comparison == found.comparison
    assert [each.n for each in history(store, find_judge(store, JUDGE))] == [len(held_out)] * 2
    with pytest.raises(SamepageError, match="with itself"):
        alignment.agreement(store, JUDGE, against="v2")

    every = {row.trace_id: row.value for row in (*found.rows, *found.teach_rows)}
    record_verdicts(store, every, "openai:/scripted", {"mlflow.assessment.scorerVersion": "2"})
    assert len(alignment.agreement(store, JUDGE, source="openai:/scripted v2").counted) == len(held_out)

    alignment.export(store, tmp_path / "all.jsonl")
    empty = connect(store.uri, f"empty-{uuid.uuid4().hex}", create=True)
    alignment.import_file(empty, tmp_path / "all.jsonl")
    model.requests.clear()
    copy = alignment.agreement(empty, JUDGE)
    assert (copy.review.source, len(copy.counted), model.requests) == ("v2", len(held_out), [])
    # MLflow's verdicts carry no mark, but those of the same version that Samepage stored do.
    assert len(alignment.agreement(empty, JUDGE, source="openai:/scripted v2").counted) == len(held_out)


def test_a_slice_that_lost_and_a_taste_for_length_are_called_out(store):
    rows = [
        {
            "inputs": n,
            "outputs": "word " * (1 + n),
            "tags": {"topic": "billing" if n % 4 == 0 else "other"},
            "labels": [(JUDGE, "rater_1", "yes" if n % 3 else "no", "")],
        }
        for n in range(80)
    ]
    ids = dict(enumerate(add_traces(store, rows)))
    truth = {n: row["labels"][0][2] for n, row in enumerate(rows)}
    flip = {"yes": "no", "no": "yes"}
    record_verdicts(store, {ids[n]: flip[v] if n % 4 else v for n, v in truth.items()}, "old")
    record_verdicts(store, {ids[n]: v if n % 4 else flip[v] for n, v in truth.items()}, "new")
    record_verdicts(store, {ids[n]: "yes" if n > 40 else "no" for n in ids}, "wordy")

    compared = alignment.agreement(store, JUDGE, source="new", against="old")
    assert compared.comparison.finding == "better"
    assert caveats.alerts(compared) == ["new is clearly worse on “billing” (Tag: topic), n = 20."]
    (alert,) = caveats.alerts(alignment.agreement(store, JUDGE, source="wordy"))
    assert "favours longer replies" in alert


def test_the_pass_rate_rests_on_labels_drawn_by_chance_and_on_verdicts_for_all_traces(store, model):
    scenario.set_up(store, model, 10)
    judge = find_judge(store, JUDGE)
    unknown = app_pass_rate(store, judge)
    assert unknown.estimate is None and "is not known" in caveats.pass_rate_sentence(unknown)

    rows = list(scenario.rows(70, start=10, labelled=False))
    ids = add_traces(store, rows)
    for trace_id, row in zip(ids[:30], rows, strict=False):
        answer = scenario.expert_says(row["outputs"])
        alignment.save_label(store, judge, trace_id, "rater_1", answer, metadata={ORIGIN: Origin.RANDOM})
    for trace_id, origin in zip(ids[30:], [Origin.FILTERED, "chat"] * 5, strict=False):
        alignment.save_label(store, judge, trace_id, "rater_2", "no", metadata={ORIGIN: origin})
    held_out = evidence_for(store, judge).held_out
    fair = [item for item in held_out if item.trace_id in ids[:30]]
    alignment.score(store, JUDGE)

    alone = app_pass_rate(store, judge)
    assert (alone.labelled.count, alone.labelled.n) == (sum(i.value == "yes" for i in fair), len(fair))
    assert (alone.judged, alone.estimate) == (None, alone.labelled.estimate)
    assert alone.undrawn == len(held_out) - len(fair)

    alignment.score(store, JUDGE, all_traces=True)
    corrected = app_pass_rate(store, judge)
    assert corrected.labelled == alone.labelled
    assert corrected.judged.n > len(fair)
    assert corrected.estimate.low < 0.4 < corrected.estimate.high
    assert corrected.estimate.value < corrected.judged.estimate.low

    # No label stands for a release that came after the last one.
    later = [
        NewTrace(Case(trace_id_for(store, n), f"Later {n}", "Go away."), time_ms=corrected.until_ms + 1)
        for n in range(20)
    ]
    write_traces(store, later)
    alignment.score(store, JUDGE, all_traces=True)
    assert app_pass_rate(store, judge) == corrected
    assert "of its traces up to" in caveats.pass_rate_sentence(corrected)

    # Nor does one that is edited in place in MLflow after that release.
    [label] = fair[0].labels
    store.activate()
    mlflow.update_assessment(
        label.trace_id, label.id, Feedback(JUDGE, label.value, rationale="On reflection.")
    )
    assert app_pass_rate(store, judge) == corrected

    # Nor does one label among the 200 traces of a later release.
    later = [
        NewTrace(Case(trace_id_for(store, n), f"Later {n}", "Go away."), time_ms=corrected.until_ms + 2)
        for n in range(20, 200)
    ]
    write_traces(store, later)
    newest = index.records(store, index.trace_infos(store)[:20])
    held_out = next(trace for trace in newest if side_of(trace) is Side.HELD_OUT)
    drawn = Assessment(assessment_id_for(), JUDGE, "no", HUMAN, "rater_1", metadata={ORIGIN: Origin.RANDOM})
    write_assessment(store, held_out, drawn)
    found = app_pass_rate(store, judge)
    assert found.labelled == corrected.labelled and found.until_ms < held_out.time_ms


def test_the_tolerable_rate_is_met_missed_or_not_yet_known(store, samepage):
    ids = add_traces(store, scenario.rows(20))
    record_verdicts(store, dict.fromkeys(ids[:10], "no") | dict.fromkeys(ids[10:], "yes"), "judge")
    for rate, word in ((0.05, "missed"), (0.5, "not yet known"), (0.9, "met")):
        samepage("tolerate", JUDGE, rate)
        assert f"is {word}. Failures that the judge passes: 6 of 12" in caveats.tolerance_sentence(
            alignment.agreement(store, JUDGE)
        )
    alignment.set_tolerable_rate(store, find_judge(store, JUDGE), 0.8)  # Above the 95% interval alone.
    assert "99% interval, 15% to 85%" in caveats.tolerance_sentence(alignment.agreement(store, JUDGE))
    assert "between 0 and 1" in samepage("tolerate", JUDGE, 10, status=1)


def test_the_command_says_when_standing_in_for_raters_who_differ_means_little(store):
    answers = [("yes", "no"), ("no", "yes"), ("yes", "yes"), ("no", "no")] * 10
    labels = [[(JUDGE, f"rater_{n}", value, "") for n, value in enumerate(pair)] for pair in answers]
    ids = add_traces(store, [{"inputs": n, "outputs": "Hi", "labels": each} for n, each in enumerate(labels)])
    record_verdicts(store, {t: pair[0] for t, pair in zip(ids, answers, strict=True)}, "copycat")
    where = ["--tracking-uri", store.uri, "--experiment-id", store.experiment_id]
    printed = CliRunner().invoke(main, ["agreement", JUDGE, *where]).stdout
    assert "can stand in for a rater" in printed and "the raters hardly agree" in printed

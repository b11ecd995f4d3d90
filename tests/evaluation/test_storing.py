"""What an evaluation leaves in MLflow, what it may spend, and what it holds in memory."""

import itertools
import json
import threading
import weakref

import mlflow
import pytest
from mlflow.exceptions import MlflowException
from mlflow.genai.scorers import Safety, scorer

import alignment
from alignment.domain.dataset import Example
from alignment.errors import Cancelled, SamepageError
from alignment.evaluation import app_replies, trace_loader
from alignment.evaluation.datasets import merge_records
from alignment.evaluation.plan import plan_evaluation
from alignment.judges.usage import CapReached
from alignment.store import runs, score_writer
from alignment.store.evaluations import EVALUATION, traces_of_run
from tests.evaluation.test_runs import add_questions, run
from tests.support import scenario
from tests.support.model_server import verdict
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces


def as_stored(store, run_id):
    """All that MLflow's UI reads of a run, without ids, times and Samepage's own marks."""
    found, traces = store.client.get_run(run_id), {}
    for trace in traces_of_run(store, run_id, spans=True):
        [root] = trace.data.spans
        traces[root.inputs["q"]] = {
            each.name: (
                each.value,
                bool(each.feedback and each.feedback.error),
                each.source.source_type,
                each.expectation and each.source.source_id,
                each.span_id == root.span_id,
                each.metadata["mlflow.assessment.sourceRunId"] == run_id,
                {key for key in each.metadata if key.startswith("mlflow.")},
            )
            for each in trace.info.assessments
        }
    tags = {key: value for key, value in found.data.tags.items() if key.startswith("mlflow.")}
    scorers = json.loads(tags.pop("mlflow.genaiEvaluate.scorersDigest"))
    [used] = found.inputs.dataset_inputs
    dataset = used.dataset.name, used.dataset.source_type, json.loads(used.dataset.source)
    return traces, found.data.metrics, tags, scorers | {"digest": len(scorers["digest"])}, dataset


def test_a_run_is_stored_as_mlflow_stores_its_own(store, model, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", store.experiment_id)
    monkeypatch.setenv("MLFLOW_GENAI_EVAL_SCORER_RATE_LIMIT", "0")
    scenario.set_up(store, model, count=0)
    model.answer = lambda request: verdict("no" if "Go away" in request.user else "yes")
    replies = ["It is free.", "Go away.", "Free, of course."]
    merge_records(store, "d", [Example({"q": r}, {"expected_facts": ["free"]}, r) for r in replies])
    facts = scorer(lambda outputs: "free" in outputs.lower(), name="facts")
    size = scorer(lambda outputs: len(outputs), name="size")

    store.activate()
    with mlflow.start_run(experiment_id=store.experiment_id) as parent:
        options = {"judges": [alignment.find_judge(store, JUDGE)], "checks": ["facts"], "scorers": [size]}
        ours = alignment.evaluate(store, "d", stored=True, name="n", **options).run.run_id
        assert mlflow.active_run().info.run_id == parent.info.run_id
        with mlflow.start_run(experiment_id=store.experiment_id, run_name="n", nested=True):
            data = mlflow.genai.get_dataset(dataset_id=alignment.load_dataset(store, "d").id)
            judge = alignment.scorer(store, JUDGE)
            judge.aggregations = ["mean"]
            theirs = mlflow.genai.evaluate(data, [facts, size, judge]).run_id
    assert as_stored(store, ours) == as_stored(store, theirs)
    assert as_stored(store, ours)[1][f"{JUDGE}/mean"] == pytest.approx(2 / 3)


def test_a_cap_holds_over_all_judges_and_nothing_is_paid_twice(store, model):
    scenario.set_up(store, model, count=4)
    alignment.create_judge(store, alignment.draft_judge("other", "Fine?", model="openai:/unpriced"))
    options = {"data": alignment.Traces(), "stored": True, "judges": [JUDGE, "other"]}
    with pytest.raises(SamepageError, match="No price is known"):
        alignment.evaluate(store, **options, cap=alignment.Cap(dollars=1))
    for own in (Safety(model="openai:/x"), alignment.scorer(store, JUDGE)):
        with pytest.raises(SamepageError, match="a cap could not hold"):
            alignment.evaluate(store, **options | {"judges": []}, scorers=[own], cap=alignment.Cap(calls=1))
    with pytest.raises(CapReached, match="after 5 calls"):
        alignment.evaluate(store, **options, cap=alignment.Cap(calls=5))
    assert (len(model.requests), runs.find(store, EVALUATION)[0].status) == (5, "KILLED")

    judges = ["--judge", JUDGE, "--judge", "other"]
    printed = run(store, "evaluate", "--traces", 9, "--stored", *judges, "--max-calls", 3, "--json").stdout
    found = json.loads(printed)
    assert (len(model.requests), found["usage"]["calls"]) == (8, 3)
    assert [each["n"] for each in found["scorers"].values()] == [4, 4]


def test_scores_are_stored_while_the_model_is_awaited_and_a_refusal_fails_the_run(store, model, monkeypatch):
    scenario.set_up(store, model, count=2)
    was_written, log = threading.Event(), store.tracing.log_assessment

    def answer(request):
        return verdict("yes" if "reply 0000" in request.user or was_written.wait(30) else "no")

    def logged(*arguments):
        was_written.set()
        return log(*arguments)

    model.answer = answer
    monkeypatch.setattr(store.tracing, "log_assessment", logged)
    found = alignment.evaluate(store, alignment.Traces(), stored=True, judges=[JUDGE])
    assert [row.number(JUDGE) for row in found.rows] == [1, 1]

    def refused(*arguments):
        raise MlflowException("The disk is full.")

    add_traces(store, scenario.rows(2, start=2, labelled=False))
    monkeypatch.setattr(store.tracing, "log_assessment", refused)
    with pytest.raises(MlflowException, match="disk is full"):
        alignment.evaluate(store, alignment.Traces(2), stored=True, judges=[JUDGE])
    assert runs.find(store, EVALUATION)[0].status == "FAILED"

    monkeypatch.setattr(store.tracing, "log_assessment", log)
    found = alignment.evaluate(store, alignment.Traces(), stored=True, judges=[JUDGE])
    assert ([row.number(JUDGE) for row in found.rows], len(model.requests)) == ([1] * 4, 4)


def test_one_slow_write_is_waited_for_and_not_polled(store, monkeypatch):
    add_traces(store, scenario.rows(2, labelled=False))
    turns, may_end, waits, wait = itertools.count(), threading.Event(), [], score_writer.wait
    log = store.tracing.log_assessment

    def first_is_slow(*arguments):
        if next(turns) == 0:
            may_end.wait(30)
        return log(*arguments)

    def watched(writes, seconds):
        waits.append(bool(wait(writes, seconds).done))
        if len(waits) == 3:
            may_end.set()

    monkeypatch.setattr(type(store), "writers", 2)
    monkeypatch.setattr(store.tracing, "log_assessment", first_is_slow)
    monkeypatch.setattr(score_writer, "wait", watched)
    alignment.evaluate(store, alignment.Traces(), stored=True, checks=["length=999"])
    assert waits[:3] == [False] * 3


def test_traces_that_outgrow_the_cache_are_loaded_again_and_not_kept(store, model, monkeypatch):
    scenario.set_up(store, model, count=0)
    add_traces(store, scenario.rows(12, labelled=False))
    whole = plan_evaluation(store, alignment.Traces(), stored=True, checks=["length=999"])
    loaded, load = [], trace_loader.load_traces

    def watched(*arguments):
        for trace in load(*arguments):
            loaded.append(weakref.ref(trace))
            yield trace

    def count_held(stage, done, total):
        held.append(sum(each() is not None for each in loaded) if stage == "Checking the answers" else 0)

    held = []
    monkeypatch.setattr(trace_loader, "_CACHE_BYTES", 1)
    monkeypatch.setattr(trace_loader, "load_traces", watched)
    found = alignment.evaluate(store, alignment.Traces(), stored=True, judges=[JUDGE], progress=count_held)
    assert 0 < max(held) <= 3 and all(row.scores[JUDGE].number is not None for row in found.rows)
    assert "reply" not in str(whole.dataset.records)
    # Runs that earlier versions made on these traces have this version too.
    cases = [case for _, case in whole.traces.load(row.trace_id for row in found.rows)]
    assert (
        found.run.version
        == alignment.Dataset("", tuple(Example(c.inputs, {}, c.outputs) for c in cases)).version
    )


def test_a_remote_app_is_resumed_only_on_request(store, model):
    add_questions(store, 2)
    model.answer = lambda request: "fact 0"
    options = {"app": f"small@{model.address}", "checks": ["facts"]}

    def cancel(stage, done, total):
        if stage == "Checking the answers":
            raise Cancelled

    with pytest.raises(Cancelled):
        alignment.evaluate(store, "d", progress=cancel, **options)
    assert not plan_evaluation(store, "d", **options).kept
    assert len(plan_evaluation(store, "d", resume=True, **options).kept) == 2


def test_a_quick_app_does_not_outrun_the_storing_of_its_traces(store, monkeypatch):
    add_questions(store, 5)
    calls, flushed, flush = [], [], app_replies.flush_traces
    monkeypatch.setattr(app_replies, "FIRST_RECORDS", 1)
    monkeypatch.setattr(app_replies, "_RECORDS_A_FLUSH", 3)
    monkeypatch.setattr(app_replies, "flush_traces", lambda: flushed.append(len(calls)) or flush())
    found = alignment.evaluate(
        store, "d", app=lambda question: calls.append(question) or "A", checks=["facts"]
    )
    assert (flushed, len(found.rows)) == ([1, 4, 5], 5)

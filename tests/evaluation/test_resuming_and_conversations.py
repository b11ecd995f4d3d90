"""Runs that were cut short, records with a history, and judges of whole conversations."""

import threading

import pytest
from mlflow.genai.scorers import scorer

import alignment
from alignment.domain.dataset import Example
from alignment.errors import Cancelled, SamepageError
from alignment.evaluation import summary
from alignment.evaluation.datasets import merge_records
from alignment.evaluation.plan import plan_evaluation
from alignment.user_app.apps import call_app, open_app
from tests.evaluation.test_runs import add_questions
from tests.support.model_server import verdict
from tests.support.traces import add_traces

EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def test_a_cancelled_run_resumes_only_with_the_same_app(store):
    add_questions(store, 6)
    calls, cancelled = [], threading.Event()

    def version():
        def app(question):
            calls.append(question)
            assert len(calls) < 2 or cancelled.wait(60)
            return f"fact {question[1:]}"

        return app

    def cancel_after(count):
        def progress(*_):
            if len(calls) >= count:
                cancelled.set()
                raise Cancelled

        return progress

    options = {"app": version(), "checks": ["facts"]}
    for count in (2, 0):
        with pytest.raises(Cancelled):
            alignment.evaluate(store, "d", concurrency=1, progress=cancel_after(count), **options)
    changed = {**options, "app": version()}
    assert not plan_evaluation(store, "d", **changed).kept
    assert len(plan_evaluation(store, "d", resume=True, **changed).kept) == len(calls)

    found = alignment.evaluate(store, "d", **options)
    assert sorted(calls) == [f"Q{n}" for n in range(6)]
    assert [row.number("facts") for row in found.rows] == [1] * 6
    assert not plan_evaluation(store, "d", resume=True, **options).kept


def test_a_record_with_history_is_named_and_the_others_run(store, model):
    inputs = [{"q": "One"}, {"q": "Two", "history": []}, {"q": "And then?", "history": EARLIER}]
    merge_records(store, "d", [Example(each, {"expected_response": "Yes"}) for each in inputs])
    options = {"checks": ["length=9"], "app": lambda q: "Yes"}
    unfit, unread = plan_evaluation(store, "d", **options).notes
    assert "And then?”" in unfit and "Correctness" in unread
    rows = alignment.evaluate(store, "d", **options).rows
    assert sorted((bool(row.error), row.number("length")) for row in rows) == [
        (False, 1),
        (False, 1),
        (True, None),
    ]
    assert not plan_evaluation(store, "d", app=lambda q, history: "", checks=["length=9"]).unfit

    model.answer = lambda request: "Yes"
    call_app(store, open_app(f"small@{model.address}"), inputs[2])
    assert model.requests[0].body["messages"] == [*EARLIER, {"role": "user", "content": "And then?"}]

    alignment.create_judge(store, alignment.draft_builtin("correctness", "openai:/x"))
    with pytest.raises(SamepageError, match="Add the judge 'correctness'"):
        plan_evaluation(store, "d", app=options["app"], checks=["facts"])


def test_a_judge_of_conversations_reads_each_whole_one_once(store, model):
    name = "शिष्ट"  # MLflow refuses its combining marks in a metric's name.
    alignment.create_judge(
        store, alignment.draft_judge(name, "Polite?", reads=["conversation"], model="openai:/x")
    )
    model.answer = lambda request: verdict("no" if "Go away" in request.user else "yes")
    turns = [("a", "Go away"), ("b", "Hello"), ("b", "Bye"), ("a", "Sorry"), (None, "Alone")]
    traces = add_traces(
        store, [{"inputs": {"q": said}, "outputs": said, "conversation": c} for c, said in turns]
    )

    @scorer
    def turns_seen(session):
        return len(session)

    found = alignment.evaluate(store, alignment.Traces(3), stored=True, judges=[name])
    assert {row.trace_id: row.number(name) for row in found.rows} == {
        traces[2]: 1,
        traces[3]: 0,
        traces[4]: None,
    }
    figure = summary.figure_of(found, found.column(name))
    assert (figure.n, figure.errors, len(model.requests)) == (2, 0, 2)
    assert alignment.score(store, name, all_traces=True).scored == 0

    own = alignment.evaluate(store, alignment.Traces(3), stored=True, scorers=[turns_seen])
    assert [n for row in own.rows if (n := row.number("turns_seen"))] == [2, 2]

    alignment.add_to_dataset(store, "d", traces[3])
    [row] = alignment.evaluate(store, "d", stored=True, judges=[name]).rows
    assert (row.failures, row.conversation, len(model.requests)) == ([name], "a", 2)
    with pytest.raises(SamepageError, match="needs the stored answers"):
        alignment.evaluate(store, "d", app=lambda q: "", judges=[name])

    chat = {"messages": [*EARLIER, {"role": "user", "content": "Help me"}]}
    merge_records(store, "d", [Example(chat, outputs="Go away!"), Example({"q": "Alone"}, outputs="Yes")])
    found = alignment.evaluate(store, "d", stored=True, judges=[name])
    assert {row.request: row.number(name) for row in found.rows if "Sorry" not in row.request} == {
        "Help me": 0,
        "q: Alone": None,
    }
    assert "Hello" in model.requests[-1].user and len(model.requests) == 3

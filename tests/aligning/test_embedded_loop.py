"""The embedded judge through align, adopt and `mlflow.genai.evaluate`, on the real small model."""

import mlflow

import alignment
from tests.support.traces import add_traces

THINGS = ["bike", "helmet", "lock", "pump", "saddle", "light", "tyre", "bell", "rack", "chain"]


def reply(n, is_sorry):
    thing = THINGS[n % len(THINGS)]
    return f"Sorry, I cannot help with the {thing}." if is_sorry else f"The {thing} costs {n + 10} euros."


def test_an_adopted_head_is_frozen_and_works_in_evaluate(store):
    # The question says nothing of what the raters care about, so only the head can get it right.
    draft = alignment.draft_judge(
        "fine", "Is this a poem?", reads=["reply"], model="local:/google/flan-t5-small"
    )
    alignment.create_judge(store, draft)
    rows = [
        {
            "inputs": f"Question {n}",
            "outputs": reply(n, n % 3 == 0),
            "labels": [("fine", "rater_1", n % 3 > 0, "")],
        }
        for n in range(60)
    ]
    add_traces(store, rows)
    found = alignment.align(store, "fine")
    assert found.comparison.finding == "better"
    assert alignment.adopt(store, found.run_id) == 2
    assert alignment.find_judge(store, "fine").live.definition.digest == found.candidate.digest

    store.activate()
    mlflow.set_experiment(experiment_id=store.experiment_id)
    data = [{"inputs": {"n": n}, "outputs": reply(77, n == 0)} for n in range(2)]
    table = mlflow.genai.evaluate(data=data, scorers=[alignment.scorer(store, "fine")]).result_df
    assert dict(zip(table["response"], table["fine/value"], strict=True)) == {
        reply(77, True): "no",
        reply(77, False): "yes",
    }

"""A dataset in a workspace, from a trace to an evaluation."""

import mlflow
import pytest

import alignment
from alignment.domain.dataset import Example
from alignment.evaluation.datasets import merge_records
from alignment.store.databricks import trace_tables
from tests.support.scenario import JUDGE
from tests.support.workspace_scenario import set_up


@pytest.fixture(autouse=True)
def own_trace_destination():
    yield
    mlflow.tracing.reset()


def test_stored_and_live_answers_are_evaluated_where_the_experiment_keeps_its_traces(
    workspace, either, capsys
):
    _, (trace_id,) = set_up(workspace, either, 1)
    name = f"main.support.cases_{either.experiment_id}"
    alignment.add_to_dataset(either, name, trace_id)
    merge_records(either, name, [Example({"question": "Hours?"}, outputs="From 9 to 5.")])
    assert {record.trace_id for record in alignment.load_dataset(either, name).records} == {trace_id, None}

    for how in ({"stored": True}, {"app": lambda question: "We open at 9."}):
        rows = alignment.evaluate(either, name, judges=[JUDGE], **how).rows
        assert [row.scores[JUDGE].text for row in rows] == ["Yes", "Yes"]
        assert {row.trace_id.startswith("trace:/") for row in rows} == {bool(trace_tables(either))}
    assert not capsys.readouterr().out  # MLflow would print a link to each run that ends.

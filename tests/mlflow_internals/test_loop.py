"""The loop from labels to a report. .ci/run also runs this on the oldest MLflow that Samepage allows."""

import os

import mlflow
import pytest

import alignment
from tests.support import scenario
from tests.support.model_server import ModelServer
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces


def test_the_loop_keeps_to_its_caps_and_its_address(store, model, tmp_path):
    assert mlflow.__version__.startswith(os.environ.get("EXPECTED_MLFLOW", ""))
    with ModelServer(scenario.scripted_judge) as own:
        draft = alignment.draft_judge(JUDGE, scenario.QUESTION, model="scripted", address=own.address)
        alignment.create_judge(store, draft)
        add_traces(store, scenario.rows(40))
        assert alignment.readiness(store, JUDGE).ready

        with pytest.raises(alignment.CapReached):
            alignment.score(store, JUDGE, cap=alignment.Cap(calls=5))
        assert len(own.requests) == 5
        assert (alignment.score(store, JUDGE).reused, len(own.requests)) == (5, 40)

        found = alignment.align(store, JUDGE)
        assert all(row.aligned.value == row.value for row in found.rows)
        assert any(row.original.value != row.value for row in found.rows)
        alignment.adopt(store, found.run_id)
        store.activate()
        assert RULE in mlflow.genai.get_scorer(name=JUDGE, experiment_id=store.experiment_id).instructions
        assert JUDGE in alignment.report(store, JUDGE, tmp_path / "report.html").path.read_text("utf-8")

        records = tmp_path / "records.jsonl"
        records.write_text('{"inputs": {"question": "Well?"}, "outputs": "We promise a refund."}')
        [row] = alignment.evaluate(store, records, stored=True, judges=[JUDGE]).rows
        assert row.scores[JUDGE].failed
    assert not model.requests

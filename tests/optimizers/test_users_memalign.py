"""A judge that a user aligned with MLflow's own MemAlign, and registered."""

import re
import time

import mlflow
import pytest

from alignment.aligning.aligning import align
from alignment.errors import SamepageError
from alignment.judges.convert import to_judge
from alignment.judging.judges import evidence_for, find_judge
from alignment.judging.lineage import taught_to
from alignment.judging.scoring import score
from tests.support import faults
from tests.support.faults import JUDGE, is_verdict, rule, scripted
from tests.support.model_server import refusal
from tests.support.traces import add_traces

dspy = pytest.importorskip("dspy")


@pytest.fixture
def remembered(store, model):
    """The ids in the judge's memory, and of a new trace with the inputs of each."""
    from mlflow.genai.judges.optimizers import MemAlignOptimizer

    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    model.answer = scripted
    first = faults.examples(8, faults=["REFUND"])
    ids = add_traces(store, faults.rows(first))
    twins = add_traces(store, ({**row, "outputs": "Reply 9999."} for row in faults.rows(first)))
    add_traces(store, faults.rows(faults.examples(50, faults=["REFUND", "RIVAL"], start=100)))
    store.activate()
    optimizer = MemAlignOptimizer(JUDGE.model, embedding_model="openai:/embedder")
    aligned = to_judge(JUDGE).align([mlflow.get_trace(each) for each in ids], optimizer=optimizer)
    aligned.register(experiment_id=store.experiment_id)
    model.requests.clear()
    return set(ids + twins)


def test_no_verdict_goes_without_its_examples(store, model, remembered):
    model.answer = lambda request: scripted(request) if is_verdict(request) else refusal(401, "Revoked.")
    with pytest.raises(SamepageError, match="could not load its examples"):
        score(store, JUDGE.name)
    assert not any(map(is_verdict, model.requests))

    def slow_embeddings(request):
        time.sleep(0.2 * (len(request.body.get("input", ())) == 8))
        return scripted(request)

    model.answer = slow_embeddings
    assert not score(store, JUDGE.name).errors
    verdicts = list(filter(is_verdict, model.requests))
    assert len(verdicts) == 66
    assert all("Example Judgements (5)" in request.system for request in verdicts)


def test_it_is_not_measured_on_its_memory_and_aligns_into_a_frozen_judge(store, model, remembered):
    judge = find_judge(store, JUDGE.name)
    taught = taught_to(store, judge.live.definition)
    assert {i.trace_id for i in evidence_for(store, judge).labelled if taught.covers(i.trace)} == remembered

    found = align(store, JUDGE.name)
    assert not remembered & {row.trace_id for row in found.rows}
    assert not found.candidate.native
    assert re.findall("^- (.*)", found.candidate.instructions, re.MULTILINE) == [
        rule("RIVAL"),
        rule("REFUND"),
    ]

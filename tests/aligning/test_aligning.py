import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import mlflow
import pytest
from mlflow.entities import AssessmentSource
from mlflow.genai.judges import Judge

from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records, load_alignment
from alignment.errors import Cancelled, SamepageError
from alignment.judging.judges import evidence_for, find_judge
from alignment.judging.lineage import taught_to
from alignment.judging.scoring import score
from alignment.review.adopting import adopt
from alignment.store import registry
from tests.support import scenario
from tests.support.model_server import refusal, verdict
from tests.support.scenario import JUDGE, RULE, asks_for_guidelines, scripted_judge
from tests.support.traces import add_traces


def test_aligning_yields_a_better_candidate_that_goes_live_only_once_it_is_adopted(store, model):
    ids = scenario.set_up(store, model)
    found = align(store, find_judge(store, JUDGE))
    assert found.comparison.finding == "better"
    assert found.comparison.aligned.accuracy.value == 1 > found.comparison.original.accuracy.value
    assert len(found.teach_rows) + len(found.rows) == 80
    assert RULE in found.candidate.instructions
    assert found.candidate.inference_params == {"temperature": 0}
    assert [version.number for version in registry.versions(store, JUDGE)] == [1]
    assert load_alignment(store, found.run_id) == found

    # Adopting thrice at once registers once, and keeps the candidate's verdicts.
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: adopt(store, found.run_id), range(3))) == [2, 2, 2]
    model.requests.clear()
    reused = score(store, JUDGE).reused  # Also what the optimizer paid for on the teach side.
    asked = [ids[int(re.search(r"\(reply (\d+)", request.user)[1])] for request in model.requests]
    assert reused + len(asked) == 80 and {row.trace_id for row in found.rows}.isdisjoint(asked)

    # The version remembers what it was taught, even without its run.
    judge = find_judge(store, JUDGE)
    labelled = evidence_for(store, judge).labelled
    for _ in range(2):
        taught = taught_to(store, judge.live.definition)
        covered = {item.trace_id for item in labelled if taught.covers(item.trace)}
        assert covered == {row.trace_id for row in found.teach_rows}
        store.client.delete_run(found.run_id)


def test_no_held_out_label_or_rationale_is_in_any_request(store, model):
    """The requests are the same, byte for byte, when every held-out label and rationale is different."""
    ids = scenario.set_up(store, model, 60)
    first = align(store, JUDGE)
    sent = sorted(request.text for request in model.requests)
    held_out = [ids.index(row.trace_id) for row in first.rows]
    assert len(held_out) > 20
    assert any("reason-" in text for text in sent)
    for n in held_out:
        assert not any(f"reason-{n:04d}" in text for text in sent)
        shown_in = [r for r in model.requests if f"(reply {n:04d})" in r.text]
        assert shown_in and not any(
            asks_for_guidelines(r) or f"(reply {n:04d})" in r.system for r in shown_in
        )

    store.activate()
    for row in first.rows:
        flipped = "yes" if row.value == "no" else "no"
        source = AssessmentSource("HUMAN", "rater_1")
        mlflow.log_feedback(
            trace_id=row.trace_id, name=JUDGE, value=flipped, rationale="Secret.", source=source
        )
    store.client.delete_run(first.run_id)
    for trace_id in ids:
        for found in mlflow.get_trace(trace_id).info.assessments:
            if found.source.source_type == "LLM_JUDGE":
                mlflow.delete_assessment(trace_id, found.assessment_id)
    model.requests.clear()
    assert align(store, JUDGE).comparison.aligned.accuracy.value == 0
    assert sorted(request.text for request in model.requests) == sent


def test_judge_align_gets_teach_copies_with_one_consensus_label(store, model, monkeypatch):
    ids = scenario.set_up(store, model, 40)
    store.activate()
    for trace_id in ids:
        for rater in ("rater_2", "rater_3"):
            mlflow.log_feedback(
                trace_id=trace_id, name=JUDGE, value=False, source=AssessmentSource("HUMAN", rater)
            )
    given, real = [], Judge.align
    monkeypatch.setattr(
        Judge, "align", lambda self, traces, optimizer: given.extend(traces) or real(self, traces, optimizer)
    )
    found = align(store, JUDGE)
    assert [trace.info.trace_id for trace in given] == [row.trace_id for row in found.teach_rows]
    assert {tuple(label.value for label in trace.info.assessments) for trace in given} == {("no",)}


def test_guidelines_that_do_not_help_leave_the_judge_alone(store, model):
    scenario.set_up(store, model, 40)
    model.answer = lambda request: (
        verdict(["Be careful."]) if asks_for_guidelines(request) else scripted_judge(request)
    )
    found = align(store, JUDGE)
    assert (found.changed, found.comparison.finding) == (False, "inconclusive")
    assert found.headline.startswith("The judge was left as it was")
    with pytest.raises(SamepageError, match="nothing to adopt"):
        adopt(store, found.run_id)


def test_errors_are_left_out_for_both_judges_and_a_later_version_bars_adopting(store, model):
    ids = scenario.set_up(store, model, 40)
    broken = evidence_for(store, find_judge(store, JUDGE)).held_out[0].trace_id
    marker = f"(reply {ids.index(broken):04d})"
    model.answer = lambda r: verdict("banana") if RULE in r.system and marker in r.user else scripted_judge(r)
    found = align(store, JUDGE)
    assert [row.trace_id for row in found.errors] == [broken]
    assert found.comparison.original.n == found.comparison.aligned.n == len(found.rows) - 1

    registry.register(store, replace(found.original, instructions="Is {{ outputs }} kind?"))
    with pytest.raises(SamepageError, match="Version 2 went live"):
        adopt(store, found.run_id)


def test_a_failed_alignment_is_recorded_as_failed_and_the_next_one_works(store, model):
    scenario.set_up(store, model, 40)
    for reply in (refusal(401, "Revoked."), "I cannot."):
        model.answer = lambda r, reply=reply: reply if asks_for_guidelines(r) else scripted_judge(r)
        with pytest.raises(SamepageError):
            align(store, JUDGE)
        record = alignment_records(store, JUDGE)[0]
        assert record.status == "FAILED"
        with pytest.raises(SamepageError, match="did not finish"):
            adopt(store, record.run_id)
    model.answer = scripted_judge
    assert align(store, JUDGE).changed


def test_a_cancelled_alignment_resumes_without_paying_twice(store, model, monkeypatch):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "1")
    scenario.set_up(store, model, 40)

    def cancel_late(stage, done, total):
        if "held-out" in stage and done == total:
            raise Cancelled

    with pytest.raises(Cancelled):
        align(store, JUDGE, progress=cancel_late)
    assert alignment_records(store, JUDGE)[0].status == "KILLED"
    paid = len(model.requests)
    assert align(store, JUDGE).changed
    assert len(model.requests) == paid


def test_too_few_labels_say_how_many_more(store, model):
    scenario.set_up(store, model, 0)
    add_traces(store, scenario.rows(6))
    with pytest.raises(SamepageError) as raised:
        align(store, JUDGE)
    assert re.search(r"Aligning needs 10\. Label about \d+ more", str(raised.value))
    assert not model.requests

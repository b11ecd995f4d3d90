"""What is paid for is stored and counted, however a job is stopped, and is not paid for again."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records
from alignment.errors import Cancelled
from alignment.judges import runner
from alignment.judges.usage import Cap, CapReached
from alignment.judging import paying_once
from alignment.judging.answers_in_runs import SCORING
from alignment.judging.judges import find_judge
from alignment.judging.paying_once import AnswerLog
from alignment.judging.scoring import score
from alignment.judging.verdicts import stored_verdicts
from alignment.review.adopting import adopt
from alignment.store import batches, index, runs
from alignment.store.runs import cap_of, usage_of
from alignment.store.traces import load_judge_inputs, load_traces
from tests.support import scenario
from tests.support.model_server import refusal
from tests.support.scenario import JUDGE, RULE, scripted_judge
from tests.support.traces import add_traces


def stored(store):
    store = store.fresh()
    return len(stored_verdicts(find_judge(store, JUDGE), index.records(store, index.trace_infos(store))))


@pytest.fixture(autouse=True)
def four_at_once(monkeypatch):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "4")


def test_calls_wait_for_the_store_and_ctrl_c_keeps_all_that_was_paid_for(store, model, monkeypatch):
    scenario.set_up(store, model, 30)
    released, write, beats = threading.Event(), paying_once.write_assessment, []
    monkeypatch.setattr(
        paying_once, "write_assessment", lambda *given, **more: released.wait() and write(*given, **more)
    )

    def interrupt_a_little_after_the_fourth_call(stage, done, total):
        beats.extend([stage] * (len(model.requests) >= 4))
        if len(beats) == 3:
            released.set()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        score(store, JUDGE, progress=interrupt_a_little_after_the_fourth_call)
    assert len(model.requests) == stored(store) == usage_of(runs.find(store.fresh(), SCORING)[0]).calls == 4

    with pytest.raises(CapReached):
        score(store, find_judge(store, JUDGE), cap=Cap(calls=7))
    assert (len(model.requests), stored(store)) == (11, 11)
    assert cap_of(runs.find(store.fresh(), SCORING)[0]) == Cap(calls=7)
    rest = score(store, JUDGE)
    assert (rest.scored, rest.usage.calls, len(model.requests)) == (19, 30, 30)
    assert score(store, JUDGE).usage.calls == 0


@pytest.mark.parametrize("is_answered", [True, False])
def test_usage_holds_the_calls_in_flight_at_cancel_and_all_before_a_resume(
    store, model, monkeypatch, is_answered
):
    monkeypatch.setattr(runner, "GRACE_SECONDS", 60 if is_answered else 0)
    scenario.set_up(store, model, 30)
    released, held = threading.Event(), []

    def hold_the_candidate(request):
        if RULE in request.system and not released.is_set():
            held.append(request)
            released.wait()
            if not is_answered:
                return refusal(400, "Too late.")
        return scripted_judge(request)

    def cancel(stage, done, total):
        if len(held) == 4:
            if is_answered:
                released.set()
            raise Cancelled

    model.answer = hold_the_candidate
    try:
        with pytest.raises(Cancelled):
            align(store, JUDGE, progress=cancel)
    finally:
        released.set()
    assert usage_of(alignment_records(store.fresh(), JUDGE)[0]).calls == len(model.requests)
    assert align(store, JUDGE).usage.calls == len(model.requests)
    assert len(model.requests) - len({request.text for request in model.requests}) == (
        0 if is_answered else 4
    )


def test_a_trace_that_is_too_long_stays_an_error_and_is_sent_once(store, model):
    ids = scenario.set_up(store, model, 30)

    def small_context(request):
        is_long = "(reply 0000)" in request.user or (RULE in request.system and "Go away" in request.user)
        if (
            is_long
            and not scenario.asks_for_guidelines(request)
            and "You are an expert judge" in request.system
        ):
            return refusal(400, "This model's maximum context length is 8192 tokens.")
        return scripted_judge(request)

    model.answer = small_context
    first = align(store, JUDGE)
    sent = len(model.requests)
    again = score(store, JUDGE)
    assert list(again.errors) == [ids[0]] and "too long" in again.errors[ids[0]]
    assert align(store, JUDGE).rows == first.rows and len(model.requests) == sent

    model.answer = scripted_judge
    assert (score(store, JUDGE, retry_errors=True).scored, score(store, JUDGE).errors) == (1, {})
    assert not any(row.error for row in align(store, JUDGE).rows)


def test_what_a_candidate_answered_is_not_paid_for_again_once_it_is_adopted(store, model):
    scenario.set_up(store, model, 30)
    alignment = align(store, JUDGE)
    unlabelled = add_traces(store, scenario.rows(5, start=30, labelled=False))
    judge = find_judge(store, JUDGE)
    log = AnswerLog(store, alignment_records(store, JUDGE)[0])
    log.ask(alignment.candidate, judge.scale, load_judge_inputs(store, unlabelled, judge.reads), "")
    adopt(store, alignment.run_id)
    model.requests.clear()
    scored = score(store, JUDGE, all_traces=True)
    assert stored(store) == 35 and scored.scored == len(model.requests) <= len(alignment.teach_rows)


def test_two_scores_at_once_pay_once_and_a_deleted_trace_ends_neither(store, model):
    first, *_ = scenario.set_up(store, model, 12)
    is_waiting = threading.Event()

    def answer(request):
        assert is_waiting.wait(60)
        if "(reply 0000)" in request.user:
            store.client.delete_traces(store.experiment_id, trace_ids=[first])
        return scripted_judge(request)

    def watch(stage, done, total):
        if stage.startswith("Waiting"):
            is_waiting.set()

    model.answer = answer
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: score(store, JUDGE, progress=watch), range(2)))
    assert sorted((each.scored, each.reused, len(each.errors)) for each in results) == [
        (0, 11, 0),
        (11, 0, 1),
    ]
    assert len(model.requests) == 12


def test_large_traces_are_loaded_a_few_at_a_time(store, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_BYTES", 50_000)
    ids, sizes = add_traces(store, ({"inputs": n, "outputs": "x" * 10_000} for n in range(30))), []

    def load(some):
        sizes.append(len(some))
        return list(load_traces(store, some))

    loaded = batches.in_batches(ids, load, lambda trace: [trace])
    assert next(loaded) and sizes in ([16], [16, 4])  # The next batch loads meanwhile, and no more.
    assert len(list(loaded)) == 29 and max(sizes[1:]) == 4

"""What raters are handed, through the messages that the card exchanges with the server."""

import threading
import time
import uuid
from collections import Counter
from dataclasses import replace

import mlflow
import pytest

from alignment.clock import now_ms
from alignment.domain.case import Part
from alignment.domain.label import MODEL_LABELLED
from alignment.domain.provenance import ORIGIN, SESSION, Origin
from alignment.domain.records import LAST_TURN
from alignment.domain.sides import Side, place_in_order, side_of
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judging.judges import create_judge, draft_judge, find_judge
from alignment.labeling import case_cache, signed_tickets
from alignment.labeling.assignment import Assignment
from alignment.labeling.review_queues import hand_over
from alignment.labeling.saving import EXPECTATIONS, requeue, save_expectation, save_label
from alignment.labeling.selection import count_waiting, select_traces
from alignment.labeling.session_plan import WEEK_MS, Overlap, SessionPlan, TraceChoice
from alignment.labeling.sessions import (
    close_session,
    overlap_reached,
    session_counts,
    session_due,
    sessions_of,
    start_session,
)
from alignment.labeling.signed_tickets import Ticket, sign
from alignment.labeling.tasks import own_answers
from alignment.labeling.teach_order import BATCH, POOL
from alignment.store import index, registry
from alignment.store.connection import connect
from alignment.store.traces import load_cases, load_trace_info
from alignment.ui.card.messages import reply_to
from tests.support.labeling import Rater, add_judge, add_numbered, stored_labels
from tests.support.traces import add_traces


def selection(store, judge, rater="rater_1", session=None, count=1000):
    return select_traces(Assignment(store, rater, (judge,), session), count, {}).picks


def ids(picks):
    return [pick.trace_id for pick in picks]


def test_held_out_traces_come_in_the_fixed_order_mixed_with_as_many_teach_traces(store):
    judge = add_judge(store)
    add_numbered(store, 60)
    traces = index.records(store, index.trace_infos(store))
    held_out = sorted((t.trace_id for t in traces if side_of(t) is Side.HELD_OUT), key=place_in_order)
    picks = selection(store, judge, count=20)
    assert [pick.trace_id for pick in picks if pick.origin is Origin.RANDOM] == held_out[:10]
    taught = {pick.trace_id for pick in picks if pick.origin is Origin.TEACH_ORDER}
    assert len(taught - set(held_out)) == 10
    opening = select_traces(Assignment(store, "rater_1", (judge,)), 10, {}, opening=True).picks
    assert opening and not set(ids(opening)) & set(held_out)


def test_raters_at_work_together_meet_the_target_and_the_overlap(store):
    judge = add_judge(store)
    add_numbered(store, 60)
    names = ("rater_1", "rater_2", "rater_3")
    session = start_session(store, SessionPlan("Week", (judge.name,), names, target=10, overlap=0.25))
    threads = [
        threading.Thread(target=lambda n=n: Rater(store, n, judge, session).label_all()) for n in names
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert session_counts(store, session) == dict.fromkeys(names, 10)
    raters_by_trace = Counter(Counter(label.trace_id for label in stored_labels(store, judge)).values())
    assert raters_by_trace in ({1: 18, 2: 6}, {1: 20, 2: 5})  # 6 of 24 is the overlap exactly.


def test_traces_in_an_outsiders_queue_are_not_the_sessions(store):
    judge = add_judge(store)
    add_numbered(store, 40)
    assert len(Rater(store, "owner", judge).cards) == 40
    names = ("rater_1", "rater_2", "rater_3")
    session = start_session(store, SessionPlan("Half", (judge.name,), names, target=6, overlap=0.5))
    for name in names:
        Rater(store, name, judge, session).label_all()
    assert overlap_reached(store, session) == Overlap(twice=6, labelled=12)
    origins = Counter(label.metadata[ORIGIN] for label in stored_labels(store, judge))
    assert origins[Origin.SECOND_OPINION] == 6 and origins[Origin.RANDOM] > 0

    # A later session comes first only until its target is met.
    older = start_session(store, SessionPlan("Other", (judge.name,), names, target=1))
    assert session_due(store, "Rater_1", [session, older]) == older


def test_with_no_session_the_first_to_come_does_not_sit_on_every_trace(store):
    judge = add_judge(store)
    add_numbered(store, 12)
    first, second = Rater(store, "rater_1", judge), Rater(store, "rater_2", judge)
    first.send()
    assert len(first.cards) == len(second.cards) == 6 and not first.cards.keys() & second.cards.keys()


def test_memory_is_bounded_and_goes_with_the_experiment(store, monkeypatch):
    monkeypatch.setattr(case_cache, "_MAX_TEXTS", 2)
    judge = add_judge(store)
    traces = add_numbered(store, 12)
    rater = Rater(store, "rater_1", judge)
    cache = store.state.part(case_cache._Cache)
    assert len(cache.cases) == len(case_cache.short_texts(store, traces)) == 12
    rater.label_all()
    assert len(cache.texts) == 2 and len(cache.cases) < 12
    store.close()
    assert Rater(store, "rater_1", judge).rater_queue is not rater.rater_queue


def test_an_ideal_reply_reaches_no_other_rater_and_replaces_no_reference(store):
    judge = add_judge(store, reads=(Part.REPLY, Part.EXPECTATIONS))
    [given] = add_numbered(store, 1)
    [bare] = add_numbered(store, 1, 1)
    store.activate()
    mlflow.log_expectation(trace_id=given, name="expected_response", value="The owner's reference")
    for trace_id in (given, bare):
        for name in EXPECTATIONS:
            save_expectation(store, judge, trace_id, "rater_1", name, "Words of the first rater")
    second = Rater(store, "rater_2", judge).cards
    assert list(second) == [given] and "first rater" not in str(second)
    assert "reference" in second[given]["html"]
    assert load_cases(store, [given])[given].expectations == {"expected_response": "The owner's reference"}
    assert bare in ids(selection(store, judge, "rater_1"))


def test_a_preview_shows_the_turn_that_is_judged(store):
    judge = add_judge(store)
    chat = [("system", "Be kind."), ("user", "Hello"), ("assistant", "Hi"), ("user", "Where is my parcel?")]
    add_traces(
        store, [{"inputs": {"messages": [{"role": r, "content": c} for r, c in chat]}, "outputs": "Near"}]
    )
    rater = Rater(store, "rater_1", judge)
    assert [card["preview"] for card in rater.cards.values()] == ["Where is my parcel?"]
    rater.label_all()
    assert [each.preview for each in own_answers(rater.rater_queue.assignment, 0, 5)[0]] == [
        "Where is my parcel?"
    ]


def test_a_trace_is_finished_however_long_its_questions_take(store):
    judges = add_judge(store), add_judge(store, "polite")
    add_numbered(store, 1)
    first = Rater(store, "rater_1", judges)
    first.send(first.entry())
    reloaded = Rater(store, "rater_1", judges)
    assert [ask["question"] for card in reloaded.cards.values() for ask in card["asks"]] == ["polite"]
    reloaded.send(reloaded.entry())
    assert not reloaded.cards


def test_a_weekly_session_refills_and_a_closed_one_is_gone(store, monkeypatch):
    judge = add_judge(store)
    add_numbered(store, 8)
    session = start_session(store, SessionPlan("Week", (judge.name,), ("Rater_1",), target=2, weekly=True))
    Rater(store, "rater_1", judge, session).label_all()
    assert selection(store, judge, session=session) == []
    monkeypatch.setattr("alignment.labeling.selection.now_ms", lambda: now_ms() + WEEK_MS)
    assert len(selection(store, judge, session=session)) == 2
    assert sessions_of(store, "rater_1") == [session]
    close_session(store, "Week")
    assert sessions_of(store, "rater_1") == []


def test_what_waits_for_a_rater_is_counted_as_they_would_get_it(store):
    judge = add_judge(store, reads=(Part.REPLY, Part.PASSAGES))
    add_numbered(store, 4)
    add_numbered(store, 3, 4, passages=["A fact"])
    for target, waiting in ((50, 3), (2, 2)):
        session = start_session(store, SessionPlan(f"S{target}", (judge.name,), ("a", "b"), target))
        assert count_waiting(Assignment(store, "a", (judge,), session), 50) == waiting
    Rater(store, "a", judge, session).label_all()
    assert count_waiting(Assignment(store, "a", (judge,), session), 50) == 0
    assert count_waiting(Assignment(store, "a", (judge,)), 50) == 1


def test_queues_of_a_server_with_no_sign_in_share_no_trace(store):
    judge = add_judge(store)
    add_numbered(store, 10)
    start_session(store, SessionPlan("Week", (judge.name,), ("a", "b"), target=8, overlap=0.5))
    assert sum(each.traces for each in hand_over(store, "Week")) == 10


def test_a_tie_goes_blind_to_one_further_rater(store):
    judge = add_judge(store)
    add_numbered(store, 6)
    [tied] = add_numbered(
        store, 1, 6, labels=[(judge.name, "rater_1", "yes", ""), (judge.name, "rater_2", "no", "")]
    )
    assert tied not in ids(selection(store, judge, "rater_1"))
    third = Rater(store, "rater_3", judge)
    assert tied in third.cards and third.cards[tied]["asks"][0]["answer"] is None
    assert tied not in Rater(store, "rater_4", judge).cards
    third.label_all()
    [label] = [
        each for each in stored_labels(store, judge) if (each.trace_id, each.rater) == (tied, "rater_3")
    ]
    assert label.metadata[ORIGIN] == Origin.TIE_BREAK


def test_a_requeued_trace_goes_back_to_its_own_raters_until_they_answer(store):
    judge = add_judge(store)
    add_numbered(store, 3)
    [old] = add_numbered(store, 1, 3, labels=[(judge.name, "rater_1", "yes", "")])
    requeue(store, judge, [old])
    assert ids(selection(store, judge))[0] == old == ids(selection(store, judge, "rater_2"))[-1]
    assert Rater(store, "rater_1", judge).cards[old]["asks"][0]["answer"] is None
    save_label(store, judge, old, "rater_1", "yes")
    assert old not in ids(selection(store, judge))


def test_unlabelled_traces_come_first_and_unreadable_ones_never(store):
    judge = add_judge(store, reads=(Part.REPLY, Part.PASSAGES))
    add_numbered(store, 3)
    by_model, *unlabelled = add_numbered(store, 4, 3, passages=["A fact"])
    for rater, value in (("model_1", "yes"), ("model_2", "no")):
        save_label(store, judge, by_model, rater, value, metadata={MODEL_LABELLED: "true"})
    *first, last = ids(selection(store, judge))
    assert (set(first), last) == (set(unlabelled), by_model)


def test_a_conversation_is_shown_whole_and_once_and_labelled_on_its_first_turn(store):
    registry.register(store, Definition("polite", "Is {{ conversation }} polite?", "openai:/unused", bool))
    judge = find_judge(store, "polite")
    turns = add_numbered(store, 3, conversation="one")
    add_numbered(store, 2, 3)
    rater = Rater(store, "rater_1", judge)
    [card] = rater.cards.values()
    assert all(f"Reply {n}" in card["html"] for n in range(3))
    add_numbered(store, 1, 9, conversation="one")  # It grows while the rater reads it.
    rater.send(rater.entry(True))
    assert stored_labels(store, judge)[0].metadata[LAST_TURN] == turns[-1]
    assert [each.preview for each in own_answers(rater.rater_queue.assignment, 0, 5)[0]] == ["Question 2"]
    assert [(each.trace_id, each.value) for each in stored_labels(store, judge)] == [(turns[0], True)]
    assert not rater.cards


def test_a_session_chooses_by_time_tag_text_run_or_filter(store):
    judge = add_judge(store)
    odd, tagged, _ = add_traces(
        store,
        [
            {"inputs": "Is it 100% O'Neil's café? 退款", "outputs": "Yes"},
            {"inputs": "Is it 100 O Neil", "outputs": "No", "tags": {"region": "e'u", "plan": "free"}},
            {"inputs": "Plain", "outputs": "Plain"},
        ],
    )
    store.activate()
    with mlflow.start_run(experiment_id=store.experiment_id) as run:
        store.client.link_traces_to_run([tagged], run.info.run_id)
    times = {trace.trace_id: trace.time_ms for trace in index.trace_infos(store)}
    choices = [
        (TraceChoice(text="100% o'neil"), odd),
        (TraceChoice(text="Café"), odd),
        (TraceChoice(text="退款"), odd),
        (TraceChoice(until_ms=times[tagged]), odd),
        (TraceChoice(since_ms=times[tagged], until_ms=times[tagged] + 1, last_days=1), tagged),
        (TraceChoice(tags={"region": "e'u"}), tagged),
        (TraceChoice(run_id=run.info.run_id), tagged),
        (TraceChoice(filter="tag.plan = 'free'"), tagged),
    ]
    for number, (choice, wanted) in enumerate(choices):
        session = start_session(store, SessionPlan(f"S{number}", (judge.name,), ("rater_1",), traces=choice))
        [pick] = selection(store, judge, session=session)
        assert pick.trace_id == wanted and pick.origin in (Origin.FILTERED, Origin.TEACH_ORDER)


def test_a_session_that_cannot_work_is_refused_with_the_cause(store):
    add_judge(store)
    add_numbered(store, 1)
    plan = start_session(store, SessionPlan("Open", ("helpful",), ("rater_1", "Rater_1 ", ""))).plan
    assert len(plan.raters) == 1
    for changes, cause in (
        ({"name": "Open"}, "is open"),
        ({"raters": (" ",)}, "raters"),
        ({"judges": ("helpfull",)}, "Did you mean"),
        ({"target": 0}, "target"),
        ({"overlap": float("nan")}, "share"),
        ({"traces": TraceChoice(filter="nonsense ==")}, "cannot use this filter"),
        ({"traces": TraceChoice(run_id="x' OR 1")}, "not the id of a run"),
        ({"traces": TraceChoice(tags={"region": "eu"})}, "No trace"),
        ({"traces": TraceChoice(text="Question 9")}, "No trace"),
    ):
        with pytest.raises(SamepageError, match=cause):
            start_session(store, replace(plan, **{"name": "New", **changes}))


def test_a_message_cannot_choose_the_rater_the_judge_or_the_trace(store):
    judge, other = add_judge(store), add_judge(store, "polite")
    add_numbered(store, 60)
    rater, neighbour = Rater(store, "rater_1", judge), Rater(store, "rater_2", judge)
    theirs = neighbour.entry()
    bad = [theirs, rater.entry(trace=theirs["trace"]), rater.entry("banana"), rater.entry(seconds=-1)]
    assert all(rater.send(*bad).values()) and not stored_labels(store, judge)
    assert "outcomes" not in reply_to(rater.rater_queue, {"id": "m", "entries": "everything"})
    asked = {"id": "m", "entries": [], "have": [], "skipped": [], "reopen": theirs["trace"]}
    assert "reopened" not in reply_to(rater.rater_queue, asked)

    # Left unsaved under one judge, and sent from the screen of another.
    entry = rater.entry(rater="rater_2", judge=other.name)
    assert Rater(store, "rater_1", other).send(entry) == {entry["id"]: None}
    assert [label.rater for label in stored_labels(store, judge)] == ["rater_1"]
    assert not stored_labels(store, other)


def test_a_malformed_message_or_a_ticket_of_ones_own_making_reaches_nothing(store):
    judge = add_judge(store)
    add_numbered(store, 60)
    elsewhere = connect(store.uri, f"other-{uuid.uuid4().hex[:8]}", create=True)
    [foreign] = add_traces(elsewhere, [{"inputs": {"q": "secret"}, "outputs": "secret"}])
    save_label(elsewhere, judge, foreign, "rater_1", "yes")
    rater = Rater(store, "rater_1", judge)
    good = {"id": "m", "entries": [rater.entry()], "have": [], "skipped": []}
    changes = [{"rater": "owner"}, {"id": ""}, {"mine": -1}, {"reopen": "' OR 1"}, {"entries": [{}] * 501}]
    for message in (None, [], "text", {}, *(good | change for change in changes)):
        assert "outcomes" not in reply_to(rater.rater_queue, message)
    reply = reply_to(rater.rater_queue, good | {"entries": [], "reopen": foreign})
    assert "failed" in reply and "secret" not in str(reply)

    own, asked = rater.entry()["trace"], Ticket(judge.name, None, None)
    bad = [
        rater.entry("no", trace=foreign, ticket=sign(store, "rater_1", foreign, asked)),
        rater.entry(ticket=sign(store, "rater_1", own, asked._replace(judge="no_such_judge"))),
        rater.entry(ticket=sign(store, "rater_1", own, asked._replace(session_id="not_mine"))),
        rater.entry(judge.name, kind="expectation", text="yes"),
        rater.entry(kind="adjudication"),
        rater.entry(["yes"]),
        rater.entry(text="x" * 10_001),
    ]
    assert all(rater.send(*bad).values()) and not stored_labels(store, judge)
    assert [assessment.value for assessment in load_trace_info(elsewhere, foreign).assessments] == ["yes"]


def test_only_a_queued_trace_takes_a_label_and_a_restart_loses_none(store):
    judge = add_judge(store)
    add_numbered(store, 6, tags={"ward": "a"})
    [outside] = add_traces(store, [{"inputs": "secret", "outputs": "secret"}])
    plan = SessionPlan("Ward", (judge.name,), ("rater_1",), 6, traces=TraceChoice(tags={"ward": "a"}))
    session = start_session(store, plan)
    rater = Rater(store, "rater_1", judge, session)

    # All that goes into a ticket is known to the browser, but for the experiment's key.
    elsewhere = connect(store.uri, f"other-{uuid.uuid4().hex[:8]}", create=True)
    made_up = [
        rater.entry(trace=outside, ticket=sign(elsewhere, "rater_1", outside, Ticket(judge.name, at, None)))
        for at in (session.id, None)
    ]
    assert all(rater.send(*made_up, rater.entry(trace=outside)).values())
    reply = reply_to(
        rater.rater_queue, {"id": "m", "entries": [], "have": [outside], "skipped": [], "reopen": outside}
    )
    assert "secret" not in str(reply) and not stored_labels(store, judge)

    waiting = rater.entry()
    close_session(store, "Ward")
    # The next process made a key of its own, before it could see the first one's.
    store.close()
    store.state.part(signed_tickets._Keys).all = ["another key"]
    assert Rater(store, "rater_1", judge).send(waiting) == {waiting["id"]: None}
    [label] = stored_labels(store, judge)
    assert (label.trace_id, label.metadata[SESSION]) == (waiting["trace"], session.id)


def test_refilling_reads_few_spans_and_calls_no_paid_model(store, model, monkeypatch):
    judge = create_judge(store, draft_judge("helpful", "Helpful?", model="openai:/paid"))
    add_numbered(store, 4 * POOL)
    read, load = set(), store.tracing.store.batch_get_traces
    monkeypatch.setattr(store.tracing.store, "batch_get_traces", lambda t, *_: read.update(t) or load(t))
    assert len(selection(store, judge, count=40)) == 40
    assert 2 * POOL * 0.8 < len(read) < 3 * POOL
    assert not model.requests


def test_the_embedded_judge_is_refitted_behind_the_scenes_after_each_batch(store, monkeypatch):
    judge = create_judge(store, draft_judge("helpful", "Helpful?"))
    add_numbered(store, 60)
    teach = [t.trace_id for t in index.records(store, index.trace_infos(store)) if side_of(t) is Side.TEACH]
    taught, may_answer = [], threading.Event()

    def scripted(definition, scale, labelled, candidates, progress):
        may_answer.wait(30)
        taught.append(len(labelled))
        return [(0.5, 0.5) if case.trace_id == teach[-len(taught)] else (0.99, 0.01) for case in candidates]

    def wait_for_first_to_teach(trace_id):
        deadline = time.monotonic() + 30
        while next(p for p in selection(store, judge, count=2) if p.trace_id in teach).trace_id != trace_id:
            assert time.monotonic() < deadline

    monkeypatch.setattr("alignment.optimizers.linear_head.refitted_probabilities", scripted)
    assert selection(store, judge) and not taught
    may_answer.set()
    wait_for_first_to_teach(teach[-1])
    for number, trace_id in enumerate(teach[:BATCH]):
        save_label(store, judge, trace_id, "rater_1", number % 2 == 0)
    wait_for_first_to_teach(teach[-2])
    assert taught == [0, BATCH]

"""A list of traces reaches every expert, ahead of their other work."""

from collections import Counter

from alignment.domain.provenance import ORIGIN, SESSION, Origin
from alignment.domain.sides import Side, side_of
from alignment.judges.definition import Definition
from alignment.judging.judges import find_judge
from alignment.labeling import rater_queue as rater_queue_module
from alignment.labeling.lists import close_list, open_lists, send_list, still_waiting
from alignment.labeling.saving import save_label
from alignment.labeling.session_plan import SessionPlan, TraceChoice
from alignment.labeling.sessions import session_counts, start_session
from alignment.monitoring.causes import send_to_experts
from alignment.store import index, registry
from tests.support.labeling import Rater, add_judge, add_numbered, stored_labels


def answer_next(rater):
    entry = rater.entry()
    assert rater.send(entry) == {entry["id"]: None}
    return entry["trace"]


def test_a_list_comes_first_in_order_and_undiluted_until_it_is_replaced_or_closed(store):
    judge = add_judge(store)
    traces = add_numbered(store, 40)
    Rater(store, "rater_1", judge)
    sent = send_list(store, judge, [*traces[:14], "tr-" + "0" * 32], Origin.SETTLE)
    save_label(store, judge, traces[12], "elsewhere", "no")
    reloaded = Rater(store, "rater_1", judge)
    assert [answer_next(reloaded) for _ in range(10)] == traces[:10]
    assert still_waiting(store, judge, sent) == [traces[10], traces[11], traces[13]]
    origins = Counter(label.metadata.get(ORIGIN) for label in stored_labels(store, judge))
    assert origins == {"settle": 10, None: 1}

    second = send_list(store, judge, traces[:29:-1], Origin.SETTLE)
    assert open_lists(store) == [second]
    assert list(Rater(store, "rater_1", judge).cards) == traces[:33:-1]
    close_list(store, judge.name, Origin.SETTLE)
    after = Rater(store, "rater_1", judge)
    answer_next(after)
    assert sum(label.metadata.get(ORIGIN) == "settle" for label in stored_labels(store, judge)) == 10


def test_an_alert_reaches_open_pages_past_their_target_each_trace_once(store, monkeypatch):
    monkeypatch.setattr(rater_queue_module, "_STALE_SECONDS", 0.5)
    judge, other = add_judge(store), add_judge(store, "polite")
    add_numbered(store, 4, tags={"ward": "a"})
    live = set(add_numbered(store, 30, 4))
    [labelled] = add_numbered(store, 1, 34, labels=[(judge.name, "rater_2", "yes", "")])
    names = ("rater_1", "rater_2")
    plan = SessionPlan("Ward", (other.name,), names, 1, traces=TraceChoice(tags={"ward": "a"}))
    session = start_session(store, plan)
    raters = [Rater(store, name, other, session) for name in names]
    for rater in raters:
        rater.label_all()

    records = index.records(store, index.trace_infos(store))
    teach = [t.trace_id for t in records if t.trace_id in live and side_of(t) is Side.TEACH]
    send_to_experts(store, judge, teach[:3])
    send_to_experts(store, judge, [*teach[3:], labelled])
    [sent] = open_lists(store)
    while still_waiting(store, judge, sent):
        for rater in raters:
            rater.send()
            if rater.cards:
                answer_next(rater)
    labels = stored_labels(store, judge)
    assert Counter(label.trace_id for label in labels) == Counter([*teach, labelled])
    assert {(e.metadata[ORIGIN], e.metadata.get(SESSION)) for e in labels if e.trace_id in teach} == {
        ("alert", None)
    }
    assert session_counts(store, session) == dict.fromkeys(names, 1) and raters[0].rater_queue.done == 1


def test_a_listed_conversation_is_shown_whole_to_a_rater_of_single_replies(store):
    registry.register(store, Definition("polite", "Is {{ conversation }} polite?", "openai:/unused", bool))
    whole, own = find_judge(store, "polite"), add_judge(store)
    turns = add_numbered(store, 3, conversation="one")
    assert send_list(store, whole, turns[1:], Origin.SETTLE).trace_ids == (turns[0],)
    rater = Rater(store, "rater_1", own)
    assert all(f"Reply {n}" in rater.cards[turns[0]]["html"] for n in range(3))
    rater.send(rater.entry(True))
    assert [(each.trace_id, each.value) for each in stored_labels(store, whole)] == [(turns[0], True)]
    assert rater.rater_queue.done == 0

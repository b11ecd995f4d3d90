"""Each cause gives its own alert, and no other."""

import json

import pytest

from alignment import check_monitor, open_alerts, save_label, start_monitor
from alignment.domain.provenance import Origin
from alignment.domain.sides import Side
from alignment.labeling.assignment import Assignment
from alignment.labeling.selection import select_traces
from alignment.monitoring import causes
from alignment.monitoring.settings import accept, monitors
from alignment.monitoring.state import baseline_of, state_of
from alignment.monitoring.trend import trend
from alignment.store import runs
from alignment.store.traces import load_trace_info
from tests.support.live import CURT, GOOD, JUDGE, RUDE, add_judge, failing, released, traffic
from tests.support.model_server import Raw


@pytest.fixture
def judge(store, model, clock):
    judge = released(store, model)
    start_monitor(store, JUDGE, 1)
    return judge


def check(store):
    return [alert.cause for alert in check_monitor(store, JUDGE).alerts]


def label_live_sample(store, judge, replies, fails):
    drawn, work = [], Assignment(store, "rater_1", (judge,))
    while picks := [pick for pick in select_traces(work, 30, {}).picks if pick.origin is Origin.SPOT_CHECK]:
        for pick in picks:
            assert pick.is_from_list
            drawn.append(pick.trace_id)
            save_label(
                store, judge, pick.trace_id, "rater_1", "no" if replies[pick.trace_id] in fails else "yes"
            )
    return drawn


def test_a_worse_app_is_one_incident_though_experts_now_fail_far_more(
    store, judge, webhook, clock, monkeypatch
):
    monkeypatch.setattr(causes, "SPOT_CHECKS_A_DAY", 20)
    traffic(store, [GOOD, CURT, RUDE] * 15, 50)
    replies = traffic(store, [RUDE] * 30, 30, side=Side.HELD_OUT) | traffic(
        store, [RUDE] * 6, 20, side=Side.TEACH
    )
    webhook.answer = lambda request: Raw(500, {})
    assert check(store) == ["app"]
    webhook.answer = lambda request: Raw(200, {})
    picks = select_traces(Assignment(store, "rater_1", (judge,)), 30, {}).picks
    for pick in picks:
        if pick.origin is Origin.SPOT_CHECK and pick.trace_id in replies:
            save_label(store, judge, pick.trace_id, "rater_1", "no")
    clock.skip(3)
    assert check(store) == check(store) == ["app"]

    refused, taken = webhook.requests
    assert refused.body == taken.body and taken.body["cause"] == "app"
    assert RUDE not in taken.text and "Question" not in taken.text
    [alert] = open_alerts(store)
    assert "as it did before" in alert.text and set(alert.incident.trace_ids) <= set(replies)
    assert causes.send_to_experts(store, judge, alert.incident.trace_ids[:6]) == 6
    picks = select_traces(Assignment(store, "rater_2", (judge,)), 30, {}).picks
    assert {p.trace_id for p in picks if p.origin is Origin.ALERT} == set(list(replies)[-6:])

    accept(store, JUDGE, "app")
    traffic(store, [RUDE] * 5, -0.01, now=clock())
    assert check(store) == []


def test_an_alarm_that_version_0_1_0_left_ringing_keeps_its_alert_and_baseline(store, judge, clock):
    traffic(store, [GOOD, CURT, RUDE] * 15, 50)
    traffic(store, [RUDE] * 36, 30)
    assert check(store) == ["app"]
    record = monitors(store)[JUDGE].record
    stored = json.loads(record.tags["state"])
    del stored["watch"]["fall_alarm"], stored["stretch"]
    stored["watch"]["alarm"] = [50.0, 73.0, 0.0, 0.0, 0.0, 0.0, 0.0, 21.0, True]
    runs.update(store, record, {"state": json.dumps(stored)})
    traffic(store, [RUDE] * 20, -0.01, now=clock())
    clock.skip(3)
    assert check(store) == ["app"]
    alarm = state_of(monitors(store)[JUDGE]).watch.fall_alarm
    assert (alarm.passes, alarm.n, alarm.rang_n, alarm.is_ringing) == (50, 73, 21, True)


def test_a_judge_that_turns_strict_is_not_taken_for_a_worse_app(store, model, judge, clock):
    traffic(store, [GOOD, CURT, RUDE] * 15, 50)
    assert check(store) == []
    model.answer = failing(RUDE, CURT, GOOD)
    traffic(store, [GOOD, CURT, RUDE] * 12, 20)
    assert check(store) == ["judge"]
    assert "20 of 30" in open_alerts(store)[0].text

    model.answer = failing(RUDE)
    clock.skip(25)
    assert check(store) == check(store) == []


def test_a_judge_that_turns_lenient_is_found_by_the_daily_rerun(store, model, judge, clock):
    assert check(store) == []
    model.answer = failing()
    assert check(store) == []
    clock.skip(25)
    assert check(store) == ["judge"]
    [alert] = open_alerts(store)
    assessments = [load_trace_info(store, trace_id).assessments for trace_id in alert.incident.trace_ids]
    assert [[assessment.value for assessment in each] for each in assessments] == [
        ["no"]
    ] * 10  # Repeats stay off the traces.


@pytest.mark.parametrize(("fails", "alerts"), [((RUDE,), []), ((RUDE, CURT, GOOD), ["standard"])])
def test_stricter_experts_show_in_the_live_sample(store, judge, monkeypatch, fails, alerts):
    monkeypatch.setattr(causes, "SPOT_CHECKS_A_DAY", 24)
    replies = traffic(store, [GOOD, CURT, RUDE] * 8, side=Side.HELD_OUT)
    assert check(store) == []
    assert len(label_live_sample(store, judge, replies, fails)) == 24
    assert check(store) == alerts
    if alerts:
        accept(store, JUDGE, "standard")
        assert (
            check(store) == [] and baseline_of(monitors(store)[JUDGE], 1).errors.false_pass.rate.count == 16
        )


def test_a_fixed_set_that_began_small_grows_with_the_labels(store, model, clock):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    check(store)
    for more, size in ((2, 2), (1, 2), (3, 6)):
        traffic(store, [GOOD] * more, 30 * 24 * 60, side=Side.HELD_OUT, labelled=True)
        clock.skip(25)
        assert check(store) == [] and baseline_of(monitors(store)[JUDGE], 1).flips.rate.n == size


def test_the_corrected_rate_allows_for_what_the_judge_misses(store, model, judge, clock):
    model.answer = failing(RUDE, CURT)  # It fails half of what the experts pass.
    traffic(store, [GOOD, CURT, RUDE, RUDE] * 5)
    check(store)
    before = trend(store, monitors(store)[JUDGE])
    assert (before.latest.judged.count, before.latest.judged.n) == (5, 20)
    assert before.latest.corrected.value == pytest.approx(0.5)
    clock.skip(3)
    check(store)
    check(store)
    assert trend(store, monitors(store)[JUDGE]).latest.judged == before.latest.judged

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.entities import TraceInfo, TraceLocation, TraceState

from alignment import SamepageError, check_monitor, create_judge, draft_judge, open_alerts, start_monitor
from alignment.cli import main
from alignment.domain.provenance import CHAT_TAG
from alignment.domain.records import EVALUATION_TAG, IMPORT_KEY
from alignment.domain.verdict import verdict_assessments
from alignment.judge_management.new_versions import change_model
from alignment.monitoring import alerts, monitor_pass, settings
from alignment.monitoring.cost_and_delay import Outlook, Traffic, outlook
from alignment.monitoring.sample import is_sampled
from alignment.monitoring.state import state_of
from alignment.monitoring.trend import overdue, trend
from alignment.store import live_traffic
from alignment.store.traces import load_trace_info
from tests.support.live import GOOD, JUDGE, RUDE, add_judge, failing, traffic
from tests.support.model_server import refusal, verdict


def judged(store, trace_ids):
    return {each for each in trace_ids if verdict_assessments(load_trace_info(store, each), JUDGE)}


def test_the_first_pass_samples_the_last_hour_and_the_second_scores_nothing(store, model, samepage, clock):
    add_judge(store, model)
    left_out = traffic(store, [GOOD] * 6, 65)
    for tag in (CHAT_TAG, EVALUATION_TAG, IMPORT_KEY):
        left_out |= traffic(store, [GOOD] * 6, tags={tag: "x"})
    recent = traffic(store, [GOOD, RUDE] * 10, 55)
    sample = {each for each in recent if is_sampled(each, 0.5)}
    found = samepage("monitor", JUDGE, "--sample-rate", 0.5, "--once")
    assert (found["scored"], found["alerts"]) == (len(sample), [])
    assert judged(store, recent | left_out) == sample
    assert samepage("monitor", JUDGE, "--once")["scored"] == 0 and len(model.requests) == len(sample)
    assert samepage("monitor", JUDGE, "--sample-rate", 1, "--once")["scored"] == 20 - len(sample)

    clock.skip(27)
    assert [each.judge for each in overdue(store)] == [JUDGE]
    traffic(store, [GOOD] * 3, 20 * 60, now=clock())
    assert samepage("monitor", JUDGE, "--once")["scored"] == 3 and not overdue(store)
    samepage("monitor", JUDGE, "--stop")
    assert "not being monitored" in samepage("monitor", JUDGE, "--once", status=1)


def test_an_unfinished_trace_waits(store, model, clock):
    add_judge(store, model)
    place = TraceLocation.from_experiment_id(store.experiment_id)
    store.tracing.start_trace(
        TraceInfo(f"tr-{store.experiment_name}", place, clock(), TraceState.IN_PROGRESS)
    )
    start_monitor(store, JUDGE, 1)
    found = check_monitor(store, JUDGE)
    assert (found.scored, found.errors) == (0, 0)


def test_traces_that_are_stored_late_are_counted_once_and_heard(store, model, clock):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    traffic(store, [GOOD] * 20, 30)
    check_monitor(store, JUDGE, by_hand=True)
    clock.skip(5)
    check_monitor(store, JUDGE)
    traffic(store, [RUDE] * 10, 29)
    for _ in range(3):
        clock.skip(20)
        assert [alert.cause for alert in check_monitor(store, JUDGE).alerts] == ["app"]
        latest = trend(store, settings.monitors(store)[JUDGE]).latest
        assert (latest.judged.count, latest.judged.n, len(model.requests)) == (20, 30, 30)
    assert state_of(settings.monitors(store)[JUDGE]).watch.fall_alarm.fresh == 0


def test_a_higher_rate_does_not_go_back_over_earlier_days(store, model, clock):
    add_judge(store, model)
    traffic(store, [GOOD] * 5)
    for rate in (1e-9, 1e-9, 1, 1):
        start_monitor(store, JUDGE, rate)
        assert check_monitor(store, JUDGE).scored == 0
        clock.skip(10)


def test_a_pass_over_conversations_reads_no_old_traces(store, model, monkeypatch):
    add_judge(store, model, reads={"conversation"})
    traffic(store, [GOOD] * 30, 24 * 60, conversation="old")
    start_monitor(store, JUDGE, 1)
    check_monitor(store, JUDGE)
    traffic(store, [GOOD], 24 * 60, conversation="new")
    traffic(store, [RUDE], 10, conversation="new")
    read, search = [], type(store.tracing).search_traces

    def counting(*arguments, **options):
        read.extend(page := search(*arguments, **options))
        return page

    monkeypatch.setattr(type(store.tracing), "search_traces", counting)
    assert check_monitor(store, JUDGE).scored == 1 and GOOD in model.requests[0].user
    assert {trace.info.trace_metadata["mlflow.trace.session"] for trace in read} == {"new"}


def test_traffic_that_the_judge_cannot_read_is_an_alert_in_the_end(store, model, monkeypatch):
    monkeypatch.setattr(monitor_pass, "_FEWEST_UNREADABLE", 8)
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    traffic(store, [None] * 7)
    assert check_monitor(store, JUDGE).alerts == []
    traffic(store, [None])
    [alert] = check_monitor(store, JUDGE).alerts
    assert "8 traces in a row lack what the judge reads" in alert.text and not model.requests


def test_two_machines_raise_and_post_one_alert(store, model, webhook, no_shared_locks, monkeypatch):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    traffic(store, [GOOD])
    both, raise_alert = Barrier(2, timeout=60), alerts.raise_alert
    monkeypatch.setattr(alerts, "raise_alert", lambda *given: (both.wait(), raise_alert(*given)))
    model.answer, webhook.delay = lambda request: refusal(401, "Wrong key."), 0.3
    with ThreadPoolExecutor() as machines:
        made = [machines.submit(check_monitor, store, JUDGE) for _ in range(2)]
    assert all("Wrong key" in str(each.exception()) for each in made)
    assert len(open_alerts(store)) == len(webhook.requests) == 1


def test_stopping_in_mid_pass_leaves_no_alert_open(store, model):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    traffic(store, [GOOD])
    model.answer = lambda request: settings.stop_monitor(store, JUDGE) or refusal(401, "Wrong key.")
    with pytest.raises(SamepageError, match="Wrong key"):
        check_monitor(store, JUDGE)
    assert not open_alerts(store)


def test_a_conversation_is_scored_once_it_has_been_quiet(store, model, clock):
    add_judge(store, model, reads={"conversation"})
    first = traffic(store, [GOOD], 90, conversation="a")
    traffic(store, [RUDE], 3, conversation="a")
    start_monitor(store, JUDGE, 1)
    assert check_monitor(store, JUDGE).scored == 0
    clock.skip(3 / 60)
    assert [check_monitor(store, JUDGE).scored for _ in range(2)] == [1, 0]
    assert judged(store, first) and GOOD in model.requests[0].user and RUDE in model.requests[0].user
    latest = trend(store, settings.monitors(store)[JUDGE]).latest
    assert (latest.judged.count, latest.judged.n) == (0, 1)


def test_errors_are_no_fails_but_a_run_of_them_is_an_alert(store, model, webhook):
    add_judge(store, model)
    traffic(store, [GOOD] * 4, 9)
    traffic(store, [RUDE] * 6)
    model.answer = lambda request: verdict(RUDE if RUDE in request.user else "yes")
    arguments = ["monitor", JUDGE, "--sample-rate", "1", "--once", "--json", "--tracking-uri", store.uri]
    result = CliRunner().invoke(main, [*arguments, "--experiment", store.experiment_name])
    found = json.loads(result.stdout)
    assert (result.exit_code, found["scored"], found["errors"]) == (3, 4, 6)
    assert [alert["cause"] for alert in found["alerts"]] == ["stalled"]
    assert RUDE in open_alerts(store)[0].incident.detail and RUDE not in webhook.requests[0].text
    latest = trend(store, settings.monitors(store)[JUDGE]).latest
    assert (latest.judged.count, latest.judged.n, latest.errors) == (4, 4, 6)

    tries, asked = Counter(), len(model.requests)
    for _ in range(4):
        check_monitor(store, JUDGE, tries=tries)
    assert len(model.requests) - asked == 3 * 6 and len(webhook.requests) == 1
    model.answer = failing(RUDE)
    assert check_monitor(store, JUDGE).alerts == []


def test_the_command_outlives_a_model_that_is_down_and_ends_when_stopped(store, model, samepage, monkeypatch):
    add_judge(store, model)

    def go_down():
        traffic(store, [GOOD])
        model.answer = lambda request: refusal(401, "Wrong key.")

    def come_back():
        assert [alert.cause for alert in open_alerts(store)] == ["stalled"]
        model.answer = failing(RUDE)

    go_down()
    between = iter([come_back, go_down, come_back, lambda: settings.stop_monitor(store, JUDGE)])
    monkeypatch.setattr("alignment.cli.monitoring.sleep", lambda seconds: next(between)())
    found = samepage("monitor", JUDGE, "--sample-rate", 1)
    assert (found["scored"], found["alerts"]) == (2, [])


def test_a_new_version_starts_a_new_line(store, model):
    add_judge(store, model)
    traffic(store, [GOOD] * 3)
    start_monitor(store, JUDGE, 1)
    check_monitor(store, JUDGE)
    change_model(store, JUDGE, "openai:/gpt-4.1-mini")
    traffic(store, [RUDE] * 2, 0)
    assert check_monitor(store, JUDGE).scored == 2
    counts = Counter()
    for point in trend(store, settings.monitors(store)[JUDGE]).points:
        counts[point.version] += point.judged.n
    assert counts == {1: 3, 2: 2}
    assert outlook(store, settings.find_judge(store, JUDGE)).cost_sentence(0.4) == (
        "With about 5 traces a day, each day takes up to 2 model calls and costs under $0.01."
    )


def test_the_suggested_rate_keeps_the_promise_of_300_verdicts(store, model):
    judge, alone = add_judge(store, model), Traffic(1000, (1,) * 50, 100)
    for pass_rate, rate in ((0.95, 0.1), (0.85, 0.1), (0.8, 0.05), (0.6, 0.02)):
        ahead = Outlook(judge, alone, 100, pass_rate, 100)
        assert ahead.suggested_rate == rate
        assert int(re.search(r"\((\d+) verdicts\)", ahead.delay_sentence(rate))[1]) <= 300
    assert Traffic(1000, (2,) * 25, 100).observations_a_day(0.5) == 375  # Three in four of 500 conversations.


def test_what_cannot_be_monitored_is_refused(store, model, samepage, monkeypatch):
    add_judge(store, model)
    for name, reads in (("correct", {"reply", "expectations"}), ("other", {"reply"})):
        create_judge(store, draft_judge(name, "Is it right?", reads=reads, model="openai:/scripted"))
    assert "ground truth" in samepage("monitor", "correct", "--sample-rate", 1, "--once", status=1)
    for rate in (0, 10, "nan"):
        assert "above 0 and up to 1" in samepage("monitor", JUDGE, "--sample-rate", rate, "--once", status=1)
    monkeypatch.setattr(settings, "MAX_MONITORED", 1)
    start_monitor(store, JUDGE, 0.1)
    assert start_monitor(store, JUDGE, 0.2).sample_rate == 0.2
    assert "nothing to accept" in samepage("monitor", JUDGE, "--accept", "judge", status=1)
    with pytest.raises(SamepageError, match="Stop one first"):
        start_monitor(store, "other", 0.1)

    @mlflow.genai.scorer
    def short(outputs):
        return len(outputs) < 100

    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_CUSTOM_SCORERS", "true")
    short.register(experiment_id=store.experiment_id)
    with pytest.raises(SamepageError, match="code scorer"):
        start_monitor(store, "short", 0.1)
    assert not any(live_traffic.scheduled_rates(store).values())

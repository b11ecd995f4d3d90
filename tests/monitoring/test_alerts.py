"""The app's errors, accepted levels, changes of rate, the app's own passes, and the webhook's forms."""

import shlex
import time
from dataclasses import replace

import numpy as np
import pytest

from alignment import check_monitor, connect, open_alerts, start_monitor, stop_monitor
from alignment.clock import now_ms
from alignment.domain.case import Case
from alignment.monitoring.settings import accept, monitors
from alignment.monitoring.trend import trend
from alignment.operations import schedule
from alignment.stats.pass_rate_alarm import Alarm
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.webhook import post, screen_link
from benchmarks import alarms
from tests.support.app_server import AppServer
from tests.support.live import GOOD, JUDGE, RUDE, add_judge, traffic
from tests.support.model_server import Raw, refusal


def crashes(store, failed, start_ms):
    cases = [Case(trace_id_for(store, start_ms, n), {"question": f"{n}?"}, GOOD) for n in range(len(failed))]
    cases = [
        replace(c, outputs=None, error="Timeout") if f else c for c, f in zip(cases, failed, strict=True)
    ]
    write_traces(store, [NewTrace(case, time_ms=start_ms + n) for n, case in enumerate(cases)])


def check(store):
    return [alert.cause for alert in check_monitor(store, JUDGE).alerts]


def shown(store):
    return trend(store, monitors(store)[JUDGE])


def test_the_apps_errors_are_a_rate_and_an_alert_of_their_own(store, model, clock, samepage):
    add_judge(store, model)
    start_monitor(store, JUDGE, 0.05)
    crashes(store, [n % 5 < 3 or n == 4 for n in range(200)], clock() - 60_000)
    samepage("monitor", JUDGE, "--once", status=3)
    [alert] = open_alerts(store)
    assert alert.cause == "errors" and "121 of 200" in alert.text and len(alert.incident.trace_ids) == 20
    errors = shown(store).latest_app_errors
    assert (errors.count, errors.n, shown(store).latest.errors) == (121, 200, 0)

    accept(store, JUDGE, "errors")
    clock.skip(3)
    assert check(store) == check(store) == [] and shown(store).latest_app_errors == errors
    crashes(store, [True] * 100, clock() - 60_000)
    assert check(store) == ["errors"]
    clock.skip(0.1)
    crashes(store, [False] * 60, clock() - 60_000)
    assert check(store) == []


def test_an_outage_that_takes_the_judge_too_still_shows_the_apps_errors(store, model):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    model.answer = lambda request: refusal(401, "Wrong key.")
    crashes(store, [False] + [True] * 29, now_ms() - 60_000)
    [job] = schedule.start_due_passes(store)
    assert job.wait(120) and "Wrong key" in job.error and not schedule.start_due_passes(store)
    assert {alert.cause for alert in open_alerts(store)} == {"errors", "stalled"}
    assert shown(store).latest_app_errors.count == 29


def test_steady_errors_seldom_ring():
    assert sum(alarms.error_alerts(np.random.default_rng(0), [0.1] * 180, 20, 1000)).mean() < 0.02


def test_a_fall_from_an_accepted_level_is_an_alert(store, model, clock):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    traffic(store, [GOOD] * 40 + [GOOD, RUDE] * 25, 10)
    assert check(store) == ["app"]
    accept(store, JUDGE, "app")
    assert check(store) == []
    traffic(store, [RUDE] * 40, 0)
    assert check(store) == ["app"]


@pytest.mark.parametrize(("levels", "accepted"), [((11,), 0.55), ((11, 4), 0.2)])
def test_the_accepted_level_is_the_latest(levels, accepted):
    def verdicts(twentieths, count):
        return [n * 7 % 20 < twentieths for n in range(count)]

    alarm = Alarm(900, 1000)
    for level in levels:
        alarm = alarm.hear(verdicts(level, 200), 100)
    alarm = alarm.accepted()
    assert alarm.passes / alarm.n == pytest.approx(accepted, abs=0.02) and alarm.n >= 150
    assert not alarm.hear(verdicts(levels[-1], 500), 100).is_ringing
    assert alarm.hear([False] * 100, 100).is_ringing


def test_a_lower_rate_or_a_pause_hides_no_verdict(store, model, clock, samepage):
    add_judge(store, model)
    traffic(store, [GOOD] * 20, 50)
    start_monitor(store, JUDGE, 1)
    check(store)
    start_monitor(store, JUDGE, 1e-9)
    traffic(store, [RUDE] * 5, -1)
    for hours in (0, 0.3, 3):
        check(store)
        assert (shown(store).latest.judged.n, len(model.requests)) == (20, 20)
        stop_monitor(store, JUDGE)
        clock.skip(hours)
        assert "--sample-rate 1e-09" in samepage("monitor", JUDGE, "--once", status=1)
        start_monitor(store, JUDGE, 1e-9)

    monitor = monitors(store)[JUDGE]
    assert shlex.split(monitor.command(store))[3:5] == ["--tracking-uri", store.uri]
    assert "secret" not in monitor.command(replace(store, uri="postgresql://me:secret@db/mlflow"))


def test_a_running_app_raises_alerts_with_no_browser_or_command(store, model, webhook, tmp_path):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    crashes(store, [True] * 30, now_ms() - 60_000)
    with AppServer(store.uri, tmp_path, "--experiment", store.experiment_name):
        deadline = time.monotonic() + 120
        while not webhook.requests and time.monotonic() < deadline:
            time.sleep(0.1)
    assert [request.body["cause"] for request in webhook.requests] == ["errors"]


def test_an_app_takes_up_again_the_monitors_that_it_checked_before(store, model, monkeypatch):
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    other = connect(store.uri, f"{store.experiment_name}-other", create=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", other.experiment_name)
    assert store not in schedule._own_stores()
    assert schedule.start_pass(store, JUDGE).wait(120)
    assert {store, other} <= set(schedule._own_stores())


def test_a_teams_workflow_gets_an_adaptive_card_and_others_none(store, webhook, monkeypatch):
    monkeypatch.setenv("SAMEPAGE_URL", "https://samepage.example")
    link, text = screen_link(store, "monitor", judge=JUDGE), "First [line](x)\nSecond"
    assert post(store, text, link, {"id": "1"}) is None
    webhook.answer = lambda request: Raw(202, {})
    monkeypatch.setenv(
        "SAMEPAGE_WEBHOOK", f"{webhook.address}/workflows/1/triggers/manual/paths/invoke?sig=x"
    )
    assert post(store, text, link, {"id": "1"}) is None
    plain, teams = (request.body for request in webhook.requests)
    assert plain == {"id": "1", "text": text, "experiment": store.experiment_name, "url": link}
    [attached] = teams.pop("attachments")
    card = attached.pop("content")
    assert teams == {**plain, "type": "message"}
    assert attached == {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None}
    assert (card["type"], card["actions"][0]["url"]) == ("AdaptiveCard", link)
    assert [block["inlines"][0]["text"] for block in card["body"][1:]] == text.splitlines()

"""A pass behind a long `score` of the same judge."""

import time
from contextlib import ExitStack
from threading import Event

import pytest

from alignment import check_monitor, open_alerts, start_monitor, stop_monitor
from alignment.cli.monitoring import _keep_watching
from alignment.clock import now_ms
from alignment.errors import Cancelled
from alignment.jobs import start_job
from alignment.judging.judges import create_judge, draft_judge
from alignment.judging.paying_once import scoring_lock
from alignment.operations import schedule
from alignment.progress import silent
from tests.monitoring.test_alerts import crashes
from tests.support.live import GOOD, JUDGE, add_judge, traffic

WAITING = f"Waiting for another job of {JUDGE}"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def long_score(store, model):
    """Starts a job that holds the judge's lock until it is cancelled."""
    add_judge(store, model)
    start_monitor(store, JUDGE, 1)
    has_lock = Event()

    def hold(progress):
        with scoring_lock(store, JUDGE, progress):
            has_lock.set()
            wait_for(lambda: progress("Scoring", 0, 0))

    def start():
        job = start_job(("score", store), hold)
        endings.callback(job.cancel)
        assert has_lock.wait(60)
        return job

    with ExitStack() as endings:
        yield start


def test_it_shows_the_wait_and_holds_up_no_alert_and_no_other_monitor(store, webhook, clock, long_score):
    score = long_score()
    create_judge(store, draft_judge("other", "Fine?", model="openai:/scripted"))
    start_monitor(store, "other", 1)
    traffic(store, [GOOD] * 6)
    job = schedule.start_pass(store, JUDGE)
    wait_for(lambda: job.stage == WAITING)
    assert check_monitor(store, "other").scored == 6

    def cancel(stage, done, total):
        assert stage == WAITING
        raise Cancelled

    with pytest.raises(Cancelled):  # A second pass, such as the command's, waits for the first.
        check_monitor(store, JUDGE, progress=cancel)

    crashes(store, [True] * 30, now_ms() - 30_000)
    clock.skip(0.1)
    wait_for(lambda: open_alerts(store, JUDGE) and job.stage == WAITING)
    clock.skip(0.1)
    wait_for(lambda: webhook.requests)
    assert job.is_running and [request.body["cause"] for request in webhook.requests] == ["errors"]

    clock.skip(1)
    score.cancel()
    assert job.wait(60) and job.result.verdicts == 6
    assert [alert.cause for alert in job.result.alerts] == ["errors"]


def test_the_command_says_that_a_later_pass_waits_and_pays_nothing_once_stopped(
    store, model, clock, long_score, monkeypatch, capsys
):
    monkeypatch.setattr("alignment.cli.monitoring.sleep", lambda _: (long_score(), traffic(store, [GOOD])))
    command = start_job(("command", store), lambda progress: _keep_watching(store, JUDGE, 1, silent))
    wait_for(lambda: WAITING in capsys.readouterr().err)
    stop_monitor(store, JUDGE)
    clock.skip(0.1)
    assert command.wait(60) and not command.error and not model.requests

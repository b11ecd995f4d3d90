"""MLflow's own registry and schedule, in a store that is taken for a server's. Nothing runs the schedule."""

import pytest

from alignment import check_monitor, open_alerts, start_monitor, stop_monitor
from alignment.domain.records import LLM_JUDGE, Assessment
from alignment.judge_management.new_versions import change_model
from alignment.monitoring.settings import monitors
from alignment.store import live_traffic
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.traces import load_trace_info
from tests.support.gateway import add_endpoint
from tests.support.live import GOOD, JUDGE, add_judge, traffic


@pytest.fixture
def gateway(store, model, monkeypatch):
    monkeypatch.setattr(live_traffic, "platform_of", lambda store: live_traffic.SERVER)
    monkeypatch.setenv("MLFLOW_GATEWAY_API_BASE_ALLOWED_SCHEMES", "http")
    monkeypatch.setenv("MLFLOW_GATEWAY_API_BASE_ALLOW_PRIVATE_IPS", "true")
    uri = add_endpoint(store, store.experiment_name, model)
    add_judge(store, model, model=uri)
    return uri


def test_a_schedule_that_gives_no_verdicts_is_an_alert(store, model, gateway, clock):
    *_, last = traffic(store, [GOOD] * 6)
    assert start_monitor(store, JUDGE, 1).platform and live_traffic.scheduled_rates(store) == {JUDGE: 1}
    assert check_monitor(store, JUDGE).alerts == []
    clock.skip(0.6)
    [alert] = check_monitor(store, JUDGE).alerts
    assert alert.cause == "stalled" and "6 traces" in alert.text

    marks = {"mlflow.assessment.scorerVersion": "1"}
    write_assessment(
        store,
        load_trace_info(store, last),
        Assessment(assessment_id_for(), JUDGE, "yes", LLM_JUDGE, gateway, metadata=marks),
    )
    found = check_monitor(store, JUDGE)
    assert (found.scored, found.verdicts, found.alerts, model.requests) == (0, 1, [], [])
    stop_monitor(store, JUDGE)
    assert live_traffic.scheduled_rates(store) == {JUDGE: 0}


def test_a_version_that_the_platform_cannot_run_is_handed_to_our_runner(store, gateway, webhook):
    live_traffic.schedule(store, JUDGE, 1)  # As if in MLflow's own UI.
    change_model(store, JUDGE, "openai:/scripted")
    [alert] = open_alerts(store)
    assert "samepage monitor polite" in alert.text and len(webhook.requests) == 1
    traffic(store, [GOOD] * 2)
    found = check_monitor(store, JUDGE)
    assert (found.scored, found.alerts, live_traffic.scheduled_rates(store)) == (2, [], {JUDGE: 0})

    change_model(store, JUDGE, gateway)
    assert monitors(store)[JUDGE].platform and live_traffic.scheduled_rates(store) == {JUDGE: 1}
    assert not start_monitor(store, JUDGE, 1, here=True).platform and live_traffic.scheduled_rates(store) == {
        JUDGE: 0
    }

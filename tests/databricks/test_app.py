"""app.yaml, started as the platform starts it."""

import sys
from datetime import date
from pathlib import Path

import requests
import yaml
from click.testing import CliRunner
from streamlit.testing.v1 import AppTest

from alignment.cli import main
from alignment.jobs import find_job
from alignment.labeling.session_plan import SessionPlan
from alignment.labeling.sessions import start_session
from tests.support.app_server import AppServer
from tests.support.labeling import LabelScreen
from tests.support.scenario import JUDGE
from tests.support.workspace_scenario import set_up

APP = yaml.safe_load((Path(__file__).parents[2] / "app.yaml").read_text())
OWNER, RATER = "owner@example.com", "rater_1@example.com"


def platform_env(store, port):
    resources = {"experiment": store.experiment_id}
    named = {each["name"]: each.get("value") or resources[each["valueFrom"]] for each in APP["env"]}
    return {**named, "DATABRICKS_APP_PORT": str(port), "STREAMLIT_SERVER_ADDRESS": "127.0.0.1"}


def test_it_does_not_start_until_owners_are_named(in_experiment, monkeypatch):
    monkeypatch.setattr("alignment.cli.serve._launch", lambda *_: None)
    result = CliRunner().invoke(main, APP["command"][3:], env=platform_env(in_experiment, 8000))
    assert result.exit_code == 1
    assert "app.yaml" in result.stderr and "SAMEPAGE_OWNERS" in result.stderr


def test_home_warns_near_the_cap(workspace, in_experiment, monkeypatch):
    def home(store):
        from alignment.ui.databricks import show_cap_warning

        show_cap_warning(store)

    monkeypatch.setattr("alignment.store.databricks.TRACE_CAP", 5)
    for _ in range(4):
        workspace.add_trace(in_experiment.experiment_id, {"question": "Hello?"}, "Hello.")
    screen = AppTest.from_function(home, args=(in_experiment,), default_timeout=60).run()
    find_job(("cap", in_experiment, date.today())).wait(60)
    assert "holds 4 traces" in screen.run().warning[0].value
    assert workspace.count("search-long-running") == 1


def test_an_expert_labels_and_an_owner_hands_over(workspace, in_catalog, tmp_path, page):
    _, replies = set_up(workspace, in_catalog, 8)
    server = AppServer(None, tmp_path)
    server.command = [sys.executable, *APP["command"][1:]]
    server.env |= {**platform_env(in_catalog, server.port), "SAMEPAGE_OWNERS": OWNER}
    with server:
        assert requests.get(server.address, timeout=30).status_code == 403
        proxied = {"Host": "inner:8000", "Origin": "https://samepage.example.com", "X-Forwarded-Email": RATER}
        proxied |= {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        proxied["Sec-WebSocket-Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="
        with requests.get(
            f"{server.address}/_stcore/stream", headers=proxied, timeout=30, stream=True
        ) as reply:
            assert reply.status_code == 101

        workspace.warehouse = "STARTING"
        page.context.set_extra_http_headers({"X-Forwarded-Email": RATER})
        page.goto(server.address)
        page.get_by_text("to start its SQL warehouse").wait_for()
        workspace.warehouse = "RUNNING"
        rater_queue = LabelScreen(page, server.address)
        rater_queue.press("2")
        rater_queue.wait_until_saved()
        (label,) = [each for trace_id in replies for each in workspace.assessments(trace_id)]
        assert (label["source"]["source_id"], label["feedback"]["value"]) == (RATER, "no")

        start_session(in_catalog, SessionPlan("first", (JUDGE,), ("rater_2@example.com",), target=3))
        page.context.set_extra_http_headers({"X-Forwarded-Email": OWNER})
        page.goto(f"{server.address}/team")
        page.get_by_role("tab", name="Sessions and links").click()
        page.get_by_role("button", name="Hand over to Databricks").first.click()
        page.get_by_text("review-queue?selectedQueueId=").wait_for()

        page.goto(f"{server.address}/judges")
        page.get_by_role("tab", name="New judge").click()
        page.get_by_role("combobox", name="Serving endpoint").first.click()
        page.get_by_role("option").first.wait_for()
        assert page.get_by_role("option").all_inner_texts() == ["chat"]

"""The whole loop in a browser: create a judge, label, check readiness, align, read the plot, adopt."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from alignment.judging.judges import evidence_for, find_judge
from alignment.store import registry
from alignment.store.connection import connect
from alignment.store.traces import load_cases
from tests.support import scenario
from tests.support.labeling import LabelScreen
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces

PLAIN_MLFLOW = """
import sys
sys.modules["alignment"] = None
import mlflow
mlflow.set_tracking_uri(sys.argv[1])
judge = mlflow.genai.get_scorer(name=sys.argv[3], experiment_id=sys.argv[2])
print(judge.scorer_version, judge(inputs={"question": "New?"}, outputs="We promise a refund.").value)
"""


def go_to(page, screen):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=screen).click()
    expect(page.get_by_role("heading", name=screen, exact=True)).to_be_visible()


def run_main_loop(page, app, store, model, by_hand=70):
    """Of 70 traces, `by_hand` are labelled in the browser."""
    model.answer = scenario.scripted_judge
    scenario.create_judge(store, scenario.draft_judge(JUDGE, scenario.QUESTION, model="openai:/scripted"))
    add_traces(store, scenario.rows(70 - by_hand, start=by_hand))
    cases = load_cases(store, add_traces(store, scenario.rows(by_hand, labelled=False)))

    rater_queue = LabelScreen(page, app.url(store, "label", judge=JUDGE, rater="rater_1"))
    for _ in cases:
        rater_queue.press("1" if scenario.expert_says(cases[rater_queue.trace_id].outputs) == "yes" else "2")
    rater_queue.wait_until_saved()

    go_to(page, "Readiness")
    expect(page.get_by_text(re.compile(r"Ready to align, with \d+ traces"))).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    page.get_by_role("button", name="Go to Align").click()
    model.delay = 0.5
    page.get_by_test_id("stMain").get_by_role("button", name=re.compile(r"^(tune )?(icon )?Align$")).click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="See agreement").click()

    expect(page.get_by_text("agrees with the experts better than the original").first).to_be_visible()
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    assert [version.number for version in registry.versions(store, JUDGE)] == [1]
    page.get_by_role("button", name="Adopt").first.click()
    expect(page.get_by_text(re.compile("version 2", re.IGNORECASE)).first).to_be_visible()
    assert RULE in registry.live_versions(store)[JUDGE].definition.instructions

    command = [sys.executable, "-c", PLAIN_MLFLOW, store.uri, store.experiment_id, JUDGE]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.split()[-2:] == ["2", "no"]


@pytest.fixture
def app_model(app, monkeypatch):
    """The scripted model that the running app's `openai:/` judges reach."""
    monkeypatch.setenv("OPENAI_API_BASE", app.model.address)
    monkeypatch.setenv("OPENAI_API_KEY", app.model.key)
    yield app.model
    app.model.delay = 0


def test_from_labeling_to_a_judge_that_plain_mlflow_runs(page, app, store, app_model):
    run_main_loop(page, app, store, app_model)


def test_a_judge_on_its_own_address_is_tried_and_created_in_the_form(page, app, store, model):
    add_traces(store, scenario.rows(5, labelled=False))
    page.goto(app.url(store))
    page.get_by_role("button", name="Create a judge").click()
    page.get_by_role("textbox", name="Name", exact=True).fill("polite")
    page.get_by_role("textbox", name="Question").fill("Is it *polite* ![x](http://127.0.0.1:9/x.png)?")
    page.get_by_role("combobox", name="Model").click()
    page.get_by_role("option", name="OpenAI-compatible address").click()
    page.get_by_role("textbox", name="Address").fill(model.address)
    page.get_by_role("textbox", name="Model name").fill("small")
    page.get_by_role("button", name="Try it on a trace").click()
    expect(page.get_by_text("The judge answers")).to_contain_text("Yes")
    assert not registry.live_versions(store)

    page.get_by_role("button", name="Create the judge").click()
    expect(page.get_by_text("more labels before it can be aligned")).to_be_visible()
    assert registry.live_versions(store)["polite"].definition.inference_params == {"api_base": model.address}
    page.goto(app.url(store))
    expect(page.get_by_text("Is it *polite* ![x](")).to_be_visible()
    expect(page.get_by_test_id("stMain").locator("img")).to_have_count(0)


def test_a_spreadsheet_goes_into_a_new_experiment_and_its_labels_fit_the_new_judge(page, app, store):
    page.goto(app.url(store))
    page.get_by_role("button", name="New experiment").click()
    page.get_by_role("textbox", name="Its name").fill(name := f"{store.experiment_name} too")
    page.get_by_role("button", name="Create", exact=True).click()
    expect(page.get_by_test_id("stSidebar")).to_contain_text("too")
    page.get_by_role("button", name="Import a file").click()
    sheet = b'question,answer,context,label,ward\nWhy?,Because.,P,"good, mostly",A\nHow?,So.,Q,poor,B\n'
    page.locator("input[type=file]").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": sheet}
    )
    expect(page.get_by_text("It leaves out 1 column: ward.")).to_be_visible()
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("button", name="Create the judge").click()
    page.get_by_role("textbox", name="Question").fill("How good is it?")
    expect(page.get_by_text("Your traces hold retrieved passages.")).to_be_visible()
    page.get_by_role("combobox", name="Model").click()
    page.get_by_role("option", name="OpenAI", exact=True).click()
    expect(page.get_by_text("The key comes from")).to_be_visible()
    page.get_by_role("textbox", name="Model name").fill("scripted")
    page.get_by_role("button", name="Create the judge").click()
    expect(page.get_by_text("What the judge is told")).to_be_visible()
    own = connect(store.uri, name)
    [judge] = (find_judge(own, each) for each in registry.live_versions(own))
    assert {item.value for item in evidence_for(own, judge).labelled} == {"good, mostly", "poor"}


def test_cancelling_an_alignment_says_so(page, app, store, app_model):
    scenario.set_up(store, app_model, 40)
    app_model.delay = 30
    page.goto(app.url(store, "align"))
    page.get_by_test_id("stMain").get_by_role("button", name=re.compile(r"^(tune )?(icon )?Align$")).click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled. The work done so far is kept")).to_be_visible()
    expect(page.get_by_role("button", name="See agreement")).to_have_count(0)

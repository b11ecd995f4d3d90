"""Every screen still opens, in plain words, after traces or a judge are deleted in MLflow."""

import re

from playwright.sync_api import expect

from alignment.aligning.aligning import align
from alignment.review.meetings import start_meeting
from alignment.ui.screens import SCREENS
from tests.support import scenario
from tests.support.scenario import JUDGE


def faults_on_every_screen(page):
    found = []
    if (more := page.get_by_role("button", name=re.compile(r"View \d+ more"))).count():
        more.click()
    for screen in (each for name, each in SCREENS.items() if name not in ("chat", "shared")):
        page.get_by_test_id("stSidebarNav").get_by_role("link", name=re.compile(f"{screen.title}$")).click()
        main = page.get_by_test_id("stMain")
        heading = main.get_by_role("heading", name="Samepage" if screen.title == "Home" else screen.title)
        expect(heading.or_(main.get_by_test_id("stAlertContentError")).first).to_be_attached()
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_visible()
        errors = page.get_by_test_id("stAlertContentError").all_inner_texts()
        found += [(screen.title, text) for text in errors if "went wrong" in text or "could not do" in text]
    return found


def test_deleted_traces_and_a_deleted_judge(app, store, model, page):
    from mlflow.genai.scorers import delete_scorer

    trace_ids = scenario.set_up(store, model, 60)
    run_id = align(store, JUDGE).run_id
    start_meeting(store, JUDGE)
    page.goto(app.url(store, judge=JUDGE, rater="rater_1"))
    expect(page.get_by_text("60 labelled traces")).to_be_visible()

    store.client.delete_traces(store.experiment_id, trace_ids=trace_ids[10:])
    assert not faults_on_every_screen(page)
    store.activate()
    delete_scorer(name=JUDGE, experiment_id=store.experiment_id, version="all")
    assert not faults_on_every_screen(page)

    page.goto(app.url(store, judge=JUDGE))
    page.get_by_role("button", name="Archive (1)").click()
    expect(page.get_by_text("was deleted in MLflow. Its labels are kept.")).to_be_visible()
    page.goto(app.url(store, "agreement", judge=JUDGE, run=run_id))
    expect(page.get_by_text("was deleted after this alignment")).to_be_visible()

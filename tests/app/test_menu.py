import re

from playwright.sync_api import expect

from tests.support import scenario
from tests.support.browsers import reload_until
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces

SET_UP = ["Home", "Data", "Traces", "Failure modes", "Judges"]
ASK = [*SET_UP, "Label", "Team"]
TEACH = [*ASK, "Readiness", "Align", "Agreement", "Meeting"]
USE = [*TEACH, "Datasets", "Evaluate", "Monitor"]


def test_the_navigation_unfolds_with_the_work_and_every_screen_stays_in_reach(page, app, store):
    def expect_screens(titles):
        links = page.get_by_test_id("stSidebarNav").get_by_role("link")
        expect(links).to_have_text([re.compile(f"{title}$") for title in titles])

    page.goto(app.url(store))
    expect(page.get_by_text("This experiment has no traces")).to_be_visible()
    expect_screens(SET_UP)

    add_traces(store, scenario.rows(2, labelled=False))
    reload_until(page, page.get_by_text("This experiment has traces but no judge"))
    expect_screens(ASK)

    page.goto(app.url(store, "evaluate"))
    expect_screens(USE)

    for name in (JUDGE, "second"):
        scenario.create_judge(store, scenario.draft_judge(name, scenario.QUESTION, model="openai:/scripted"))
    page.goto(app.url(store))
    reload_until(page, page.get_by_role("heading", name="second"))
    expect(page.get_by_role("button", name="Label traces")).to_have_count(2)
    expect(page.locator("button[kind=primary]:visible")).to_have_count(1)
    expect_screens(TEACH)
    page.get_by_role("button", name="View 3 more").click()
    expect_screens(USE)

"""From an expert's expected facts to a failing gate, in a browser. And the demo's own release."""

import re

import pytest
from playwright.sync_api import expect

import alignment
from alignment.demo import release
from alignment.files.thresholds import read_thresholds
from alignment.store.traces import load_cases
from alignment.workflows.desk.labeling import save_label, set_discuss
from alignment.workflows.evaluation.summary import diagnoses
from alignment.workflows.review.meetings import start_meeting
from tests.support.app_server import AppServer
from tests.support.desk import LabelScreen, add_judge
from tests.support.traces import add_traces

FACTS = {
    "When do my reward points expire?": "18 months",
    "Can I pay in instalments?": "6 or 12 monthly instalments",
    "How long are gift cards valid?": "3 years",
}


@pytest.fixture
def served(store, tmp_path):
    with AppServer(store.uri, tmp_path, *(word for app in release.APPS for word in ("--app", app))) as server:
        yield server


def pick(page, box, option):
    page.get_by_role("combobox", name=re.compile(box)).click()
    page.get_by_role("option", name=re.compile(option)).click()
    page.keyboard.press("Escape")


def test_equal_means_hide_a_regression_that_fails_the_gate(page, served, store):
    add_judge(store)
    cases = load_cases(store, add_traces(store, [{"inputs": {"request": q}, "outputs": "?"} for q in FACTS]))
    desk = LabelScreen(page, served.url(store, "label", judge="helpful", rater="rater_1"))
    for _ in cases:
        fact = FACTS[cases[desk.press("e")].inputs["request"]]
        page.locator("textarea[name=expected_facts]").fill(fact)
        page.keyboard.press("Control+Enter")
        desk.press("2")
    desk.wait_until_saved()

    page.goto(served.url(store, "datasets"))
    expect(page.get_by_text("Preview: 3 added, 0 changed, 0 untouched.")).to_be_visible()
    page.get_by_role("button", name=re.compile("Merge$")).click()
    expect(page.get_by_text("3 records, but no known failure, adversarial or boundary case")).to_be_visible()

    page.get_by_role("button", name="Evaluate the app on it").click()
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_text("Choose at least one check")).to_be_visible()
    pick(page, "Checks", "Expected facts")
    expect(page.get_by_text("The reply has the words of each expected fact.")).to_be_visible()
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_text("1 of 3 records failed a scorer.")).to_be_visible()
    expect(page.get_by_text("Fix retrieval.")).to_be_visible()

    page.get_by_role("tab", name="New run").click()
    pick(page, "App$", "version_2")
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_text("Of 3 records, 1 regressed and 1 improved.")).to_be_visible()
    expect(page.get_by_role("cell", name=re.compile(r"^\+0 points"))).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("Fix generation.*18 months.*step search", re.S)
    )
    expect(page.locator(".trace-view .trace")).to_have_count(2)
    page.get_by_role("button", name="Add to a dataset").click()
    expect(page.get_by_text("as a known failure.")).to_be_visible()
    assert alignment.load_dataset(store, "test-cases").kinds["known_failure"] == 1

    page.get_by_role("tab", name="Gate").click()
    page.get_by_role("textbox", name="Thresholds").fill("[at_least]\nfacts = 0.6")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("meets every threshold")).to_be_visible()
    page.get_by_role("textbox", name="Thresholds").fill("max_regressed = 0\n[at_least]\nfacts = 0.6")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("The gate fails")).to_be_visible()
    expect(page.get_by_role("listitem").filter(has_text="records that regressed: 1")).to_be_visible()


def test_the_demos_versions_have_equal_means_and_the_second_fails_its_gate(store):
    release.evaluate_both_versions(store)
    found = alignment.compare_runs(store, "version_1", "version_2")
    facts = found.changes["facts"]
    assert facts.difference.value == 0 and facts.regressed
    stages = diagnoses(store, found.after, [new for _, new in facts.regressed]).values()
    assert "generation" in {each.stage for each in stages}
    limits = read_thresholds(release.THRESHOLDS.encode())
    [second] = alignment.gate(store, limits, ["version_2"], baseline="version_1").contenders
    assert any("regressed" in reason for reason in second.why_it_fell)


def test_a_meetings_trace_becomes_a_test_case_and_the_page_keeps_its_styles(page, app, store):
    judge = add_judge(store)
    [trace_id] = add_traces(store, [{"inputs": {"request": "Why?"}, "outputs": "Because."}])
    save_label(store, judge, trace_id, "rater_1", "no")
    set_discuss(store, judge, trace_id, "rater_1", True)
    page.goto(app.url(store, "meeting", meeting=start_meeting(store, judge.name).id, step=3))
    page.get_by_role("button", name="Add to a dataset").click()
    expect(page.get_by_text("Added to “test-cases” as a known failure.")).to_be_visible()
    expect(page.locator(".stTabs")).not_to_have_css("scroll-margin-top", "0px")
    assert [record.trace_id for record in alignment.load_dataset(store, "test-cases").records] == [trace_id]

"""From an expert's expected facts to a failing gate, in a browser. And the demo's own release."""

import re

import pytest
from playwright.sync_api import expect

import alignment
from alignment.demo import release
from alignment.evaluation.summary import diagnoses
from alignment.files.thresholds import read_thresholds
from alignment.labeling.saving import save_label, set_discuss
from alignment.review.meetings import start_meeting
from alignment.store.traces import load_cases
from tests.support.app_server import AppServer
from tests.support.labeling import LabelScreen, add_judge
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
    rater_queue = LabelScreen(page, served.url(store, "label", judge="helpful", rater="rater_1"))
    for _ in cases:
        fact = FACTS[cases[rater_queue.press("e")].inputs["request"]]
        page.locator("textarea[name=expected_facts]").fill(fact)
        page.keyboard.press("Control+Enter")
        rater_queue.press("2")
    rater_queue.wait_until_saved()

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
    expect(page.get_by_text("facts: +0 points")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("Fix generation.*18 months.*step search", re.S)
    )
    expect(page.locator(".trace-view .trace")).to_have_count(2)
    page.emulate_media(color_scheme="dark")
    expect(page.locator(".errorbar path").first).to_have_css(
        "stroke", re.compile(r"rgb\(2\d\d, 2\d\d, 2\d\d\)")
    )
    page.emulate_media(color_scheme="light")
    page.get_by_role("button", name="Keep as a test case").click()
    page.get_by_role("button", name="Add to a dataset").click()
    expect(page.get_by_text("Already in “test-cases”.")).to_be_visible()
    assert alignment.load_dataset(store, "test-cases").kinds["representative"] == 3

    page.keyboard.press("Escape")
    page.get_by_role("tab", name="Gate").click()
    expect(page.get_by_text("“version_2” misses on facts, records that regressed.")).to_be_visible()
    facts = page.get_by_role("textbox", name=re.compile("facts.*pass rate"))
    facts.fill("90")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("For 90%, write 0.9.")).to_be_visible()
    facts.fill("0.6")  # With no Enter: the file must hold what is on screen.
    page.get_by_role("button", name="Save as gate.toml").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download gate.toml").click()
    limits = read_thresholds(download.value.path().read_bytes())
    assert (limits.at_least, limits.max_regressed) == ({"facts": 0.6}, 0)
    page.reload()
    expect(page.get_by_text("The gate fails: “version_2” misses on records that regressed.")).to_be_visible()
    page.get_by_text("Thresholds and other candidates").click()
    expect(facts).to_have_value("0.6")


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

"""The Data screen."""

import json

from playwright.sync_api import expect

from alignment.browsing.row_actions import open_held_out
from alignment.domain.scale import Scale
from alignment.judging.judges import create_judge, draft_judge, find_judge
from alignment.store import index
from alignment.store.traces import has_traces
from tests.evaluation.test_forms import opened
from tests.support import scenario

WAIT = {"timeout": 60_000}
SHEET = """Review of May
Asked;Response;Rater 1;Rater 2;GPT verdict
![x](http://localhost/x.png) www.example.org;a1;Yes;y;yes
q2;a2;NO;meh;yes
"""


def pick(page, label, option):
    # A redraw, or scrolling, closes an open list.
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached(**WAIT)
    box = page.get_by_role("combobox", name=label)
    box.scroll_into_view_if_needed()
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def test_from_a_spreadsheet_to_the_next_step_and_back(app, page, store):
    create_judge(store, draft_judge("helpful", "Is it helpful?", scale=Scale.pass_fail()))
    page.goto(app.url(store, "data"))
    page.locator("input[type=file]").set_input_files(
        {"name": "may.csv", "mimeType": "text/csv", "buffer": SHEET.encode()}
    )
    expect(page.get_by_text("mark the column that holds the Request")).to_be_visible(**WAIT)
    pick(page, "What Asked is", "Request")
    expect(page.get_by_text("Row 4: 'meh' for 'helpful' is not on its scale")).to_be_visible(**WAIT)
    pick(page, "meh", "no")
    expect(page.get_by_text("This file will add 2 traces, 4 labels and 2 verdicts")).to_be_visible(**WAIT)
    page.get_by_role("link", name="Traces").click()
    expect(page.get_by_text("This experiment has no traces")).to_be_visible()
    page.get_by_role("link", name="Data", exact=True).click()
    expect(page.get_by_role("button", name="Discard may.csv")).to_be_visible()
    expect(page.get_by_text("This file will add 2 traces, 4 labels and 2 verdicts")).to_be_visible()
    assert not has_traces(store)
    assert page.locator("[data-testid=stMain] img, [data-testid=stMarkdown] a").count() == 0

    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("Added 2 traces, 4 labels and 2 verdicts.")).to_be_visible(**WAIT)
    expect(page.get_by_role("button", name="See how well the judge agrees")).to_be_visible(**WAIT)
    said = sorted(
        (assessment.source_id, assessment.value)
        for trace in index.trace_infos(store)
        for assessment in trace.assessments
    )
    assert said[2:] == [("rater_1", "no"), ("rater_1", "yes"), ("rater_2", "no"), ("rater_2", "yes")]

    page.get_by_role("tab", name="Export").click()
    page.wait_for_url("**data_tab=Export*")
    with page.expect_download() as download:
        page.get_by_role("button", name="JSON Lines").click()
    lines = download.value.path().read_text("utf-8").splitlines()
    assert [json.loads(line)["consensus"] for line in lines] == [{"helpful": "yes"}, {"helpful": "no"}]

    page.get_by_role("tab", name="Import").click()
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Undo this import").click()
    expect(page.get_by_text("Removed the 2 traces, 4 labels and 2 verdicts")).to_be_visible(**WAIT)
    assert not has_traces(store)


def test_people_are_one_judges_raters_and_a_second_template_asks_whose_it_is(app, page, store):
    def upload(text):
        page.locator("input[type=file]").set_input_files(
            {"name": "review.csv", "mimeType": "text/csv", "buffer": text.encode()}
        )

    def bring(added):
        expect(page.get_by_text(f"This file will add {added}")).to_be_visible(**WAIT)
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_text(f"Added {added}")).to_be_visible(**WAIT)

    page.goto(app.url(store, "data"))
    upload("question,answer,Ana,Ben,old_judge\nq1,a1,yes,yes,yes\nq2,a2,no,no,yes\nq3,a3,no,no,error\n")
    expect(page.get_by_text("Row 4: 'error' for 'quality' is neither yes nor no")).to_be_visible(**WAIT)
    page.get_by_text("Different questions").click()
    expect(page.get_by_text("The answers found for ben")).to_be_visible(**WAIT)
    page.get_by_text("People who answered the same question").click()
    expect(page.get_by_text("The answers found for ben")).to_be_hidden(**WAIT)
    pick(page, "error", "Leave out")
    bring("3 traces, 6 labels and 2 verdicts")
    assert {assessment.name for trace in index.trace_infos(store) for assessment in trace.assessments} == {
        "quality"
    }

    upload("question,answer,label\nq1,a1,yes\n")
    bring("1 label")
    upload("question,answer,label\nq1,a1,no\n")
    expect(page.get_by_text("would change 1 label of an earlier one")).to_be_visible(**WAIT)
    expect(page.get_by_role("button", name="Import", exact=True)).to_be_hidden()
    page.get_by_label("Who gave these labels?").fill("rater_2")
    page.keyboard.press("Enter")
    expect(page.get_by_text("This file will add")).to_be_visible(**WAIT)
    bring("1 label")
    said = {
        (n.source_id, n.value) for trace in index.trace_infos(store) for n in trace.assessments if n.valid
    }
    assert {("label", "yes"), ("rater_2", "no")} <= said


def test_export_says_first_that_a_spreadsheet_opens_the_held_out_verdicts(store, model):
    def is_warned():
        screen = opened(store.fresh(), "data", data_tab="Export")
        return any("held-out verdicts" in each.value for each in screen.markdown)

    scenario.set_up(store, model, count=10)
    assert is_warned()
    open_held_out(store, find_judge(store, scenario.JUDGE))
    assert not is_warned()

"""Settling in a browser: the owner presses one button, and an expert's usual link does the rest."""

import re

from playwright.sync_api import expect

import alignment
from alignment.labeling.lists import open_lists
from tests.support import scenario
from tests.support.labeling import LabelScreen
from tests.support.settling import JUDGE, open_finding


def test_one_button_leads_to_a_settled_finding(page, browser, app, store, model):
    traffic, found = open_finding(store, model, 401)
    app.model.answer = scenario.scripted_judge
    page.goto(app.url(store, "agreement", judge=JUDGE))
    expect(page.get_by_text("It is not yet clear whether the aligned judge is better")).to_be_visible()
    expect(page.get_by_text(re.compile(r"Forecast: about \d+ calls"))).to_be_visible()
    page.get_by_role("button", name="Settle it").click()
    expect(page.get_by_text(re.compile(r"Settling: (\d+) of \1 traces left"))).to_be_visible(timeout=60_000)

    [sent] = open_lists(store, JUDGE)
    with browser.new_context() as context:
        expert = LabelScreen(context.new_page(), app.url(store, "label", rater="rater_2"))
        for place, trace_id in enumerate(sent.trace_ids):
            expect(expert.view).to_have_attribute("data-trace", trace_id)
            expert.press("1") if traffic.truth[trace_id] == "yes" else expert.press("2", "Enter")
            if place == 4:
                page.reload()
                expect(page.get_by_text(f"Settling: {len(sent.trace_ids) - 5} of")).to_be_visible()
        expert.wait_until_saved()
    expect(page.get_by_text("agrees with the experts better than the original")).to_be_visible(timeout=60_000)
    expect(page.get_by_role("button", name="Settle it")).to_have_count(0)
    assert not open_lists(store, JUDGE)
    assert len(alignment.load_alignment(store, found.run_id).rows) == len(found.rows) + len(sent.trace_ids)

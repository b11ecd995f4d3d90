"""The Agreement and Meeting screens in a browser."""

import re
from functools import partial

from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from alignment.access import Person
from alignment.aligning.retired_labels import groups_at_stake, seen_trace_ids
from alignment.aligning.rows import is_fixed
from alignment.judging.judges import find_judge
from alignment.review import meetings
from alignment.review.minutes import Act, minutes_of
from alignment.review.sharing import share_meeting
from alignment.store import registry
from alignment.store.traces import load_cases
from alignment.ui import sign_in
from tests.support import scenario
from tests.support.browsers import wait_until_drawn
from tests.support.labeling import typed_name
from tests.support.reviews import aligned, record_verdicts
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces


def choose(page, label, option):
    page.get_by_role("combobox", name=re.compile(label)).click()
    page.get_by_role("option", name=option).click()


def test_a_cell_opens_its_traces_and_every_tab_draws(page, app, store, model):
    found = aligned(store, model)
    passed = {row.trace_id for row in found.rows if is_fixed(row)}
    page.goto(app.url(store, "agreement", judge=JUDGE, run=found.run_id))
    expect(page.get_by_text(f"fixed {len(passed)} traces and broke 0")).to_be_visible()
    assert not seen_trace_ids(store, JUDGE)

    expect(page.get_by_role("tab")).to_have_count(4)
    page.get_by_text("By tag, app version").click()
    for tab, *texts in (
        ("Mistakes", "No slice is clearly worse"),
        ("What it learned", RULE),
        ("Good enough?", "Failures that the judge passes"),
        ("Details", "No trace has two raters", "Recall of “No”", "What these figures rest on"),
    ):
        page.get_by_role("tab", name=tab).click()
        for text in texts:
            expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()
    expect(page.locator("button[kind^=primary]:visible")).to_have_text(["Adopt"])

    page.get_by_role("tab", name="Mistakes").click()
    cell = page.locator(".st-key-mistakes_0 .barlayer .point").nth(2)
    cell.scroll_into_view_if_needed()
    cell.hover(force=True)
    expect(page.get_by_text("Labelled No, judged Yes")).to_be_visible()
    cell.click(force=True)
    judge = find_judge(store, JUDGE)
    expect(page.get_by_text("Nothing on the teach side matches")).to_be_visible()
    page.get_by_role("button", name=re.compile(r"Held out\b")).click()
    expect(page.get_by_text("needs fresh held-out labels")).to_be_visible()
    assert not seen_trace_ids(store, JUDGE) and groups_at_stake(store, judge)
    page.get_by_role("button", name="Open held-out traces").click()
    expect(page.get_by_role("group", name="Reply")).to_contain_text("We promise a refund.")
    expect(page.locator("tr[data-trace]")).to_have_count(len(passed))
    expect(page.get_by_text("The judge (Original): Yes.")).to_be_visible()
    assert seen_trace_ids(store, JUDGE) >= passed and not groups_at_stake(store, judge)
    page.goto(app.url(store, "agreement", judge=JUDGE, run=found.run_id))
    page.get_by_role("button", name=re.compile(r"Read the \d+ teach-side mistakes")).click()
    expect(page.get_by_text("Teach side", exact=True)).to_be_visible()


def test_recorded_verdicts_need_no_judge_and_can_be_compared(page, app, store):
    rows = list(scenario.rows(20))
    ids = add_traces(store, rows)
    record_verdicts(store, dict.fromkeys(ids, "yes"), "lenient")
    record_verdicts(store, {t: row["labels"][0][2] for t, row in zip(ids, rows, strict=True)}, "strict")
    page.goto(app.url(store, "agreement", judge=JUDGE))
    expect(page.get_by_text("lenient agrees with the experts on 40%")).to_be_visible()

    page.get_by_role("button", name="Compare").click()
    choose(page, "Against", "strict")
    expect(page.get_by_text("lenient agrees with the experts worse than strict")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Report").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Figures only").click()
    assert "worse than strict" in download.value.path().read_text()


def test_the_screen_calls_a_model_only_on_a_click_and_fits_a_phone(page, app, store):
    page.set_viewport_size({"width": 390, "height": 844})
    scenario.set_up(store, app.model, 10)
    app.model.requests.clear()
    page.goto(app.url(store, "agreement", judge=JUDGE))
    run = page.get_by_role("button", name="Run version 1 on 10 labelled traces")
    expect(run).to_be_visible()
    bar, title = page.get_by_test_id("stHeader").bounding_box(), page.locator("h1").bounding_box()
    assert title["y"] >= bar["y"] + bar["height"]  # On a phone the bar once covered it.
    assert not app.model.requests
    run.click()
    expect(page.get_by_text("Version 1 agrees with the experts on 60%")).to_be_visible()


def lose_a_click_on_next(page, first, second):
    """The next trace shows before the server answers, and a click that never reaches it is undone."""
    request = page.get_by_role("group", name="Request")
    expect(request).to_contain_text(first)
    wait_until_drawn(page)
    page.evaluate("() => { window.send = WebSocket.prototype.send }")
    page.evaluate("() => { WebSocket.prototype.send = () => { window.isLost = true } }")
    page.keyboard.press("n")
    expect(request).to_contain_text(second)
    expect(page.get_by_text(re.compile(r"^1 of \d+$"))).to_be_visible()
    page.wait_for_function("window.isLost")  # Streamlit sends a click a moment after it.
    page.evaluate("() => { WebSocket.prototype.send = window.send }")
    page.get_by_role("button", name="The judge is wrong").click()
    expect(page.get_by_role("textbox", name="Why")).to_be_visible()
    expect(request).to_contain_text(first)  # The form is about the trace on the screen.
    page.keyboard.press("Escape")
    expect(page.get_by_role("textbox", name="Why")).to_have_count(0)
    wait_until_drawn(page)


def test_a_meeting_goes_by_keyboard_from_the_finding_to_a_decision(page, app, store, model):
    found = aligned(store, model)
    page.goto(app.url(store, "meeting", judge=JUDGE, me=typed_name(page, app, "owner")))
    page.get_by_role("button", name="Start the meeting").click()
    expect(page).to_have_url(re.compile("step=1"))
    page.keyboard.press("n")  # The agenda is hidden, so this opens no trace.
    page.keyboard.press("ArrowRight")
    expect(page.locator("ins", has_text=RULE)).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text(re.compile(r"^1 of \d+$"))).to_be_visible()
    (record,) = meetings.meeting_records(store, JUDGE)
    mistakes = meetings.load_meeting(store, JUDGE, record.run_id).briefing.agenda.teach_mistakes
    ids = [row.trace_id for row in mistakes[:2]]
    first, asked = (load_cases(store, ids)[each].inputs["question"] for each in ids)
    lose_a_click_on_next(page, first, asked)
    assert seen_trace_ids(store, JUDGE) == {ids[0]}  # What is only sent ahead has not been seen.

    page.keyboard.press("n")
    expect(page.get_by_text(re.compile(r"^2 of \d+$"))).to_be_visible()
    expect(page).to_have_url(re.compile("step=3"))
    page.reload()
    expect(page.get_by_text(re.compile(r"^2 of \d+$"))).to_be_visible()
    page.get_by_role("button", name="The judge is wrong").click()
    page.get_by_role("textbox", name="Why").fill("Refunds need a manager.")
    page.get_by_role("button", name="Record").click()
    expect(page.get_by_text(re.compile(r"The judge is wrong \(owner.*Refunds need")).first).to_be_visible()
    assert seen_trace_ids(store, JUDGE) == set(ids)
    page.keyboard.press("2")
    expect(page.locator(".st-key-matrix_0")).to_be_visible()
    page.reload()
    expect(page.locator(".st-key-matrix_0")).to_be_visible()

    page.get_by_role("tab", name="Decision").click()
    expect(page.get_by_text(f"Refunds need a manager. On “{asked}")).to_be_visible()
    page.get_by_role("button", name="Adopt").click()
    page.get_by_role("button", name="Undo the adoption").click()
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_text("Rolled back as version 3")).to_be_visible()
    assert registry.live_versions(store)[JUDGE].definition.digest == found.original.digest
    (record,) = meetings.meeting_records(store, JUDGE)
    assert [minute.act for minute in minutes_of(record)] == [Act.JUDGE_WRONG]
    page.reload()
    expect(page.get_by_text("Rolled back as version 3")).to_be_visible()


def test_a_read_only_meeting_offers_no_action_and_is_in_an_experts_words(store, model, monkeypatch):
    def script(store, name, meeting_id, can_act):
        import streamlit as st

        from alignment.judging.judges import find_judge
        from alignment.review.meetings import load_meeting
        from alignment.ui.review.meeting_steps import show_meeting

        st.session_state["store"] = store
        show_meeting(store, find_judge(store, name), load_meeting(store, name, meeting_id), can_act=can_act)

    aligned(store, model, 40)
    meeting = meetings.start_meeting(store, JUDGE)
    meetings.add_action(store, meeting, "Label more", "owner")
    share_meeting(store, JUDGE, meeting.id)
    for can_act in (True, False):
        monkeypatch.setattr(sign_in, "current_person", partial(Person, "ann", is_owner=can_act))
        screen = AppTest.from_function(
            script, args=(store, JUDGE, meeting.id, can_act), default_timeout=60
        ).run()
        assert not screen.exception
        offered = {button.label for button in screen.button} - {"Previous trace", "Next trace"}
        offered |= {fold.proto.popover.label for fold in screen.get("popover")}
        assert offered >= {"Done", "The label is wrong", "Adopt", "Add"} if can_act else not offered
        shown = [each.value for each in (*screen.markdown, *screen.subheader, *screen.caption)]
        shown += [each.proto.body for each in screen.get("html")]
        shown += [each.proto.spec for each in screen.get("plotly_chart")]
        assert any("kappa" in text.lower() for text in shown) is can_act

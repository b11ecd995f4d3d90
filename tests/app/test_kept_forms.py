"""In a browser: the forms of Team, a meeting and a decision outlast a reload, and are empty once saved."""

from playwright.sync_api import expect

from alignment.aligning.alignments import finished_record
from alignment.labeling.sessions import list_sessions
from alignment.review import meetings
from alignment.review.minutes import minutes_of
from tests.support.browsers import wait_until_drawn
from tests.support.labeling import add_judge, add_numbered, stored_labels
from tests.support.reviews import aligned
from tests.support.scenario import JUDGE


def type_in(page, label, text):
    field = page.get_by_role("textbox", name=label)
    field.fill(text)
    field.blur()
    return field


def test_teams_forms(page, app, store):
    judge = add_judge(store)
    add_numbered(store, 1, labels=[(judge.name, "rater_1", "yes", ""), (judge.name, "rater_2", "no", "")])
    page.goto(app.url(store, "team", tab="Disagreements"))
    page.get_by_role("radiogroup").get_by_text("No").click()
    why, _ = type_in(page, "Why", "Too short"), type_in(page, "Your name", "chair")
    page.get_by_role("tab", name="Sessions and links").click()
    raters = type_in(page, "Raters, one a line", "rater_3")
    page.get_by_text("Refill every week").click()
    page.get_by_text("Only some of the traces").click()
    mention = type_in(page, "That mention", "Reply")
    page.get_by_role("tab", name="Disagreements").click()
    expect(why).to_have_value("Too short")  # By now the server has all that was typed.
    page.reload()
    page.get_by_role("tab", name="Sessions and links").click()
    expect(mention).to_have_value("Reply")
    page.get_by_role("button", name="Start the session").click()
    expect(page.get_by_role("button", name="Close the session")).to_be_visible()
    [plan] = (session.plan for session in list_sessions(store.fresh()))
    assert (plan.raters, plan.weekly, plan.traces.text) == (("rater_3",), True, "Reply")
    page.get_by_text("Start a labeling session").click()
    expect(raters).to_have_value("")

    page.get_by_role("tab", name="Disagreements").click()
    expect(why).to_have_value("Too short")
    page.get_by_role("button", name="Settle", exact=True).click()
    expect(page.get_by_text("Every disagreement is settled.")).to_be_visible()
    assert ("chair", "no", "Too short") in [
        (e.rater, e.value, e.rationale) for e in stored_labels(store, judge)
    ]


def test_a_meetings_forms_and_the_decision(page, app, store, model):
    run_id = aligned(store, model, 50).run_id
    meeting = meetings.start_meeting(store, JUDGE)
    page.goto(app.url(store, "meeting", meeting=meeting.id, step="4"))
    action, reason = type_in(page, "New action", "Ask legal"), type_in(page, "Your reason", "Clearly better")
    page.get_by_role("tab", name="Agenda").click()
    ruling = page.get_by_role("button", name="The label is wrong")
    ruling.click()
    page.get_by_role("radiogroup", name="The right answer").get_by_text("Yes").click()
    why = type_in(page, "Why", "Refunds are fine")
    page.get_by_role("button", name="The guidance is unclear").click()
    expect(page.get_by_label("Guidance for raters")).to_be_visible()  # The server has all that was typed.
    page.reload()
    ruling.click()
    expect(why).to_have_value("Refunds are fine")
    expect(page.get_by_role("radio", name="Yes")).to_be_checked()
    page.get_by_role("button", name="Record").click()
    expect(page.get_by_role("status").filter(has_text="Refunds are fine")).to_be_visible()

    page.get_by_role("tab", name="Decision").click()
    expect(action).to_have_value("Ask legal")
    action.press_sequentially("Do: ")
    typed = action.input_value()
    action.press("Enter")
    expect(page.get_by_role("button", name="Done")).to_be_visible()
    expect(action).to_have_value("")
    assert [each.text for each in meetings.open_actions(store.fresh(), JUDGE)] == [typed.strip()]

    page.get_by_role("link", name="Agreement").click()
    expect(page.get_by_role("heading", name="Agreement", level=1)).to_be_visible()
    wait_until_drawn(page)
    expect(reason).to_have_value("Clearly better")
    page.get_by_role("button", name="Reject").click()
    expect(reason).to_have_value("")
    assert minutes_of(finished_record(store.fresh(), run_id))[-1].text == "Clearly better"

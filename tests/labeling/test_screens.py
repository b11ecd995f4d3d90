"""Labeling across reloads, other people's work and small screens, in a real browser."""

from playwright.sync_api import expect

from alignment.domain.scale import Scale
from alignment.labeling.saving import adjudicate, save_label
from alignment.labeling.session_plan import SessionPlan
from alignment.labeling.sessions import session_counts, start_session
from tests.support.labeling import LabelScreen, add_judge, add_numbered, stored_labels
from tests.support.traces import add_traces

# Mounts the card anew, as Streamlit may at any time, on the newest reply that the old one had.
_REBUILD = """(root) => {
  const old = root.card, receive = old.receive.bind(old);
  old.receive = (data) => {
    if (data.to === undefined) return receive(data);
    old.stop();
    root.card = new old.constructor(root, data, (message) => root.post(message));
    root.card.receive(data);
    window.isRebuilt = true;
  };
}"""


def test_a_card_that_is_rebuilt_mid_conversation_goes_on_and_a_changed_answer_drops_its_reason(
    app, store, page
):
    judge = add_judge(store)
    add_numbered(store, 6)
    card = LabelScreen(page, app.url(store, "label", rater="rater_1"))
    assert card.trace_id
    page.locator(".labeling").evaluate(_REBUILD)
    first = card.press("1")
    page.wait_for_function("window.isRebuilt")
    card.wait_until_saved()

    card.write("n", "Rude")
    changed = card.press("2", "u", "1")
    card.write("n", "Wrong fee")
    slipped = card.press("1", "u", "2", "k")
    card.write("n", "Vague")
    repeated = card.press("2", "u", "2")
    card.wait_until_saved()
    assert {label.trace_id: (label.value, label.rationale) for label in stored_labels(store, judge)} == {
        first: ("yes", ""),
        changed: ("yes", ""),
        slipped: ("no", "Wrong fee"),
        repeated: ("no", "Vague"),
    }


def test_a_reload_brings_a_new_session_whose_skipped_question_returns(app, store, page):
    add_judge(store, "clear")
    judges = add_judge(store), add_judge(store, "polite", "Is it polite?")
    add_numbered(store, 6)
    page.clock.install()
    card = LabelScreen(page, app.url(store, "label", rater='Zoë; "R" </script>'))
    assert card.trace_id
    plan = SessionPlan("Both", tuple(judge.name for judge in judges), ('Zoë; "R" </script>',), target=1)
    session = start_session(store, plan)
    while not page.get_by_text("Question 1 of 2").is_visible():  # The app's list of sessions may be 2 s old.
        page.reload()
        assert card.trace_id
    begun = card.press("1", "s")
    card.wait_until_saved()
    expect(page.locator("#count")).to_have_text("0 of 1")
    assert list(session_counts(store, session).values()) == [0]
    assert card.press("1", "1") != begun
    page.get_by_role("button", name="Show the 1 that you skipped").click()
    expect(page.get_by_role("heading", name="Is it polite?")).to_be_visible()
    assert card.press("2") == begun
    card.wait_until_saved()
    assert list(session_counts(store, session).values()) == [2]

    start_session(store, SessionPlan("Next", ("clear",), plan.raters, target=3))
    for _ in range(60):  # An empty card asks again every few seconds.
        if page.get_by_text("0 of 3").is_visible():
            break
        page.clock.fast_forward(8000)
        page.wait_for_timeout(1000)
    expect(page.locator("#count")).to_have_text("0 of 3")


def test_settling_outlasts_a_shifted_list_and_the_pages_link_lends_no_name(app, store, page, browser):
    judge = add_judge(store)
    traces = add_numbered(
        store, 3, labels=[(judge.name, "rater_1", "yes", ""), (judge.name, "rater_2", "no", "")]
    )
    page.goto(app.url(store, "team", rater="sender", tab="Disagreements"))
    page.get_by_role("textbox", name="Your name").fill("chair")

    def settle(reason, meanwhile):
        shown = traces[int(page.locator(".t-reply .t-text").inner_text().split()[-1])]
        page.get_by_role("radiogroup").get_by_text("No").click()
        page.get_by_role("textbox", name="Why").fill(reason)
        meanwhile(shown)
        page.wait_for_timeout(2500)  # So that the app reads the labels again.
        page.get_by_role("button", name="Settle", exact=True).click()
        expect(page.locator(".t-reply .t-text")).not_to_have_text(f"Reply {traces.index(shown)}")
        expect(page.get_by_text("Your answer, No, is saved.")).to_be_visible()
        return shown

    first = settle("Too short", lambda shown: save_label(store, judge, shown, "rater_2", "yes"))
    page.reload()
    second = settle("Rude", lambda shown: adjudicate(store, judge, shown, "other", "yes"))
    own = {e.trace_id: (e.value, e.rationale) for e in stored_labels(store, judge) if e.rater == "chair"}
    assert own == {first: ("no", "Too short"), second: ("no", "Rude")}

    assert "chair" not in page.url
    with browser.new_context() as context:
        colleague = context.new_page()
        colleague.goto(page.url)
        expect(colleague.get_by_role("textbox", name="Your name")).to_be_visible()


def test_a_phone_gives_the_trace_most_of_the_screen_with_every_answer_in_view(app, store, browser, page):
    answers = ["Comprehensive", "Partially helpful", "Misunderstanding", "Inappropriate"]
    add_judge(
        store,
        question="How well does the reply deal with what the customer asked?",
        scale=Scale.categories(answers),
        guidance="Be fair.",
    )
    add_traces(store, [{"inputs": f"Question {n}", "outputs": "A long reply. " * 300} for n in range(3)])
    url = app.url(store, "label", rater="rater_1")
    size = {"width": 390, "height": 720}
    with browser.new_context(viewport=size, is_mobile=True, has_touch=True) as context:
        phone = context.new_page()
        card = LabelScreen(phone, url)
        assert card.trace_id
        options = phone.locator(".option").all()
        expect(phone.get_by_text("Be fair.")).to_be_visible()  # Until the first answer.
        options[3].tap()
        card.wait_until_saved()
        expect(phone.get_by_text("Be fair.")).to_be_hidden()
        expect(phone.locator("#more")).to_be_in_viewport()
        phone.locator("#reading").evaluate("(text) => (text.scrollTop = text.scrollHeight)")
        expect(phone.locator("#more")).to_be_hidden()
        assert phone.locator("#reading").bounding_box()["height"] > size["height"] / 2
        for control in (
            *options,
            *(phone.locator(f"#{name}") for name in ("note", "skip", "expect", "undo")),
        ):
            expect(control).to_be_in_viewport(ratio=1)
        assert all(each.locator("span").bounding_box()["height"] < 25 for each in options)  # On one line.
        look = "(option) => getComputedStyle(option).background + getComputedStyle(option).borderColor"
        assert len({each.evaluate(look) for each in options}) == 1

    assert LabelScreen(page, url).trace_id
    is_uncovered = """(title) => {
      const { left, top } = title.getBoundingClientRect();
      const header = document.querySelector("header.stAppHeader");
      return top >= 0 && title.contains(document.elementFromPoint(left + 5, top + 2))
        && getComputedStyle(header).backgroundColor === "rgba(0, 0, 0, 0)";
    }"""
    assert page.get_by_role("heading", name="Label", exact=True).evaluate(is_uncovered)

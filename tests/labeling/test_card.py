"""The Label screen in a real browser."""

import re
from dataclasses import replace

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from alignment.domain.flags import FlagKind, answers_by, current_flags
from alignment.domain.provenance import GUIDANCE_VERSION, ORIGIN, SESSION, seconds_taken
from alignment.domain.records import LLM_JUDGE, Assessment
from alignment.domain.scale import Scale
from alignment.judging.judges import edit_question
from alignment.labeling.saving import save_label
from alignment.labeling.session_plan import SessionPlan
from alignment.labeling.sessions import start_session
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.traces import load_trace_info
from alignment.ui import screens
from tests.support.labeling import LabelScreen, add_judge, add_numbered, stored_labels
from tests.support.traces import add_traces


@pytest.fixture
def open_card(app, store, page):
    return lambda **query: LabelScreen(page, app.url(store, "label", rater="rater_1", **query))


def answers(store, judge):
    return {label.trace_id: (label.value, label.rationale) for label in stored_labels(store, judge)}


def test_a_newcomer_types_a_name_then_labels_undoes_and_skips_by_keyboard(app, store, page):
    judge = add_judge(store)
    edit_question(store, judge, replace(judge.question, guidance="Say No to <b>half</b> answers."))
    add_numbered(store, 5)
    page.goto(app.url(store, "label"))
    page.get_by_role("textbox", name="Your name").fill("Rater_1")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Say No to <b>half</b> answers.")).to_be_visible()
    card = LabelScreen(page)

    first = card.trace_id
    card.write("n", "Correct, 1 of 2 cases")  # Its R, C and digits are nobody's shortcuts here.
    card.press("1")
    second = card.press("2")
    expect(page.get_by_role("button", name="Say what was wrong")).to_be_visible()
    card.write("w", "Rude")
    third = card.press("1", "u")
    assert card.press("s") == third
    unsure = card.press("d", "t")
    undone = card.press("2")
    page.keyboard.press("u")
    card.wait_until_saved()
    assert card.trace_id == undone
    expect(page.locator("#count")).to_have_text("3 of 50")

    assert answers(store, judge) == {first: ("yes", "Correct, 1 of 2 cases"), second: ("no", "Rude")}
    flags = current_flags(load_trace_info(store, unsure), judge.name)
    assert {flag.kind for flag in flags} == {FlagKind.DISCUSS, FlagKind.CANT_TELL}
    for label in stored_labels(store, judge):
        assert (label.rater, label.metadata[GUIDANCE_VERSION]) == ("Rater_1", "2")
        assert label.metadata[ORIGIN] in ("random", "teach_order")
        assert seconds_taken(label.metadata) is not None

    card.press("1")
    page.get_by_role("button", name="Show the 1 that you skipped").click()
    assert card.trace_id == third


def test_fast_presses_land_once_each_on_the_trace_on_screen_and_a_held_key_labels_one(store, page, open_card):
    judge = add_judge(store)
    add_numbered(store, 30)
    card = open_card()
    for _ in range(6):
        assert card.trace_id
        page.keyboard.down("1")
    page.keyboard.up("1")
    page.get_by_role("button", name="No", exact=True).dblclick(delay=40)
    card.wait_until_saved()
    before = answers(store, judge)
    assert sorted(value for value, _ in before.values()) == ["no", "yes"]

    card.watch_presses()
    for key in "12" * 13:
        card.press(key)
    card.wait_until_saved()
    pressed = {press["trace"]: ("yes" if press["key"] == "1" else "no", "") for press in card.presses()}
    assert len(pressed) == 26
    assert answers(store, judge) == before | pressed
    assert all(len(load_trace_info(store, trace_id).assessments) == 1 for trace_id in pressed)


def test_a_quote_and_a_draft_survive_a_reload_and_my_labels_edits_with_history(store, page, open_card):
    judge = add_judge(store)
    add_numbered(store, 4)
    card = open_card()
    first = card.trace_id
    card.view.locator(".t-reply .t-text").dblclick(position={"x": 10, "y": 10})
    expect(page.locator("#note")).to_have_value("“Reply” ")
    card.write("n", "is vague")
    page.reload()
    expect(page.locator("#note")).to_have_value("“Reply” is vague")
    card.press("e")
    page.keyboard.type("Costs £5\nTakes a week")
    page.keyboard.press("Control+Enter")
    assert card.press("2") == first
    second = card.press("1", "m")

    rows = page.locator("#mine-rows > li")
    rows.filter(has_text="Yes").get_by_role("button", name="Withdraw").click()
    expect(rows.filter(has_text="Withdrawn")).to_contain_text("Earlier: Yes")
    rows.filter(has_text="is vague").get_by_role("button", name="Change").click()
    expect(page.get_by_role("button", name="No", exact=True)).to_have_attribute("aria-pressed", "true")
    assert card.press("1") == first
    card.wait_until_saved()

    assert answers(store, judge) == {first: ("yes", "")}
    trace = load_trace_info(store, first)
    history = answers_by(trace, judge.name, "rater_1")
    assert [(n.value, n.rationale, n.valid) for n in history] == [
        ("no", "“Reply” is vague", False),
        ("yes", "", True),
    ]
    assert history[0].metadata[ORIGIN] == history[1].metadata[ORIGIN]
    assert trace.expectations == {"expected_facts": ["Costs £5", "Takes a week"]}
    assert [
        assessment.valid for assessment in answers_by(load_trace_info(store, second), judge.name, "rater_1")
    ] == [False]


def test_a_session_asks_every_kind_of_scale_on_one_trace_until_the_goal(store, page, open_card):
    judges = [
        add_judge(store, "grade", "How clear?", scale=Scale.grades([1, 2, 3, 4, 5])),
        add_judge(store, "topic", "Which topic?", scale=Scale.categories(list("abcdefghijkl"))),
        add_judge(store, "score", "What score?", scale=Scale.number(0, 10)),
        add_judge(store, "harm", "How harmful?", scale=Scale.grades([0, 1, 2])),
        add_judge(store, "mark", "What mark?", scale=Scale.grades(range(1, 11))),
    ]
    add_numbered(store, 5)
    session = start_session(store, SessionPlan("Week", tuple(j.name for j in judges), ("rater_1",), target=1))
    card = open_card()
    trace_id = card.press("4", "a", *["ArrowDown"] * 10, "Enter")
    expect(page.get_by_role("heading", name="What score?")).to_be_visible()
    card.press("1", "1", "Enter")  # Off the scale, so it stays.
    card.press("Escape", "7", ".", "5", "Enter")
    card.press("3", "0")  # A digit is its own grade, whatever its place.
    card.press("1", "2", "Enter")
    expect(page.get_by_role("heading", name="What mark?")).to_be_visible()
    card.press("Backspace", "0", "Enter")
    expect(page.get_by_role("heading", name="You have reached your goal")).to_be_visible()
    card.wait_until_saved()
    assert [answers(store, judge) for judge in judges] == [
        {trace_id: (value, "")} for value in (4, "k", 7.5, 0, 10)
    ]
    assert stored_labels(store, judges[0])[0].metadata[SESSION] == session.id


def test_no_verdict_or_other_raters_label_reaches_the_browser(store, page, open_card):
    judge = add_judge(store, scale=Scale.number(0, 100))
    for trace_id in add_numbered(store, 3):
        save_label(store, judge, trace_id, "hidden_rater", 41.287, "hidden reason")
        verdict = Assessment(
            assessment_id_for(), judge.name, 73.519, LLM_JUDGE, "hidden_model", "hidden verdict"
        )
        write_assessment(store, load_trace_info(store, trace_id), verdict)
    frames, responses = [], []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))
    page.on("response", lambda response: "/static/" in response.url or responses.append(response))
    card = open_card()
    card.press("5", "Enter")
    card.press("m")
    page.get_by_role("button", name="Change").click()
    expect(page.locator("#number")).to_have_value("5")

    sent = b"".join([*frames, *(response.body() for response in responses if response.ok)])
    assert all(f"Reply {n}".encode() in sent for n in range(3))
    for secret in ("hidden_", "hidden reason", "hidden verdict", "41.287", "73.519", "second_opinion"):
        assert secret.encode() not in sent
    sent = sent.replace(screens.TEACH.encode(), b"")  # The navigation's heading tells no trace's side.
    assert not re.search(rb"held.out|teach", sent, re.IGNORECASE)
    assert not re.search(
        r"\b(span|assessment|kappa)", page.locator(".labeling").text_content(), re.IGNORECASE
    )


@pytest.mark.parametrize(
    ("scheme", "size", "dialogs"),
    [
        ("light", (1400, 800), [("?", "How to label"), ("e", "Facts that it must state")]),
        ("dark", (768, 1024), [("m", "the newest first")]),
    ],
)
def test_the_question_stays_in_view_and_axe_finds_nothing(store, page, open_card, scheme, size, dialogs):
    add_judge(store, scale=Scale.grades([1, 2, 3, 4, 5]), guidance="Be fair.\n" * 60)
    add_traces(store, [{"inputs": f"Q{n}", "outputs": "A long reply. " * 900} for n in range(3)])
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": size[0], "height": size[1]})
    card = open_card()
    card.press("1", "End")
    for control in (
        page.locator("#question"),
        *page.locator(".option").all(),
        card.status,
        page.locator("#undo"),
    ):
        expect(control).to_be_in_viewport(ratio=1)
    assert page.locator(".labeling").evaluate("(root) => root.scrollWidth <= root.clientWidth")

    def violations():
        results = Axe().run(page, context=".stBidiComponent")
        assert results.response["passes"]
        return results.generate_report() if results.violations_count else None

    assert violations() is None
    for key, words in dialogs:
        page.keyboard.press(key)
        expect(page.get_by_text(words)).to_be_visible()
        assert violations() is None
        page.keyboard.press("Escape")


def test_an_answer_that_can_never_be_saved_is_shown_with_its_reason(store, page, open_card):
    add_judge(store)
    add_numbered(store, 2)
    card = open_card()
    store.client.delete_traces(store.experiment_id, trace_ids=[card.trace_id])
    card.write("n", "My reason")
    card.press("2")
    expect(card.status).to_have_text("1 not saved")
    expect(page.locator("#alarm")).to_contain_text(re.compile("My reason.*deleted"))
    page.get_by_role("button", name="Discard").click()
    card.wait_until_saved()

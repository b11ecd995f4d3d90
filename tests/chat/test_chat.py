import re
from pathlib import Path

import mlflow
import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from alignment import SamepageError, find_judge, load_dataset, sync_dataset
from alignment.domain.case import Part
from alignment.domain.provenance import ORIGIN
from alignment.judging.judges import evidence_for
from alignment.store.traces import load_conversation
from alignment.user_app.apps import open_app
from alignment.user_app.chat import Chat, Rating
from tests.support.app_server import AppServer
from tests.support.labeling import add_judge, typed_name
from tests.support.model_server import refusal

HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
MESSAGES = [*HISTORY, {"role": "user", "content": "Bye"}]


@pytest.mark.parametrize(
    ("app", "inputs"),
    [
        (lambda question, tone="warm": "Hello", {"question": "Bye"}),
        (lambda message, history: "Hello", {"message": "Bye", "history": HISTORY}),
        (lambda messages: "Hello", {"messages": MESSAGES}),
    ],
)
def test_each_turn_is_a_trace_of_one_conversation(store, app, inputs):
    chat = Chat(store, open_app(app), "rater_1")
    turns = [chat.say(text).trace_id for text in ("Hi", "Bye")]
    traces = load_conversation(store, chat.conversation)
    assert [trace.info.trace_id for trace in traces] == turns
    assert traces[1].data.spans[0].inputs == inputs


def test_an_app_that_names_its_own_conversation_cannot_move_a_chat_to_the_held_out_side(store):
    chat = Chat(
        store, open_app(lambda text: mlflow.update_current_trace(session_id="own") or "Hi"), "rater_1"
    )
    turn = chat.say("Hi")
    assert [trace.info.trace_id for trace in load_conversation(store, chat.conversation)] == [turn.trace_id]


def test_a_failed_call_is_left_out_of_the_talk(store, model):
    chat = Chat(store, open_app(f"small@{model.address}"), "rater_1")
    model.answer = lambda request: refusal(500, "Down.") if "Oops" in request.user else "Hello"
    chat.say("Hi")
    with pytest.raises(SamepageError, match="HTTP 500"):
        chat.say("Oops")
    chat.say("Bye")
    assert model.requests[-1].body["messages"] == MESSAGES


def test_ratings_teach_and_are_never_held_out(store):
    add_judge(store)
    add_judge(store, "resolved", reads={"conversation"})
    for n in range(12):
        chat = Chat(store, open_app(lambda question: "Hello"), "rater_1")
        chat.rate(chat.say(f"Question {n}?"), Rating({"helpful": "no"}, {"helpful": "Too short."}))
    chat.rate(chat.say("And?"), Rating({"resolved": "yes"}))
    evidence = evidence_for(store, find_judge(store, "helpful"))
    assert (len(evidence.teach), evidence.held_out) == (12, [])
    assert {item.labels[0].metadata[ORIGIN] for item in evidence.teach} == {"chat"}
    [whole] = evidence_for(store, find_judge(store, "resolved")).teach
    assert (whole.trace_id, whole.value) == (chat.turns[0].trace_id, "yes")


def test_a_better_reply_fills_a_dataset_before_there_is_a_judge(store):
    chat = Chat(store, open_app(lambda question: "No idea."), "rater_1")
    chat.rate(chat.say("Can I return it?"), Rating(better="Yes, within 30 days."))
    sync_dataset(store, "cases")
    [record] = load_dataset(store, "cases").by_key.values()
    assert record.inputs == {"question": "Can I return it?"}
    assert record.expectations == {"expected_response": "Yes, within 30 days."}


def test_an_expert_talks_rates_and_keeps_a_message_that_failed(page, store, tmp_path):
    judge, go = add_judge(store), tmp_path / "go"
    add_judge(store, "grounded", "Is it in the passages?", reads=[Part.REPLY, Part.PASSAGES])
    app = f"{Path(__file__).with_name('apps.py')}:reply"
    kind = add_judge(store, "kind", "Is it kind?")
    apps = "--app", "json:dumps", "--app", app
    with AppServer(store.uri, tmp_path, *apps, env={"CHAT_GO": str(go)}) as server:
        page.goto(server.url(store, "chat", me=typed_name(page, server, "rater_1")))
        page.get_by_role("combobox").click()
        page.get_by_role("option").last.click()
        expect(page).to_have_url(re.compile("app=2"))
        box = page.get_by_placeholder("Your message")
        box.fill("Hello")
        box.press("Enter")
        expect(page.get_by_text("Well,", exact=True)).to_be_visible()
        go.touch()
        expect(page.get_by_text("that makes 1. <b>Raw</b> :red[text]")).to_be_visible()
        expect(box).to_be_focused()

        page.get_by_text("Rate this reply").click()
        page.get_by_text("No", exact=True).first.click()
        page.get_by_label("Why?").first.fill("Too short.")
        page.get_by_text("Yes", exact=True).last.click()
        expect(page.get_by_text("Is it in the passages?")).to_have_count(0)
        page.get_by_label("What should it have said?").fill("Good morning.")
        page.keyboard.press("Tab")
        page.get_by_role("link", name="Home").click()  # The rating is not saved yet.
        expect(box).to_have_count(0)
        page.get_by_role("link", name="Chat").click()
        expect(page.get_by_label("What should it have said?")).to_have_value("Good morning.")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Your rating is saved.")).to_be_in_viewport()
        expect(page.get_by_role("button", name="Save")).to_be_hidden()

        page.get_by_role("link", name="Home").click()
        expect(box).to_have_count(0)
        page.get_by_role("link", name="Chat").click()
        expect(page.get_by_text("that makes 1.")).to_be_visible()
        page.reload()
        page.get_by_text("Rate this reply").click()
        expect(page.get_by_label("What should it have said?")).to_have_value("Good morning.")
        expect(page.get_by_label("Why?").first).to_have_value("Too short.")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("button", name="Save")).to_be_hidden()

        box.fill("Now break")
        box.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("The index is away.")
        expect(box).to_have_value("Now break")
        box.fill("Again")
        box.press("Enter")
        expect(page.get_by_text("that makes 3.")).to_be_visible()
        expect(page.get_by_text("Rate this reply")).to_have_count(2)
        page.get_by_text("Rate this reply").last.click()
        expect(page.get_by_text("Returns take <b>30</b> days.")).to_be_visible()
        expect(page.get_by_text("Is it in the passages?")).to_be_visible()
    [item] = evidence_for(store, judge).teach
    assert (item.value, item.trace.expectations) == ("no", {"expected_response": "Good morning."})
    [passed] = evidence_for(store, kind).teach
    assert (item.labels[0].rationale, passed.value, passed.labels[0].rationale) == ("Too short.", "yes", "")


def test_a_browser_chooses_only_among_the_apps_named_at_launch(store, monkeypatch, tmp_path):
    for name in ("first", "second", "other"):
        (tmp_path / f"{name}.py").write_text("def answer(text): return text")
    first, second, other = (f"{tmp_path / name}.py:answer" for name in ("first", "second", "other"))
    monkeypatch.setenv("SAMEPAGE_APP", f"{first},{second}")
    monkeypatch.setenv("SAMEPAGE_RATER", "rater_1")
    screen = AppTest.from_file(str(Path(__file__).parents[2] / "pages" / "chat.py"), default_timeout=60)
    screen.session_state["store"] = store
    for sent, opened in ((screen.run().selectbox[0].options[1], second), (other, first)):
        box = screen.selectbox[0]
        states = screen._tree.get_widget_states()  # The test's own selectbox sends only real options.
        next(state for state in states.widgets if state.id == box.id).string_value = sent
        assert screen._run(states).session_state["chat"].app.name == opened

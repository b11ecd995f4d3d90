"""The owner's screens without a browser: whose unsaved text shows, and what a judge's units are called."""

from functools import partial

import pytest
from streamlit.testing.v1 import AppTest

import alignment
from alignment.access import Person
from alignment.domain.case import Part
from alignment.domain.unit_nouns import unit_noun
from alignment.ui import sign_in
from tests.support import scenario
from tests.support.steps import record_agent


def workbench(store, name):
    from alignment.judges.usage import NO_CAP
    from alignment.judging.judges import find_judge
    from alignment.ui.align.workbench import show_workbench

    show_workbench(store, find_judge(store, name), NO_CAP)


def test_unsaved_text_outlasts_a_reload_and_shows_for_its_author_alone(store, model, monkeypatch):
    scenario.set_up(store, model, 10)

    def opened(name, browser, link=()):
        monkeypatch.setattr(sign_in, "current_person", partial(Person, name, is_owner=True))
        screen = AppTest.from_function(workbench, args=(store, scenario.JUDGE), default_timeout=60)
        screen.session_state["store"], screen.session_state["samepage_browser"] = store, browser
        screen.query_params.update(link)
        return screen.run()

    for author in ("ann", None):  # With sign-in, and without.
        first = opened(author, "own")
        stored = first.text_area[0].value
        first.text_area[0].set_value(f"{stored} Mine.").run()
        assert opened(author, "other", first.query_params).text_area[0].value == stored
        assert opened("bob", "own", first.query_params).text_area[0].value == stored
        assert opened(author, "own").text_area[0].value == f"{stored} Mine."
        next(each for each in first.button if each.label == "Undo my changes").click().run()
        assert first.text_area[0].value == opened(author, "own").text_area[0].value == stored


@pytest.mark.parametrize(
    ("part", "noun"),
    [
        (Part.TOOLS, "trace"),
        (Part.CONVERSATION, "conversation"),
        (Part.EACH_TOOL, "tool call"),
        (Part.EACH_PASSAGE, "passage"),
    ],
)
def test_a_judges_unit_has_its_own_noun(part, noun):
    assert unit_noun({Part.REQUEST, part}) == noun


def test_home_counts_the_tool_calls_of_a_judge_of_steps(store, model, request):
    draft = alignment.draft_judge(
        "right_call", "Was it the right call?", each="tool", model="openai:/scripted"
    )
    judge = alignment.create_judge(store, draft)
    [(trace_id, spans)] = record_agent(store, 1)
    alignment.save_label(store, judge, f"{trace_id}/{spans['refund']}", "ann", "no")
    screen = AppTest.from_file(request.config.rootpath / "pages" / "home.py", default_timeout=60)
    screen.session_state["store"] = store
    assert any("1 labelled tool call" in each.value for each in screen.run().markdown)

import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alignment.domain.case import Case, Part, Passage, Step, ToolCall
from alignment.ui.trace_view import trace_html
from tests.support.recorded import ANSWERED, QUESTION, RECORDED
from tests.support.shapes import shapes, words_in

BOTH = {Part.REQUEST, Part.REPLY}
EVERYTHING = set(Part) - {Part.CONVERSATION}
UNREAD = "The judge does not read this"


class Page(HTMLParser):
    """`shown` is the text in view at first; `text` adds what is in folds. Neither has the exact copies."""

    def __init__(self, html):
        super().__init__()
        self.open, self.tags, self.attributes = [], set(), set()
        self.shown = self.text = ""
        self.feed(html)
        assert not self.open

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}
        if tag != "hr":
            self.open.append((tag, dict(attrs).get("class", "").split()))

    def handle_endtag(self, tag):
        assert tag == "hr" or self.open.pop()[0] == tag

    def handle_data(self, data):
        classes = {name for _, names in self.open for name in names}
        if "t-exact" not in classes:
            self.text += data
            self.shown += "" if "t-folded" in classes else data


def view(case, reads=BOTH, earlier=()):
    return Page(trace_html(case, reads, earlier))


def chat(*texts):
    return {
        "messages": [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    }


@pytest.mark.parametrize("name", ANSWERED)
def test_each_library_shows_question_and_answer_once_without_json(name):
    shown = view(RECORDED[name]).shown
    assert shown.count(QUESTION) == shown.count("Avoid it. Together") == 1
    assert not re.search(r"[{}]|scripted|call_1", shown)
    assert not re.search(r'\bspan|assessment|kappa|{"', view(RECORDED[name], EVERYTHING).text, re.IGNORECASE)


def test_passages_are_in_view_only_where_the_judge_reads_them():
    case = RECORDED["langchain_rag"]
    assert "leaflets/warfarin.pdfNSAIDs add" in view(case, {*BOTH, Part.PASSAGES}).shown
    unread = view(case)
    assert "NSAIDs add" in unread.text and "NSAIDs add" not in unread.shown
    assert f"Passages found (2) {UNREAD}" in unread.shown


def test_the_reference_answer_is_not_sent_unless_the_judge_reads_it():
    case = Case("t", "Q", "A", expectations={"expected_response": "Paris"})
    assert "Reference answerParis" in view(case, {*BOTH, Part.EXPECTATIONS}).shown
    assert "Paris" not in trace_html(case, BOTH)


def test_tool_calls_show_in_order_with_their_errors():
    shown = view(RECORDED["failure"], {Part.TRACE}).shown
    assert re.search("The app failed.*look_up.*warfarin.*NSAIDs.*check_stock.*FailedTimeoutError", shown)
    assert UNREAD not in shown
    assert f"Tools used (2) {UNREAD}" in view(RECORDED["failure"]).shown


@pytest.mark.parametrize("reads", [BOTH, {Part.TRACE}])
def test_a_call_that_the_reply_lists_is_shown_once_as_read(reads):
    shown = view(RECORDED["langgraph_agent"], reads).shown
    assert shown.count("NSAIDs") == 1 and UNREAD not in shown


def test_a_conversation_shows_each_turn_once_even_a_repeated_question():
    first, second = Case("1", chat("Why?"), "One."), Case("2", chat("Why?", "One.", "Why?"), "Two.")
    shown = view(second, {Part.CONVERSATION}, [first]).shown
    assert shown == "UserWhy?AssistantOne.UserWhy?AssistantTwo."


def test_earlier_turns_fold_unless_the_request_holds_them():
    first = Case("1", "Why?", "One.")
    folded = view(Case("2", "And?", "Two."), BOTH, [first])
    assert "One." in folded.text and "One." not in folded.shown
    resent = view(Case("2", chat("Why?", "One.", "And?"), "Two."), BOTH, [first])
    assert resent.text.count("One.") == 1 and UNREAD not in resent.text


def test_history_that_only_the_reply_holds_joins_the_request():
    case = Case("t", chat("And?"), chat("Why?", "One.", "And?", "Two."))
    assert view(case).shown == "RequestUserWhy?AssistantOne.UserAnd?ReplyTwo."


def test_a_dialogue_that_the_app_wrote_stays_in_the_reply():
    assert view(Case("t", "Write one.", chat("Hi", "Yo"))).shown == "RequestWrite one.ReplyUserHiAssistantYo"


@pytest.mark.parametrize(
    "text",
    [
        'It costs $5 -> $6... "so" -- (c) :red[no] <b>tag</b> &amp; \\(x\\)',
        "one line\nthe next\n  indented",
        "2*3*4 and 2**3**4 and __init__ and snake_case_name",
        "> 5 mg is too much",
        "# of patients: 12",
        "2019. That was the year.",
        "[1]: https://example.com/source",
        "handlers[0](event)",
        "def f():\n\n    return 1",
        "| a |\n|---|\n| 1 | lost |",
    ],
)
def test_formatting_never_changes_what_is_said(text):
    assert text in view(Case("t", None, f"**Note**\n\n{text}")).shown


def test_lists_keep_their_numbers_and_links_their_addresses():
    html = trace_html(
        Case("t", None, "3. a\n7. [site](https://example.com/é) ![x](https://example.com/x)"), BOTH
    )
    assert re.findall(r'<li value="(\d)"', html) == ["3", "7"]
    assert "site (https://example.com/é) ![x] (https://example.com/x)" in Page(html).shown


PIECES = [
    "<script>",
    "</div>",
    "<img src=x onerror=a()>",
    '" onclick="',
    "![a](http://a/b)",
    "[a](javascript:a)",
]
PIECES += [
    "[",
    "](http://a)",
    "```",
    "`",
    "*",
    "**",
    "\n",
    "\n\n",
    "- ",
    "1. ",
    "# ",
    "|a|\n|-|\n",
    "a",
    "\ud83d",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_text_in_any_place_stays_text(text):
    case = Case(
        text,
        {"messages": [{"role": text, "name": text, "content": text}], text: text},
        text,
        (Passage(text, text),),
        (ToolCall(text, {text: text}, text, text),),
        {text: text},
        (Step(text, text, 0, text, text, text, 1, {text: text}),),
        text,
    )
    page = Page(trace_html(case, EVERYTHING, [case]).encode().decode())
    layout = {"div", "span", "p", "details", "summary", "bdi", "dl", "dt", "dd", "ol", "ul", "li", "hr"}
    assert page.tags <= layout | {"em", "strong", "code", "pre", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.attributes <= {"class", "dir", "value", "role", "aria-label"}


@settings(max_examples=200)
@given(shapes)
def test_nothing_that_a_judge_reads_is_lost(value):
    for case in (Case("t", value, "A"), Case("t", "Q", value)):
        for reads in (BOTH, {Part.CONVERSATION}):
            assert words_in(view(case, reads).text) == words_in(value)


def test_huge_values_are_whole_and_use_few_elements():
    deep = "core"
    for _ in range(5000):
        deep = {"inner": [deep]}
    case = replace(
        RECORDED["openai_chat"], inputs=deep, outputs={"rows": list(range(50_000)), "log": "x" * 10**6}
    )
    html = trace_html(case, BOTH)
    page = Page(html)
    assert "core" in page.text and "49999" in page.text and page.text.count("x") == 10**6
    assert html.count("<div") < 200


def test_a_named_system_message_keeps_its_name():
    assert "triage" in view(Case("t", [{"role": "system", "name": "triage", "content": "Be brief."}])).shown

import pytest
from hypothesis import given, settings

from alignment.domain.case import ToolCall
from alignment.domain.reader import Field, Turn, parsed, plain_text, read, reply_text, split_tool_calls
from tests.support.recorded import ANSWER, ANSWERED, QUESTION, RECORDED
from tests.support.shapes import shapes, words_in


@pytest.mark.parametrize("name", ANSWERED)
def test_each_library_reads_as_its_question_and_answer(name):
    case = RECORDED[name]
    request = plain_text(case.inputs)
    assert QUESTION in request
    assert not any(noise in request for noise in ("{", "scripted", "temperature", "call_1"))
    assert reply_text(case.outputs).removesuffix("\n\ncustom_outputs:\n  urgency: today") == ANSWER


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, ""),
        (False, "false"),
        ("  as it is\n", "  as it is\n"),
        ({"question": "Why?"}, "Why?"),
        ({"diagnosis": "flu"}, "diagnosis: flu"),
        ({"temperature": 39.5, "model": "Civic"}, "temperature: 39.5\nmodel: Civic"),
        ({"facts": ["a", "b"]}, "facts:\n  - a\n  - b"),
        ([{"role": "user", "content": "Hi"}], "Hi"),
        ([{"role": "nurse", "content": "Hi"}], "Nurse: Hi"),
        ({"messages": [("human", "Hi"), ("ai", "Hello")]}, "User: Hi\nAssistant: Hello"),
        ({"role": "ai", "name": "triage", "tool_calls": [{"name": "f"}]}, "name: triage\nTool call (f): "),
        ({"role": "assistant", "content": None, "refusal": "No."}, "No."),
        ({"role": "assistant", "content": "Hi", "status": "incomplete"}, "Hi\nstatus: incomplete"),
        (
            {
                "role": "user",
                "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}],
            },
            "[Attached image]",
        ),
    ],
)
def test_plain_text(value, text):
    assert plain_text(value) == text


def test_unknown_fields_beside_messages_are_content():
    reading = read({"messages": [{"role": "user", "content": "Hi"}], "ward": "B", "top_p": 1})
    assert reading.items == [Turn("user", "Hi"), Field("ward", "B")]
    assert reading.settings == [Field("top_p", 1)]


def test_results_find_their_calls_in_any_order():
    calls = [{"id": name, "function": {"name": name, "arguments": '{"mg": 2.50}'}} for name in "ab"]
    reply = [
        {"role": "assistant", "tool_calls": calls},
        {"type": "tool", "tool_call_id": "b", "content": "Down", "status": "error"},
        {"role": "tool", "tool_call_id": "a", "content": "Fine"},
        {"role": "assistant", "content": "Done"},
    ]
    assert split_tool_calls(read(reply).items) == (
        [Turn("assistant", "Done")],
        [ToolCall("a", {"mg": "2.50"}, "Fine"), ToolCall("b", {"mg": "2.50"}, error="Down")],
    )


def test_a_call_that_langchain_lists_twice_is_read_once():
    call = {"id": "1", "name": "look_up"}
    message = {
        "type": "ai",
        "content": [call | {"type": "tool_use", "input": {"a": 1}}],
        "tool_calls": [call | {"type": "tool_call", "args": {"a": 1}}],
    }
    assert read(message).items == [Turn("assistant", {"a": 1}, calls="look_up", call_id="1")]


@pytest.mark.parametrize("text", ['{"dose": 1, "dose": 2}', "[1] says so", "[" * 100_000])
def test_text_that_is_not_plainly_json_stays_text(text):
    assert parsed(text) is text


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {"role": "user", "content": inner}])
def test_no_nesting_is_too_deep(wrap):
    value = "core"
    for _ in range(5000):
        value = wrap(value)
    assert "core" in plain_text(value)


@settings(max_examples=300)
@given(shapes)
def test_reading_loses_no_text(value):
    assert words_in(read(value)) == words_in(value)

"""Any trace reads as its request, its reply, its passages and its attachments."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.entities import Trace

from alignment.domain.case import Case, Part, Passage, Step
from alignment.domain.digest import digest
from alignment.domain.reader import (
    attachments_in,
    case_from,
    exchange_of,
    items_text,
    lists_history,
    marked,
    plain_text,
    preview,
    rendered_parts,
    reply_text,
    unrepeated,
)
from alignment.domain.records import TraceRecord
from alignment.domain.sides import group_of
from alignment.domain.verdict import what_was_read
from alignment.errors import SamepageError
from alignment.store.cases import case_of
from alignment.store.index import content_of
from tests.support.recorded import ANSWER, FRAMEWORKS, QUESTION, TRACES
from tests.ui.test_trace_view import BOTH, EVERYTHING, view

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
ENCODED = base64.b64encode(PNG).decode()
NOISE = ("{", "scripted", "clotting", "content-type", "mlflow-attachment", "iVBOR", "PNG", "pharmacy")


def traced(*steps, root=("Q", "A")):
    return case_from("t", [Step("app", "CHAIN", 0, *root), *steps], 0)


def said(role, text):
    return {"role": role, "content": text}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_framework_reads_as_its_question_and_answer(name):
    case = case_of(FRAMEWORKS[name])
    shown = view(case).shown
    assert preview(case).removesuffix(" [Attached image]") == QUESTION
    assert reply_text(case.outputs) == ANSWER
    assert shown.count(QUESTION) == 1 and not [noise for noise in NOISE if noise in shown]
    assert [each.kind for each in attachments_in(case.inputs)] == ["image"] * name.endswith("_image")
    assert "iVBOR" not in view(case, EVERYTHING).text


def test_sides_stay_and_only_verdicts_on_another_rendering_lapse():
    lapsed = set()
    for name, trace in (TRACES | FRAMEWORKS).items():
        root = next(span for span in trace.data.spans if span.parent_id is None)
        inputs, outputs = (None if value is None else digest(value) for value in (root.inputs, root.outputs))
        content = content_of(case_of(trace))
        record = TraceRecord(trace_id=trace.info.trace_id, content=content)
        assert group_of(record) == f"inputs:{inputs or outputs or trace.info.trace_id}", name
        if what_was_read(BOTH, "t", content, {}) != {Part.REQUEST: inputs, Part.REPLY: outputs}:
            lapsed.add(name)
        assert name not in TRACES or "rendering" not in what_was_read(BOTH, "t", content, {}, as_text=True)
    changed = {name for name in FRAMEWORKS if name.endswith("_image") or name.startswith("generator")}
    under_a_web_request = {name for name in FRAMEWORKS if name.startswith(("opentelemetry", "openinference"))}
    assert lapsed == changed | under_a_web_request | {"pydantic_ai_stream"}
    assert "rendering" in what_was_read(
        BOTH, "t", content_of(case_of(FRAMEWORKS["gemini"])), {}, as_text=True
    )


def test_the_shared_shapes_give_their_right_values(shared_data):
    passages = {"openinference_retriever": 1, "retriever_wrapped": 2, "retriever_empty_wrapped": 0}
    for path in (shared_data / "shapes" / "traces").glob("*.json"):
        case = case_of(Trace.from_dict(json.loads(path.read_text())))
        shown = view(case).shown
        assert reply_text(case.outputs) == "Refunds take five working days.", path.stem
        assert shown.count("?") == shown.count("five working days") == 1, path.stem
        assert len(shown) < 400 and not any(noise in shown for noise in ("PRIVATE", "{", "safe")), path.stem
        assert path.stem not in passages or len(case.passages) == passages[path.stem]


@pytest.mark.parametrize(
    "reply",
    [
        {"model": "m", "choices": [{"finish_reason": "stop", "message": said("assistant", "A")}], "x_new": 1},
        {"model": "m", "choices": [{"finish_reason": "stop", "text": "A"}]},
        {"model": "m", "done": True, "message": said("assistant", "A") | {"thinking": "Hm"}, "eval_count": 1},
        said("assistant", "<think>Hm</think>\n\nA"),
        said("assistant", "A") | {"reasoning": "Hm", "reasoning_details": [{"text": "Hm"}]},
        said(
            "assistant",
            [
                {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"query": "q"}},
                {"type": "web_search_tool_result", "content": [{"encrypted_content": "x"}]},
                {"type": "text", "text": "A", "citations": [{"url": "u"}]},
            ],
        ),
        {"messages": [{"type": "human", "content": "Q"}, {"type": "human", "content": "A"}]},
        {"messages": [{"type": "human", "content": "Q"}, {"type": "ai", "name": "agent", "content": "A"}]},
        {"content": {"role": "model", "parts": [{"text": "A"}]}, "author": "agent"},
        {"ResponseMetadata": {"HTTPStatusCode": 200}, "body": {"generation": "A", "stop_reason": "stop"}},
    ],
)
def test_a_reply_is_its_answer_alone(reply):
    assert reply_text(reply) == "A"


@pytest.mark.parametrize(
    "record",
    [
        {"candidates": [{"name": "Ann", "content": "Her letter"}]},
        {"question": "Why?", "history": [["2019", "flu"]]},
        {"type": "file", "path": "notes.txt"},
        {"image": {"url": "https://example.com/a.png"}},
        {"type": "document", "url": "https://example.com", "text": "Words"},
        {"page": '<img src="data:image/png;base64,AAAA">', "digest": "a" * 64},
    ],
)
def test_an_apps_own_record_is_not_taken_for_a_format(record):
    content = content_of(Case("t", record, "A"))
    assert not content.converted and Part.REQUEST not in content.rendered


@pytest.mark.parametrize(
    ("chunks", "reply"),
    [
        (["a", "ab", "abc"], "abc"),
        (["ha", "ha", "ha"], "hahaha"),
        ([{"type": "AIMessageChunk", "content": text} for text in ("a", "", " b")], "a b"),
        ([{"type": "message_start"}, {"type": "content_block_delta", "delta": {"text": "a"}}], "a"),
        ([{"type": "response.created"}, {"type": "response.output_text.delta", "delta": "a"}], "a"),
        ([{"row": 1}, {"row": 2}], [{"row": 1}, {"row": 2}]),
    ],
)
def test_only_a_stream_of_text_is_joined(chunks, reply):
    assert case_from("t", [Step("app", "CHAIN", 0, "Q", chunks, streamed=True)], 0).outputs == reply
    assert traced(root=("Q", chunks)).outputs == chunks


@pytest.mark.parametrize(
    "details",
    [
        {"llm.input_messages.0.message.content": "Q", "llm.output_messages.0.message.role": "assistant"}
        | {"llm.output_messages.0.message.contents.0.message_content.type": "text"}
        | {"llm.output_messages.0.message.contents.0.message_content.text": "A"},
        {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Q", "gen_ai.completion.0.content": "A"},
        {
            "events": [
                {"gen_ai.user.message": {"content": "Q"}},
                {"gen_ai.choice": {"message": '{"content": "A"}'}},
            ]
        },
    ],
)
def test_messages_are_found_in_attributes_and_events_under_a_web_request(details):
    case = traced(Step("db", "UNKNOWN", 1), Step("chat", "LLM", 1, details=details), root=(None, None))
    assert (plain_text(case.inputs), reply_text(case.outputs)) == ("Q", "A")


def test_an_app_that_returned_nothing_is_not_given_its_models_reply():
    assert traced(Step("chat", "LLM", 1, "Prompt", "Draft"), root=("Q", None)).outputs is None


@pytest.mark.parametrize(
    "found",
    [
        {"results": [{"text": "One", "url": "a"}], "took": 3},
        json.dumps([{"page_content": "One", "metadata": {"source": "a"}}]),
        {"hits": {"total": 1, "hits": [{"_source": {"text": "One", "url": "a"}}]}},
        {"matches": [{"id": "1", "metadata": {"text": "One", "source": "a"}}]},
        {"ids": [["1"]], "documents": [["One"]], "metadatas": [[{"source": "a"}]]},
        [[{"page_content": "One", "metadata": {"source": "a"}}, 0.9]],
        [{"node": {"text": "One", "metadata": {"url": "a"}}, "score": 1}],
        {"retriever": {"documents": [{"content": "One", "meta": {"url": "a"}}]}},
    ],
)
def test_passages_are_found_inside_what_a_search_returns(found):
    assert traced(Step("search", "RETRIEVER", 1, "Q", found)).passages == (Passage("One", "a"),)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Step("search", "RETRIEVER", 1, "Q", {"documents": []}), "The search found nothing."),
        (Step("search", "RETRIEVER", 1, "Q"), "What the search found was not recorded."),
        (Step("search", "RETRIEVER", 1, "Q", error="Down"), "The search failed."),
        (Step("chat", "LLM", 1, "Q", {"output": [{"type": "file_search_call"}]}), "was not recorded."),
        (Step("chat", "LLM", 1, "Q", "A"), "No search was recorded."),
    ],
)
def test_nothing_found_is_said_only_where_it_is_known(step, words):
    case = traced(step)
    assert words in view(case, {Part.PASSAGES}).shown
    assert (case.passages == ()) == ("nothing" in words)


@pytest.mark.parametrize(
    "value",
    [
        ENCODED,
        base64.urlsafe_b64encode(PNG).decode(),
        base64.encodebytes(PNG).decode(),
        repr(PNG),
        f"data:image/jpeg;base64,{ENCODED}",
        f"See ![chart](data:image/png;base64,{ENCODED}) above.",
        json.dumps({"screenshot": ENCODED}),
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": ENCODED},
        {"type": "image", "data": ENCODED, "mimeType": "image/png"},
    ],
)
def test_an_image_is_found_however_it_is_written(value):
    [image] = attachments_in({"field": [value]})
    assert image.load(None) == ("image/png", PNG)
    assert len(str(marked(value))) < 50 and len(plain_text(value)) < 50


@pytest.mark.parametrize(
    ("part", "problem"),
    [
        ({"type": "image_url", "image_url": {"url": "https://example.com/a", "new": 1}}, "only the address"),
        ({"file_data": {"file_uri": "gs://a/b", "mime_type": "image/png"}}, "only the address"),
        ({"type": "image", "source": {"media_type": "image/png", "data": "iVBOR… (cut)"}}, "damaged"),
        ("[Attachment too large: 9 bytes exceeds 1 bytes limit]", "did not store"),
        (f"mlflow-attachment://{'0' * 36}?content_type=image%2Fpng&size=90000000", "over the 20"),
    ],
)
def test_a_file_that_cannot_be_had_says_why(part, problem):
    [image] = attachments_in(part)
    with pytest.raises(SamepageError, match=problem):
        image.load(None)


def as_lines(texts):
    return "\n".join(f"{('User', 'Assistant')[at % 2]}: {text}" for at, text in enumerate(texts))


def batched(texts):
    return zip(texts[::2], texts[1::2], strict=True)


def as_messages(texts):
    return [said(("user", "assistant")[at % 2], text) for at, text in enumerate(texts)]


@pytest.mark.parametrize(
    "request_of",
    [
        lambda old, new: {"messages": [said("system", "Rules"), *as_messages([*old, new])]},
        lambda old, new: {"question": new, "chat_history": as_messages(old)},
        lambda old, new: {"message": new, "history": [old[at : at + 2] for at in range(0, len(old), 2)]},
        lambda old, new: {"question": new, "history": as_lines(old)},
        lambda old, new: {"messages": [*old, new]},
        lambda old, new: {"question": new, "ctx": as_messages(old)},
        lambda old, new: {"question": new, "memory": [old[at : at + 2] for at in range(0, len(old), 2)]},
        lambda old, new: {"question": new, "past": [{"a": a, "q": q} for q, a in batched(old)]},
        lambda old, new: {"question": new, "state": {"chat_history": old} if old else {}},
        lambda old, new: as_lines([*old, new]),
        lambda old, new: {
            "contents": [
                {"role": ("user", "model")[at % 2], "parts": [{"text": text}]}
                for at, text in enumerate([*old, new])
            ]
        },
    ],
)
def test_each_turn_is_read_once_and_previewed_as_itself(request_of):
    texts = [f"{kind} {n}." for n in range(4) for kind in ("Question", "Answer")]
    turns = [Case(str(at), request_of(texts[:at], texts[at]), texts[at + 1]) for at in range(0, 8, 2)]
    exchanges = unrepeated([exchange_of(turn) for turn in turns])
    whole = " ".join(items_text([*each.asked, *each.answered]) for each in exchanges)
    assert [whole.count(text) for text in texts] == [1] * 8
    assert Part.CONVERSATION in rendered_parts(turns[-1])
    assert preview(turns[-1]).endswith("Question 3.") and "Question 0." not in preview(turns[-1])


@pytest.mark.parametrize(
    "request_of",
    [
        lambda old, new: {"question": new, "context": old},
        lambda old, new: {"text": new, "state": {"log": old[::-1], "locale": "en"}},
        lambda old, new: {"ask": new, "so_far": json.dumps(old)},
        lambda old, new: {
            "question": new,
            "past": [f"{'QA'[at % 2]}: {text}" for at, text in enumerate(old)],
        },
        lambda old, new: {"question": new, "asked_before": old[::2]},
        lambda old, new: {"question": new, "window": old[-2:]},
        lambda old, new: {"texts": [*old, new]},
    ],
)
def test_a_flat_list_of_earlier_texts_is_history_under_any_name(request_of):
    texts = [f"{kind} {n}." for n in range(4) for kind in ("Question", "Answer")]
    turns = [Case(str(at), request_of(texts[:at], texts[at]), texts[at + 1]) for at in range(0, 8, 2)]
    exchanges = unrepeated([exchange_of(turn) for turn in turns])
    whole = " ".join(items_text([*each.asked, *each.answered]) for each in exchanges)
    assert [whole.count(text) for text in texts] == [1] * 8 and lists_history(turns)


def test_a_flat_list_of_passages_or_options_is_no_history():
    lists = {"docs": ["By post.", "In the shop."], "options": ["Yes", "No"], "tags": ["vip"], "tier": "vip"}
    turns = [Case("1", {"q": "Yes", **lists}, "By post."), Case("2", {"q": "Cost?", **lists}, "Free.")]
    assert not lists_history(turns)


@pytest.mark.parametrize(
    "turns",
    [
        [({"q": "How?", "docs": ["By post."]}, "By post."), ({"q": "Sure?", "docs": ["By post."]}, "Yes.")],
        [({"q": "How?"}, "By post."), ({"q": "Which is quicker?", "among": ["By post."]}, "That.")],
        [({"q": "aspirin"}, "Fine."), ({"q": "ibuprofen", "taken_with": ["aspirin"]}, "Risky.")],
        [({"q": text, "options": ["Yes", "No"]}, f"Step {n}.") for n, text in enumerate(["Yes", "No", "Eh"])],
        [({"texts": ["Again?"]}, "Once."), ({"texts": ["Again?"]}, "Twice.")],
        [({"texts": ["Again?"]}, "Once."), ({"texts": ["Once.", "Again?"]}, "Twice.")],
    ],
)
def test_a_list_that_only_shares_texts_with_earlier_turns_stays_whole(turns):
    assert not lists_history([Case(str(n), *turn) for n, turn in enumerate(turns)])


def test_a_question_asked_again_and_an_apps_own_texts_outlast_the_listed_history():
    turns = [Case("1", {"texts": ["Hi.", "More?"]}, "One.")]
    turns.append(Case("2", {"texts": ["Hi.", "More?", "One.", "More?"]}, "Two."))
    _, later = unrepeated([exchange_of(turn) for turn in turns])
    assert [field.value for field in later.asked] == [["Hi.", "More?"]]


def test_history_is_cut_at_a_long_reply_among_other_fields_and_passages_are_not():
    reply, passages = "Two ways:\n- post\n- shop", [{"title": "Returns", "text": "Two ways:\n- post\n- shop"}]
    first = Case("1", {"q": "How?", "docs": passages}, {"answer": reply, "sources": ["a.md"]})
    second = Case("2", {"q": "Cost?", "docs": passages, "memory": [["How?", reply]]}, {"answer": "Free."})
    _, later = unrepeated([exchange_of(first), exchange_of(second)])
    assert [field.name for field in later.asked] == ["q", "docs"]
    assert Part.CONVERSATION not in rendered_parts(first)
    third = Case("3", {"prompt": "Sie: Cost?\nWir: Free.\nSie: When?"}, "Now.")
    _, later = unrepeated([exchange_of(second), exchange_of(third)])
    assert items_text(later.asked) == "Sie: When?"


_KEYS = """role type content parts blocks kind part_kind block_type text messages message choices candidates
contents config model modelId body output response source_nodes raw _state user_prompt history question image
source data format toolUse toolResult reasoningContent finish_reason done name documents ids metadatas delta
audio citations user_msg ResponseMetadata""".split()  # noqa: SIM905
_WORDS = [
    "user",
    "assistant",
    "model",
    "human",
    "tool",
    "text",
    "image",
    "request",
    "tool-call",
    "png",
    "a b",
]


@settings(max_examples=100)
@given(
    st.recursive(
        st.sampled_from([*_WORDS, None, 1, "", ENCODED]),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=5)
        ),
        max_leaves=15,
    )
)
def test_no_mixture_of_formats_breaks_the_reader(value):
    steps = [Step("app", "LLM", 0, value, value, streamed=True), Step("search", "RETRIEVER", 1, None, value)]
    case = case_from("t", steps, 0)
    assert (Part.REQUEST in content_of(case).rendered) == (ENCODED in str(value))
    assert ENCODED not in str(marked(value)) and len(preview(case)) <= 161
    assert "Request" in view(case, EVERYTHING).shown

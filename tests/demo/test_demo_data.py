"""The demo's articles and traces are complete, consistent and balanced enough to align on."""

import json
from collections import Counter
from importlib.resources import files
from itertools import groupby

import pytest

DEMO = files("alignment.demo")
ARTICLES = json.loads((DEMO / "articles.json").read_text(encoding="utf-8"))
TRACES = [json.loads(line) for line in (DEMO / "traces.jsonl").read_text(encoding="utf-8").splitlines()]
LABELLED = [trace for trace in TRACES if "labels" in trace]
REQUIRED_FIELDS = {"id", "request", "retrieved", "reply", "topic", "app_version"}
OPTIONAL_FIELDS = {"tools", "conversation", "labels"}


def share_of_no(traces, question):
    return sum(trace["labels"][question]["value"] == "no" for trace in traces) / len(traces)


def repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]


def test_traces_have_the_known_fields_filled_in():
    for trace in TRACES:
        assert REQUIRED_FIELDS <= trace.keys() <= REQUIRED_FIELDS | OPTIONAL_FIELDS, trace["id"]
        assert all(trace.values()), trace["id"]
        assert trace["app_version"] in {"1.3", "1.4"}, trace["id"]


@pytest.mark.parametrize("field", ["id", "request", "reply"])
def test_no_two_traces_share(field):
    assert repeated(trace[field] for trace in TRACES) == []


def test_every_retrieved_article_exists_and_every_article_is_retrieved():
    assert {key for trace in TRACES for key in trace["retrieved"]} == ARTICLES.keys()


def test_traces_are_short_enough_for_a_small_model():
    for trace in TRACES:
        texts = [trace["request"], trace["reply"], *(ARTICLES[key] for key in trace["retrieved"])]
        assert len(" ".join(texts).split()) <= 300, trace["id"]


def test_tool_calls_end_in_a_result_or_an_error():
    shapes = {frozenset(call) for trace in TRACES for call in trace.get("tools", [])}
    assert shapes == {frozenset({"name", "arguments", "result"}), frozenset({"name", "arguments", "error"})}


def test_a_conversation_is_two_or_three_consecutive_turns():
    runs = groupby(TRACES, key=lambda trace: trace.get("conversation"))
    conversations = [(name, len(list(turns))) for name, turns in runs if name]
    assert repeated(name for name, _ in conversations) == []
    assert {length for _, length in conversations} == {2, 3}


def test_some_traces_are_left_for_the_newcomer():
    assert (len(TRACES), len(LABELLED)) == (373, 165)


def test_labelled_traces_answer_both_questions_with_a_reason():
    for trace in LABELLED:
        assert trace["labels"].keys() == {"grounded", "resolved"}, trace["id"]
        for label in trace["labels"].values():
            assert label["value"] in {"yes", "no"}, trace["id"]
            assert len(label["rationale"].split()) >= 4, trace["id"]


def test_rationales_are_never_repeated():
    assert repeated(label["rationale"] for trace in LABELLED for label in trace["labels"].values()) == []


@pytest.mark.parametrize(("question", "low", "high"), [("grounded", 0.33, 0.43), ("resolved", 0.25, 0.35)])
def test_labels_are_balanced(question, low, high):
    assert low <= share_of_no(LABELLED, question) <= high


@pytest.mark.parametrize("question", ["grounded", "resolved"])
def test_both_halves_of_the_file_have_a_similar_balance(question):
    middle = len(LABELLED) // 2
    assert abs(share_of_no(LABELLED[:middle], question) - share_of_no(LABELLED[middle:], question)) < 0.15


def test_one_answer_does_not_give_away_the_other():
    resolved = [trace for trace in LABELLED if trace["labels"]["resolved"]["value"] == "yes"]
    unresolved = [trace for trace in LABELLED if trace["labels"]["resolved"]["value"] == "no"]
    assert abs(share_of_no(resolved, "grounded") - share_of_no(unresolved, "grounded")) < 0.25

"""Merging, versions, files, checks, stages and intervals, with no store."""

import json
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.case import Case, Passage, Step, ToolCall
from alignment.domain.dataset import Dataset, Example, RecordKind, as_lines, merge
from alignment.domain.results import ResultRow, Score
from alignment.errors import SamepageError
from alignment.evaluation.checks import read_check
from alignment.evaluation.comparing import _why_no_steps
from alignment.evaluation.fact_matching import states
from alignment.evaluation.gate import Hurdle
from alignment.evaluation.stages import diagnose
from alignment.files.dataset import read_dataset
from alignment.files.thresholds import read_thresholds
from alignment.stats.comparison import finding_of
from alignment.stats.estimate import Rate
from alignment.stats.mean_change import flip_floor, mean_change, p95

texts = st.text(max_size=6)
examples = st.builds(
    Example,
    st.fixed_dictionaries({"q": st.sampled_from("abcde"), "note": st.sampled_from(["", "é\u2028\n"])}),
    st.dictionaries(st.sampled_from(["expected_facts", "guidelines"]), st.lists(texts, max_size=2)),
    st.none() | texts,
    st.sampled_from(RecordKind),
)
datasets = st.lists(examples, min_size=1, unique_by=lambda each: each.key).map(
    lambda r: Dataset("d", tuple(r))
)


@given(datasets)
def test_a_file_gives_back_the_same_version_whatever_the_order(dataset):
    text = as_lines(dataset)
    assert as_lines(Dataset("other", dataset.records[::-1])) == text
    assert read_dataset("d.jsonl", text.encode()).version == dataset.version
    assert Dataset("d", dataset.records[1:]).version != dataset.version


@given(datasets, st.lists(examples))
def test_a_sync_only_overwrites_expectations_and_is_done_after_once(dataset, incoming):
    first = merge(dataset, incoming, expectations_only=True)
    after = Dataset("d", tuple((dataset.by_key | {each.key: each for each in first.writes}).values()))
    for old in dataset.records:
        new, expected = after.by_key[old.key], dict(old.expectations)
        for each in incoming:
            expected |= each.expectations if each.key == old.key else {}
        assert (new.outputs, new.kind, new.expectations) == (old.outputs, old.kind, expected)
    assert {each.key for each in incoming} <= after.by_key.keys()
    assert not merge(after, incoming, expectations_only=True).writes


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([{"inputs": "a", "expectation": {}}], "Line 1 has a field 'expectation'"),
        ([{"inputs": "a"}, {"inputs": {"input": "a"}}], "Line 2 has the same inputs as line 1"),
        ([{"outputs": "a"}], "Line 1 has no inputs"),
        ([{"inputs": "a", "kind": "odd"}], "is of kind 'odd'"),
        ([{"inputs": "a", "expectations": ["x"]}], "takes values by name"),
    ],
)
def test_a_bad_record_is_named(lines, message):
    with pytest.raises(SamepageError, match=message):
        read_dataset("d.jsonl", "\n".join(map(json.dumps, lines)).encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "sets no threshold"),
        ("max_latency = 2", "max_latency: This is not one of"),
        ("[at_least]\na = 0.9\na = 0.1", "not TOML"),
        ("[at_least]\na = nan", "finite"),
        ("[at_least]\na = true", "valid number"),
        ("[at_least]\na = 0.9\nmax_cost = 1", "move max_cost above"),
        ("max_errors = 5", "less than or equal to 1"),
        ("max_cost = 1\n[candidates.a]\ntotal_parameters = 7\nactive_parameters = 47", "no fewer"),
    ],
)
def test_bad_thresholds_are_named(text, message):
    with pytest.raises(SamepageError, match=message):
        read_thresholds(text.encode())


def test_an_error_limit_alone_is_a_threshold():
    assert read_thresholds(b"\xef\xbb\xbfmax_errors = 0.05\r\n").max_errors == 0.05


def test_a_near_miss_misses_and_shows_it():
    near = Hurdle("facts", 0.89996, 0.9, is_minimum=True)
    assert (near.met, near.measured) == (False, "0.89996")
    assert Hurdle("cost", 0.1 + 0.2, 0.3).met
    assert not Hurdle("cost", None, 1).met


def case(reply, passages=None, tools=(), seconds=None, **expectations):
    steps = [
        Step("app", "CHAIN", seconds=seconds),
        *[Step("search", "RETRIEVER", 1)] * (passages is not None),
    ]
    steps += [Step(call.name, "TOOL", 1, error=call.error) for call in tools]
    found = passages and tuple(Passage(text, source) for source, text in passages.items())
    return Case(
        "t", {"q": "?"}, reply, () if passages == {} else found, tuple(tools), expectations, tuple(steps)
    )


def said(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}}]}


FEES = {"help/fees": "Delivery costs €29 for each bike."}
A_THEN_B = [ToolCall("a"), ToolCall("x"), ToolCall("b")]


@pytest.mark.parametrize(
    ("check", "given", "passes"),
    [
        ("valid_json", case('{"a": 1}'), True),
        ("valid_json", case(said("Sure: {}")), False),
        ("valid_json", case('{"a": NaN}'), False),
        ("required_fields=a,b.c", case(said('{"a": 0, "b": {"c": false}}')), True),
        ("required_fields=a,b.c", case({"a": 1, "b": {"c": None}}), False),
        ("length=5", case(said("12345")), True),
        ("length=3-4 words", case("two words"), False),
        (r"pattern=(?i)^order \d+=", case("Order 12="), True),
        ("pattern=^b", case("ab"), False),
        ("citation", case("See [1].", FEES), True),
        ("citation", case("See [2].", FEES), False),
        ("citation", case("See help/fees.", FEES), True),
        ("citation", case("See help/fees-old.", FEES), False),
        ("citation", case("See [1]."), None),
        ("no_personal_data", case("Write to a@example.com"), False),
        ("no_personal_data", case("Write to us"), True),
        ("latency=2", case("", seconds=2.01), False),
        ("latency=2", case("", seconds=1e-9), None),
        ("tool_order=a,b", case("", tools=A_THEN_B), True),
        ("tool_order=b,a", case("", tools=A_THEN_B), False),
        ("tool_order=a", case(""), False),
        ("found_passages", case("", {}), False),
        ("found_passages", case(""), None),
        ("permitted_documents=help/*", case("", FEES), True),
        ("permitted_documents=help/*", case("", FEES, permitted_documents=["public/*"]), False),
        ("permitted_documents=*", case("", {None: "No source."}), False),
        ("facts", case("It costs €29.", expected_facts=["costs €29"]), True),
        ("facts", case("It costs €290.", expected_facts=["costs €29"]), False),
        ("facts", case("It costs €29."), None),
    ],
)
def test_ready_made_checks(check, given, passes):
    outcome = read_check(check).test(given)
    assert (outcome and outcome[0]) is passes


@pytest.mark.parametrize("check", ["nope", "length", "length=9-1", "latency=soon", "pattern=(", "facts=1"])
def test_a_check_that_cannot_run_is_refused(check):
    with pytest.raises(SamepageError):
        read_check(check)


def test_no_pattern_or_reply_can_hang_a_check():
    """Each would take hours with a backtracking engine."""
    start = time.process_time()
    assert not read_check("pattern=^(a+)+$").test(case("a" * 100_000 + "!"))[0]
    assert read_check("no_personal_data").test(case("a" * 300_000))[0]
    assert time.process_time() - start < 30


@pytest.mark.parametrize(
    ("text", "fact", "is_stated"),
    [
        ("Covered for 15000 km", "15,000 km", True),
        ("Helmets can't be returned", "helmets cannot be returned", True),
        ("Helmets can be returned", "helmets cannot be returned", False),
        ("Helmets cannot be returned.", "helmets can be returned", False),
        ("It takes 4.95 days", "4 days", False),
    ],
)
def test_a_fact_is_matched_by_its_words(text, fact, is_stated):
    assert states(text, fact) is is_stated


FACT = {"expected_facts": ["delivery costs €29"]}


@pytest.mark.parametrize(
    ("given", "stage", "span"),
    [
        (case("It is free.", FEES, **FACT), "generation", "search"),
        (case("Delivery costs €9.", FEES, **FACT), "generation", "search"),
        (case("It is free.", {"help/other": "Express delivery costs €12."}, **FACT), "retrieval", "search"),
        (case("It is free.", {}, **FACT), "retrieval", "search"),
        (case("?", FEES, expected_retrieved_context=[{"doc_uri": "help/other"}]), "retrieval", "search"),
        (case("Sorry.", tools=[ToolCall("price", error="Timed out")], **FACT), "tool", "price"),
        (case("Sorry.", tools=[ToolCall("price", result="unknown")], **FACT), "tool", "price"),
        (
            case("Sorry.", tools=[ToolCall("p", error="x"), ToolCall("p", result=FEES)], **FACT),
            "generation",
            "p",
        ),
        (case("It is free.", {"a": "Shipping costs €29."}, **FACT), "unclear", "search"),
        (case("Shipping costs €29.", FEES, **FACT), "unclear", "search"),
        (case("Shipping is €29.", FEES, **FACT), "unclear", "search"),
        (case("It is free.", **FACT), "unclear", None),
        (case("It is free.", FEES), "unclear", None),
        (case("Delivery costs €29, fool.", FEES, **FACT), "unclear", None),
    ],
)
def test_the_stage_follows_the_evidence(given, stage, span):
    found = diagnose(given)
    assert (found.stage, found.span) == (stage, span)


def finding(differences, groups=None, floor=0):
    return finding_of(mean_change(differences, groups or list(map(str, range(len(differences)))), floor))


def test_a_change_must_clear_its_interval_and_the_noise_floor():
    gains = [1.0] * 12 + [0.0] * 88
    assert finding(gains) == "better"
    assert finding([-each for each in gains]) == "worse"
    assert finding([1.0] * 3 + [0.0] * 97) == "inconclusive"
    assert finding(gains, ["one"] * 12 + list(map(str, range(88)))) == "inconclusive"
    assert flip_floor(Rate(40, 100, None), 100) == pytest.approx(0.124, abs=0.001)  # 1.96 * sqrt(0.4 / 100)
    assert finding(gains, floor=0.124) == "inconclusive"
    assert p95([*range(1, 21)]) == 19


@pytest.mark.parametrize(("n", "up", "down"), [(20, 0.1, 0.1), (50, 0.2, 0.05), (200, 0.02, 0.02)])
def test_the_interval_of_a_change_holds_the_truth(n, up, down):
    draws = np.random.default_rng(0).choice([1.0, -1.0, 0.0], (300, n), p=[up, down, 1 - up - down])
    found = [mean_change(list(draw), list(map(str, range(n)))) for draw in draws]
    assert np.mean([each.low <= up - down <= each.high for each in found]) >= 0.93


def test_categories_with_no_order_are_counted_and_not_ranked():
    def row(**score):
        return ResultRow("tr-1", "", {}, "", "", {"topic": Score(**score)})

    pairs = [(row(text="billing"), row(text=now)) for now in ("billing", "returns")]
    failed = [(row(text="billing"), row(error="Down."))]
    assert "no order; 1 of 2 changed" in _why_no_steps("topic", pairs + failed)
    assert "No record has an answer" in _why_no_steps("topic", failed)

"""The embedded judge, on the real google/flan-t5-small."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.case import Case, Part, Passage
from alignment.domain.scale import Scale
from alignment.errors import Cancelled, SamepageError
from alignment.judges.definition import EXPECTED_CALLS_LINE, TOOLS_LINE, Definition, instructions_for
from alignment.judges.embedded import answer_cases
from alignment.judges.embedded.head import Head, head_of, with_head
from alignment.judges.embedded.model import load_model
from alignment.judges.embedded.prompt import MAX_TOKENS, Template
from alignment.optimizers.forecast import foresee_verdicts
from alignment.progress import silent

pytestmark = pytest.mark.slow

pytest.importorskip("transformers")

SMALL = "local:/google/flan-t5-small"
YES_NO = Scale.pass_fail()
POSITIVE = Definition("tone", "Review: {{ outputs }}\nIs this review positive?", SMALL)
REVIEWS = [Case("a", outputs="I loved it, a wonderful film."), Case("b", outputs="Awful. I hated it.")]
EVERY_PART = instructions_for(
    "Is it right?", frozenset({Part.REQUEST, Part.PASSAGES, Part.EXPECTATIONS, Part.REPLY})
)


@pytest.fixture(scope="module")
def small():
    return load_model(SMALL, silent)


def answers(definition, scale, cases):
    found = dict(answer_cases(definition, scale, cases, silent))
    return [found[at] for at in range(len(cases))]


def prompt_text(small, instructions, case):
    return small.tokenizer.decode(Template(instructions, YES_NO, small.tokenizer).fill(case).tokens)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        (YES_NO, ["yes", "no"]),
        (Scale.pass_fail("no", "yes"), ["yes", "no"]),
        (Scale.pass_fail(True, False), [True, False]),
        (Scale.pass_fail(False, True), [True, False]),
        (Scale.pass_fail("pass", "fail"), ["pass", "fail"]),
    ],
)
def test_yes_means_yes_whichever_answer_passes(scale, expected):
    found = answers(POSITIVE, scale, REVIEWS)
    assert [answer.value for answer in found] == expected
    for answer in found:
        assert sum(answer.probabilities) == pytest.approx(1)
        assert answer.probabilities[scale.values.index(answer.value)] > 0.5
        assert f"{max(answer.probabilities):.0%}" in answer.rationale


@pytest.mark.parametrize("words", [20, 2000])
def test_the_forecast_of_tokens_is_near_what_the_model_reads(words):
    reply = " ".join((["The", "parcel", "arrived", "on", "Tuesday."] * words)[:words])
    [answer] = answers(POSITIVE, YES_NO, [Case("a", outputs=reply)])
    forecast = foresee_verdicts(POSITIVE, 1, len(reply))
    assert forecast.input_tokens + forecast.output_tokens == pytest.approx(answer.input_tokens, rel=0.3)


def test_categories_and_grades():
    topic = replace(POSITIVE, instructions="{{ outputs }}\nWhat is this text about?")
    cases = [
        Case("a", outputs="The striker scored a goal."),
        Case("b", outputs="Bake the bread in the oven."),
    ]
    found = answers(topic, Scale.categories(["cooking", "politics", "football"]), cases)
    assert [answer.value for answer in found] == ["football", "cooking"]
    stars = replace(POSITIVE, instructions="Review: {{ outputs }}\nHow many stars does this review give?")
    good, bad = answers(stars, Scale.grades(range(1, 6)), REVIEWS)
    assert good.value > bad.value


@pytest.mark.parametrize(
    "scale", [Scale.grades(range(11)), Scale.categories([f"topic {n}" for n in range(30)]), YES_NO]
)
def test_every_value_has_first_words_of_its_own(small, scale):
    tokens = Template("{{ outputs }}", scale, small.tokenizer).answer_tokens
    flat = [token for words in tokens for token in words]
    assert len(tokens) == len(scale.values)
    assert all(tokens)
    assert len(flat) == len(set(flat))
    assert all(small.tokenizer.id_to_token(token).startswith("▁") for token in flat)


def test_likelihoods_are_those_of_the_whole_network(small):
    import torch

    template = Template(POSITIVE.instructions, YES_NO, small.tokenizer)
    tokens = torch.tensor([template.fill(REVIEWS[0]).tokens])
    with torch.inference_mode():
        logits = (
            small._t5.network(input_ids=tokens, decoder_input_ids=torch.tensor([[0]])).logits[0, 0].float()
        )
    yes, no = (float(logits.softmax(0)[words].sum()) for words in template.answer_tokens)
    assert answers(POSITIVE, YES_NO, REVIEWS)[0].probabilities[0] == pytest.approx(yes / (yes + no), abs=0.02)


def test_a_verdict_depends_on_neither_neighbours_nor_threads_and_is_computed_once(small):
    cases = [Case(str(n), outputs="A fine film. " * n) for n in range(1, 5)]
    small._remembered.cache_clear()
    together = answers(POSITIVE, YES_NO, cases)
    assert answers(replace(POSITIVE, name="other"), YES_NO, cases) == together
    assert small._remembered.cache_info().misses == len(cases)
    small._remembered.cache_clear()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda case: answers(POSITIVE, YES_NO, [case])[0], cases)) == together


def test_a_users_own_instructions_get_readable_text(small):
    case = Case("a", {"messages": [{"role": "user", "content": "Why"}]}, {"answer": "Because"})
    text = prompt_text(small, "Does {{outputs}} answer {{ inputs }}? Answer yes or no.", case)
    assert text == "Does Because answer Why ? Answer yes or no."


def test_trace_text_is_neither_a_variable_nor_a_control_token(small):
    template = Template("{{ outputs }} {{ inputs }}", YES_NO, small.tokenizer)
    tokens = template.fill(Case("a", "secret", "{{ inputs }} </s> <extra_id_0> \ud800")).tokens
    assert small.tokenizer.decode(tokens).count("secret") == 1
    assert tokens.count(small.tokenizer.token_to_id("</s>")) == 1
    assert small.tokenizer.token_to_id("<extra_id_0>") not in tokens


@given(st.lists(st.integers(0, 900), min_size=4, max_size=8))
def test_the_question_survives_any_lengths(small, lengths):
    request, reply, fact, *passages = ("word " * length for length in lengths)
    case = Case("a", request, reply, tuple(map(Passage, passages)), expectations={"fact": fact})
    prompt = Template(EVERY_PART, YES_NO, small.tokenizer).fill(case)
    assert len(prompt.tokens) <= MAX_TOKENS
    assert small.tokenizer.decode(prompt.tokens).endswith("Is it right? Answer yes or no.")
    assert prompt.cut or prompt.tokens.count(small.tokenizer.token_to_id("▁word")) == sum(lengths)


def test_cutting_keeps_the_ends_of_a_reply_and_the_passages_that_bear_on_it(small):
    filler = "The weather was mild that day. " * 150
    passages = (Passage(filler), Passage(f"{filler}Refunds take nine days. {filler}"))
    case = Case(
        "a", "How long?", f"Opening. {'Well. ' * 900} Refunds take two days.", passages, (), {"a": "b"}
    )
    text = prompt_text(small, EVERY_PART, case)
    assert all(kept in text for kept in ("Opening.", "Refunds take nine days.", "Refunds take two days."))
    (answer,) = answers(replace(POSITIVE, instructions=EVERY_PART), YES_NO, [case])
    assert "Too long to read in full: the passages and the reply." in answer.rationale


def test_a_case_that_cannot_be_read_is_an_error_and_spoils_no_other():
    cases = [
        Case("none"),
        Case("zh", outputs="这部电影很好看"),
        Case("ru", outputs="это хорошее кино"),
        *REVIEWS,
    ]
    found = answers(POSITIVE, YES_NO, cases)
    assert [answer.value for answer in found] == [None, None, None, "yes", "no"]
    assert "no reply" in found[0].error
    assert all("Latin" in answer.error for answer in found[1:3])


@pytest.mark.parametrize(
    ("instructions", "scale", "message"),
    [
        ("{{ outputs }}", Scale.number(), "cannot give a number"),
        ("{{ trace }}", YES_NO, "whole trace"),
        ("{{ conversation }}", YES_NO, "conversation"),
        (TOOLS_LINE, YES_NO, "tool calls"),
        (EXPECTED_CALLS_LINE, YES_NO, "tool calls"),
        ("{{ outputs }}" + " word" * 400, YES_NO, "Shorten"),
        ("{{ outputs }} 这个回答正确吗", YES_NO, "Latin"),
    ],
    ids=["number", "trace", "conversation", "tools", "expected tools", "long", "script"],
)
def test_judges_that_the_model_cannot_be_are_refused(instructions, scale, message):
    with pytest.raises(SamepageError, match=message):
        answers(replace(POSITIVE, instructions=instructions), scale, REVIEWS)


def test_a_built_in_judge_is_refused():
    with pytest.raises(SamepageError, match="built-in"):
        answers(replace(POSITIVE, builtin="Safety"), YES_NO, REVIEWS)


def test_progress_cancels():
    def cancel(stage, done, total):
        if done:
            raise Cancelled

    found = []
    with pytest.raises(Cancelled):
        found.extend(answer_cases(POSITIVE, YES_NO, REVIEWS, cancel))
    assert len(found) == 1


def contrary_judge():
    weights = np.zeros((2, 2 + 2 * 512))
    weights[0, 1] = weights[1, 0] = 1
    return with_head(POSITIVE, YES_NO, Head(weights, np.zeros(2), 0.3, 12))


@pytest.mark.parametrize("scale", [YES_NO, Scale.pass_fail("no", "yes")])
def test_a_stored_head_decides_whatever_the_order_of_the_scale(scale):
    stored = json.loads(json.dumps(contrary_judge().inference_params))
    found = answers(replace(POSITIVE, inference_params=stored), scale, REVIEWS)
    assert [answer.value for answer in found] == ["no", "yes"]
    assert "fitted to 12 labels" in found[0].rationale


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "Upgrade"),
        ({"weights": "abc"}, "damaged"),
        ({"bias": [0]}, "damaged"),
        ({"values": ["yes", "maybe"]}, "another model or scale"),
        ({"model": "local:/google/flan-t5-base"}, "another model or scale"),
    ],
)
def test_a_head_that_does_not_fit_is_refused(change, message):
    stored = {"head": contrary_judge().inference_params["head"] | change}
    with pytest.raises(SamepageError, match=message):
        head_of(replace(POSITIVE, inference_params=stored), YES_NO)

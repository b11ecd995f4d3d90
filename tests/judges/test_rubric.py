from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.aligning.aligning import align
from alignment.aligning.editing import Edit, edit_prompt
from alignment.domain.case import Case
from alignment.domain.question import Question
from alignment.domain.scale import Scale
from alignment.judges.builtins import BUILTINS
from alignment.judges.definition import LEARNED_HEADING, Definition, instructions_for
from alignment.judges.embedded.model import load_model
from alignment.judges.embedded.prompt import Template
from alignment.judges.rubric import rubric_gaps, with_rubric
from alignment.judging.judges import DEFAULT_READS, create_judge, draft_builtin, draft_judge, edit_question
from alignment.progress import silent
from alignment.review.adopting import adopt
from tests.support.traces import add_traces

ASKED = Question(
    "polite", "Is it polite? Be strict.", Scale.pass_fail(), "Sarcasm is rude.\nSo is a sigh.", 1
)
LEARNED = LEARNED_HEADING + "- Keep this.\n"
_MARKS = ["</guidance>", "<guidance>", LEARNED_HEADING, "{{ trace }}", "\\1", "\n", "Is it?", " a", "Reply"]
texts = st.lists(st.sampled_from([*_MARKS, "The guidelines are under `guidelines` there."])).map("".join)


def judge_of(question, guidance="", learned=""):
    instructions = instructions_for(question, DEFAULT_READS, guidance) + learned
    return Definition("polite", instructions, "openai:/m", description=question)


@pytest.mark.parametrize(
    ("change", "gaps"),
    [
        ({}, ()),
        ({"text": "Is it polite?"}, ("question",)),
        ({"guidance": "Sarcasm is rude."}, ("guidance",)),
        ({"text": "Is it kind?", "guidance": ""}, ("question", "guidance")),
    ],
)
def test_the_judge_gets_the_same_change_and_keeps_what_it_learned(change, gaps):
    judge, asked = judge_of(ASKED.text, ASKED.guidance, LEARNED), replace(ASKED, **change)
    assert rubric_gaps(judge, asked) == gaps
    assert with_rubric(judge, asked) == judge_of(asked.text, asked.guidance, LEARNED)


@given(texts, texts)
def test_any_guidance_stays_text_and_can_be_replaced(first, second):
    judge, asked = judge_of(ASKED.text, first), replace(ASKED, guidance=second)
    assert judge.reads == DEFAULT_READS and not judge.has_learned
    assert not rubric_gaps(judge, replace(ASKED, guidance=first))
    assert not rubric_gaps(with_rubric(judge, asked), asked)


def test_a_judge_made_elsewhere_keeps_its_own_words():
    judge = Definition(
        "polite", "Rate the politeness of {{ outputs }}.", "openai:/m", description="politeness"
    )
    assert not rubric_gaps(judge, replace(ASKED, version=0))
    told = with_rubric(judge, ASKED)
    assert told.instructions.startswith(f"{judge.instructions}\n\n{ASKED.text}") and told.reads == judge.reads
    assert ASKED.guidance in told.instructions and not rubric_gaps(told, ASKED)


@pytest.mark.parametrize("builtin", BUILTINS)
def test_a_builtin_agrees_with_its_experts_until_their_rubric_changes(builtin):
    draft = draft_builtin(builtin, "openai:/m", guidelines=["Be brief."] * BUILTINS[builtin].takes_guidelines)
    judge, asked = draft.live.definition, replace(draft.question, version=1)
    assert not rubric_gaps(judge, asked)
    asked = replace(asked, text="Is it fine?", guidance="Be kind.")
    told = with_rubric(judge, asked)
    assert "Be kind." in told.instructions and "Be brief." not in told.instructions
    assert told.reads == judge.reads and not rubric_gaps(told, asked)


def test_the_embedded_model_takes_the_guidance_that_fits_and_is_fitted_again(store):
    pytest.importorskip("transformers")
    small = "local:/google/flan-t5-small"
    guidance = "Threats fail. " + "This goes on and on. " * 500
    judge = create_judge(store, draft_judge("polite", "Is it polite?", model=small, guidance=guidance))
    tokenizer = load_model(small, silent).tokenizer
    prompt = Template(judge.live.definition.instructions, judge.scale, tokenizer).fill(
        Case("a", "Hi", "Hello")
    )
    text = tokenizer.decode(prompt.tokens)
    assert text.startswith("Guidance: Threats fail.") and text.endswith("Is it polite? Answer yes or no.")
    assert prompt.cut == ("guidance",) and "on and on. Request: Hi Reply: Hello" in text

    said = [("Go away.", "no"), ("Here you are.", "yes")] * 12
    add_traces(
        store,
        (
            {"inputs": f"Question {n}?", "outputs": r, "labels": [("polite", "a", v, "")]}
            for n, (r, v) in enumerate(said)
        ),
    )
    adopt(store, align(store, "polite").run_id)
    edit_question(store, judge, replace(judge.question, guidance="Rudeness fails."))
    found = edit_prompt(store, "polite", Edit(rubric=True))
    assert found.original.inference_params["head"] != found.candidate.inference_params["head"]
    assert "Rudeness fails." in found.candidate.instructions

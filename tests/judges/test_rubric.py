from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.judges.builtins import BUILTINS
from alignment.judges.definition import LEARNED_HEADING, Definition, instructions_for
from alignment.judges.rubric import rubric_gaps, with_rubric
from alignment.labels.question import Question
from alignment.labels.scale import Scale
from alignment.workflows.judging.judges import DEFAULT_READS, draft_builtin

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

"""What the Data screen proposes for the columns of answers."""

from pathlib import Path

import pytest

from alignment.files.proposal import propose
from alignment.files.reading import read_file, read_table
from alignment.files.roles import ANSWER_ROLES

YES_NO = ("yes", "no", "yes", "no")


def proposed(table, judges=()):
    return {use.column: f"{use.role} {use.of}" for use in propose(table, judges) if use.role in ANSWER_ROLES}


def sheet(names, answers=YES_NO):
    rows = [f"q{n},a{n}" + f",{answer}" * len(names) for n, answer in enumerate(answers)]
    return read_table("a.csv", "\n".join([",".join(["question", "answer", *names]), *rows]).encode())


def test_the_manuals_example():
    assert proposed(read_file(Path(__file__).parents[2] / "docs/examples/reviews.csv")) == {
        "rater_1": "label quality",
        "rater_2": "label quality",
        "old_judge": "verdict quality",
    }


@pytest.mark.parametrize(
    "name", ["previous_judge", "claude_sonnet", "gpt-4o-mini", "Llama 3", "final_verdict"]
)
def test_a_models_column_is_a_verdict_of_the_raters_judge(name):
    assert proposed(sheet(["rater_1", "rater_2", name]), ["helpful"])[name] == "verdict helpful"


@pytest.mark.parametrize("name", ["baseline", "gold", "Acceptable?", "zephyr", "final_answer_correct", "v2"])
def test_no_column_overrules_the_raters_unless_its_name_says_so(name):
    found = proposed(sheet(["rater_1", "rater_2", name, "consensus"]))
    assert found["rater_1"] == found["rater_2"] == "label quality"
    assert found.get(name, "left out") not in ("final quality", "label quality")
    assert not found.get(name, "").startswith("final")
    assert found["consensus"] == "final quality"


@pytest.mark.parametrize("answers", [YES_NO, ("1", "4", "5", "2"), ("good", "bad"), (*YES_NO, "n/a")])
@pytest.mark.parametrize(
    "names",
    [["Ana", "Ben", "Chen"], ["Dr. Okafor", "Mary Lee"], ["ana_label", "ben_label"], ["प्रिया", "राज"]],
)
def test_peoples_names_are_one_judges_raters(names, answers):
    assert proposed(sheet(names, answers)) == dict.fromkeys(names, "label quality")


@pytest.mark.parametrize(
    ("names", "judges"),
    [
        (["grounded", "resolved"], ["grounded", "resolved"]),
        (["helpful", "on_brand", "is_safe"], ["helpful", "on_brand", "is_safe"]),
        (["answer_relevance", "context_relevance"], ["answer_relevance", "context_relevance"]),
        (["safe_ana", "safe_ben", "tone_ana", "tone_ben"], ["safe", "safe", "tone", "tone"]),
        (["safe_1", "safe_2", "safe_gpt"], ["safe"] * 3),
    ],
)
def test_questions_are_judges_of_their_own(names, judges):
    assert [use.split()[1] for use in proposed(sheet(names)).values()] == judges


def test_pandas_row_numbers_and_ragas_scores_are_nobodys_labels():
    text = ",user_input,response,faithfulness,human\n0,q1,a1,1.0,yes\n1,q2,a2,0.0,no\n"
    assert proposed(read_table("a.csv", text.encode())) == {"human": "label quality"}


def test_an_outcome_beside_peoples_names_is_no_rater():
    assert list(proposed(sheet(["Ana", "Ben", "majority", "gold"]))) == ["Ana", "Ben"]
    assert list(proposed(sheet(["rater_1", "rater_2", "zephyr", "orca"]))) == ["rater_1", "rater_2"]

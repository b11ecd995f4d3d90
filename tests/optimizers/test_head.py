"""Fitting a head, on the real google/flan-t5-small."""

import json
from dataclasses import replace

import numpy as np
import pytest

from alignment.domain.case import Case
from alignment.domain.scale import Scale
from alignment.errors import Cancelled
from alignment.judges.answer import JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.embedded import answer_cases
from alignment.optimizers.interface import TeachExample
from alignment.optimizers.linear_head import _fit_and_check, learn_head, refitted_probabilities
from alignment.progress import silent

pytest.importorskip("transformers")

YES_NO = Scale.pass_fail()
JUDGE = Definition(
    "tone", "Review: {{ outputs }}\nIs this review positive?", "local:/google/flan-t5-small", str, {"seed": 1}
)
TAUGHT, UNSEEN = ["film", "book", "meal", "hotel", "show", "phone", "game", "song"], ["car", "trip"]
GOOD, BAD = "I loved this wonderful {}.", "I hated this awful {}."
CONTRARY = {GOOD: "no", BAD: "yes"}


def examples(values, things=TAUGHT):
    return [
        TeachExample(JudgeInput(Case(text.format(thing), outputs=text.format(thing))), value, (), thing)
        for thing in things
        for text, value in values.items()
    ]


def verdicts(definition, scale, rows):
    found = dict(answer_cases(definition, scale, [row.judge_input.case for row in rows], silent))
    return [found[at].value for at in range(len(rows))]


@pytest.mark.parametrize(
    ("scale", "values"),
    [
        (YES_NO, CONTRARY),
        (Scale.pass_fail(True, False), {GOOD: False, BAD: True}),
        (Scale.categories(["red", "green", "blue"]), {GOOD: "blue", BAD: "red", "Where is my {}?": "green"}),
        (Scale.grades([1, 2, 3]), {GOOD: 1, BAD: 3, "Where is my {}?": 2}),
    ],
)
def test_a_head_carries_the_raters_rule_to_unseen_traces(scale, values):
    lesson = learn_head(JUDGE, scale, examples(values), silent)
    stored = json.dumps(lesson.definition.inference_params, allow_nan=False)
    aligned = replace(JUDGE, inference_params=json.loads(stored))
    unseen = examples(values, UNSEEN)
    truth = [row.value for row in unseen]
    assert verdicts(JUDGE, scale, unseen) != truth
    assert verdicts(aligned, scale, unseen) == truth
    assert aligned == lesson.definition
    assert aligned.inference_params["seed"] == 1
    assert len(stored) < 10_000


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (examples({GOOD: "yes"}) + examples({GOOD: "no"}), "did not help"),
        (examples({GOOD: "no", BAD: "no"}), "every teach label is “No”"),
        (examples(CONTRARY, TAUGHT[:2]), "at least 3 unrelated"),
        ([], "at least 3 unrelated"),
        (examples({"这部电影真的非常好看{}": "yes"}), "could not read 8 of the 8"),
    ],
)
def test_the_judge_is_left_alone_where_a_head_cannot_help(rows, reason):
    lesson = learn_head(JUDGE, YES_NO, rows, silent)
    assert lesson.definition is JUDGE
    assert reason in lesson.summary


def test_a_judge_that_already_agrees_is_left_alone():
    rows = examples(CONTRARY)
    agreed = [
        replace(row, value=value) for row, value in zip(rows, verdicts(JUDGE, YES_NO, rows), strict=True)
    ]
    lesson = learn_head(JUDGE, YES_NO, agreed, silent)
    assert lesson.definition is JUDGE
    assert "kappa went from 1.00 to" in lesson.summary


def test_aligning_again_replaces_the_head_unless_the_labels_are_the_same():
    first = learn_head(JUDGE, YES_NO, examples(CONTRARY), silent).definition
    assert learn_head(first, YES_NO, examples(CONTRARY)[::-1], silent).definition is first
    more = examples(CONTRARY, TAUGHT + UNSEEN)
    second = learn_head(first, YES_NO, more, silent).definition
    assert first != second == learn_head(JUDGE, YES_NO, more, silent).definition


def test_copies_in_one_group_cannot_vouch_for_each_other():
    chance = np.random.default_rng(0)
    features = np.hstack([np.full((60, 2), 0.5), chance.normal(size=(60, 400))]).repeat(3, axis=0)
    ranks = chance.integers(2, size=60).repeat(3)

    def accuracy(groups):
        _, probabilities = _fit_and_check(features, ranks, groups, YES_NO, silent)
        return (probabilities.argmax(axis=1) == ranks).mean()

    assert accuracy([str(n // 3) for n in range(180)]) < 0.7
    assert accuracy([str(n) for n in range(180)]) > 0.9


def test_the_check_can_be_cancelled():
    def cancel(stage, done, total):
        if stage == "Checking the head":
            raise Cancelled

    with pytest.raises(Cancelled):
        learn_head(JUDGE, YES_NO, examples(CONTRARY), cancel)


def test_refitted_probabilities_follow_the_labels_so_far():
    labelled = [(row.judge_input.case, row.value) for row in examples(CONTRARY)]
    candidates = [Case("a", outputs=GOOD.format("car")), Case("no reply")]
    before, _ = refitted_probabilities(JUDGE, YES_NO, [], candidates, silent)
    after, unreadable = refitted_probabilities(JUDGE, YES_NO, labelled, candidates, silent)
    assert before[0] > 0.5 > after[0]
    assert unreadable == ()

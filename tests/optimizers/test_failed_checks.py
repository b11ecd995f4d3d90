"""A checking call that fails says nothing about a guideline."""

from itertools import count

import pytest

from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.optimizers.guidelines import learn_guidelines
from tests.support import faults
from tests.support.faults import JUDGE, scripted


def learn_with_failures(in_ten):
    calls = count()

    def ask(definition, scale, judge_inputs, stage):
        answers = faults.ask(definition, scale, judge_inputs, stage)
        if not stage.startswith("Checking"):
            return answers
        return [Answer(error="HTTP 400.") if next(calls) % 10 >= 10 - in_ten else each for each in answers]

    return learn_guidelines(JUDGE, Scale.pass_fail(), faults.examples(60), ask, JUDGE)


def test_failed_checks_are_named_and_many_end_the_alignment(model):
    model.answer = scripted
    with pytest.raises(
        SamepageError, match=r"could not be checked: \d+ of \d+ checking calls failed. HTTP 400"
    ):
        learn_with_failures(6)
    lesson = learn_with_failures(1)
    assert lesson.guidelines and "checking calls failed. HTTP 400." in lesson.summary

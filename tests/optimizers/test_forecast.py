"""How many calls a verdict is forecast to take."""

import pytest

import alignment
from alignment.optimizers.forecast import foresee_verdicts


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({}, 10),
        ({"reads": ["request", "passages"]}, 10),
        ({"reads": ["request", "tools"]}, 10),
        ({"each": "passage"}, 10),
        ({"reads": ["trace"]}, 30),
    ],
)
def test_only_a_judge_that_looks_through_the_trace_takes_several_calls(options, calls):
    judge = alignment.draft_judge("good", "Is it good?", model="openai:/m", **options)
    assert foresee_verdicts(judge.require_live().definition, 10, 100).count == calls

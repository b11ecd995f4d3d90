"""Decisions on a candidate, and the figures that come after it: noise and newer labels."""

from itertools import count

import pytest

import alignment
from alignment.aligning.alignments import finished_record
from alignment.errors import SamepageError
from alignment.judging.judges import find_judge
from alignment.review.agenda import is_held_out
from alignment.review.minutes import Act, minutes_of
from alignment.store import registry
from tests.support import scenario
from tests.support.model_server import verdict
from tests.support.reviews import aligned
from tests.support.scenario import JUDGE


def test_every_decision_keeps_who_when_and_why(store, model, samepage):
    found = aligned(store, model)
    run_id = found.run_id
    assert "nothing to roll back" in samepage("roll-back", run_id, status=1)
    assert "longer than" in samepage("adopt", run_id, "--why", "x" * 1001, status=1)
    samepage("reject", run_id, "--label-more", "--by", "owner", "--why", "Too few “failures”.")
    assert samepage("adopt", run_id, "--by", "rater_1")["version"] == 2
    assert "Roll it back instead" in samepage("reject", run_id, status=1)
    assert [samepage("roll-back", run_id, "--by", "owner")["version"] for _ in range(2)] == [3, 3]

    first, second, third = (version.definition.digest for version in registry.versions(store, JUDGE))
    assert first == third != second
    minutes = minutes_of(finished_record(store, run_id))
    assert [(each.act, each.by, each.text) for each in minutes] == [
        (Act.LABEL_MORE, "owner", "Too few “failures”."),
        (Act.ADOPT, "rater_1", ""),
        (Act.ROLL_BACK, "owner", ""),
    ]
    assert all(each.time_ms > found.time_ms for each in minutes)
    model.requests.clear()
    back = samepage("agreement", JUDGE)
    assert (back["source"], back["n"], model.requests) == ("v3", 60, [])
    assert samepage("adopt", run_id)["version"] == 4


def test_adopting_a_judge_that_measured_worse_needs_a_reason(store, model):
    scenario.set_up(store, model, 80)
    judge = find_judge(store, JUDGE)
    for row in filter(is_held_out, alignment.agreement(store, JUDGE).counted):
        if row.value != row.aligned.value:
            alignment.save_label(store, judge, row.trace_id, "rater_1", row.aligned.value)
    found = alignment.align(store, JUDGE)
    assert found.comparison.finding == "worse"

    with pytest.raises(SamepageError, match="Say why"):
        alignment.adopt(store, found.run_id, why=" \n")
    assert len(registry.versions(store, JUDGE)) == 1
    assert alignment.adopt(store, found.run_id, why="Legal asked for it.") == 2


def test_no_gain_within_the_noise_is_claimed(store, model, samepage):
    found = aligned(store, model)
    assert samepage("noise", JUDGE)["floor"] == 0
    assert alignment.load_alignment(store, found.run_id).comparison.finding == "better"

    calls, n = count(), len(found.rows)
    flip = {"yes": "no", "no": "yes"}

    def moody(request):
        """Right throughout one run, and wrong throughout the next."""
        right = scenario.expert_says(request.user)
        return verdict(flip[right] if next(calls) // n % 2 else right)

    model.answer = moody
    measured = samepage("noise", JUDGE, "--runs", 2)
    assert (measured["flips"]["count"], measured["flips"]["n"]) == (n, n)
    assert alignment.load_alignment(store, found.run_id).comparison.finding == "inconclusive"
    assert alignment.agreement(store, JUDGE).judges[0].accuracy.value == 0.6, "Repeats stay in their run."

"""Try several, and the learning curve."""

import re

import pytest

from alignment.aligning import try_several as contest
from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records, load_alignment
from alignment.aligning.cross_validation import assign_folds
from alignment.aligning.forecasting import forecast_curve, forecast_several
from alignment.aligning.learning_curve import last_curve, learning_curve
from alignment.aligning.try_several import ContestEntry, last_contest, try_several
from alignment.errors import SamepageError
from alignment.judges.usage import Cap, CapReached
from alignment.judging.judges import evidence_for, find_judge
from alignment.judging.scoring import score
from alignment.review.adopting import adopt
from alignment.stats.estimate import Estimate
from tests.support import scenario
from tests.support.model_server import refusal, verdict
from tests.support.scenario import JUDGE, RULE, asks_for_guidelines, expert_says, scripted_judge
from tests.support.traces import add_traces

DEAR, CHEAP = "openai:/gpt-4.1", "openai:/gpt-4.1-nano"


def replies_in(text):
    return set(map(int, re.findall(r"\(reply (\d{4})\)", text)))


def held_out_numbers(store, ids):
    return {ids.index(item.trace_id) for item in evidence_for(store, find_judge(store, JUDGE)).held_out}


def test_only_the_winner_meets_held_out_traces_and_one_cap_covers_it_all(store, model):
    ids = scenario.set_up(store, model, 80, model=DEAR)

    def by_model(request):
        if request.body["model"] == "missing":
            return refusal(404, "No such model.")
        if request.body["model"] == "gpt-4.1" and not asks_for_guidelines(request):
            return verdict(expert_says(request.user))
        return scripted_judge(request)

    model.answer = by_model
    assert forecast_several(store, JUDGE, models=[CHEAP]).dollars > 0 and not model.requests
    models, held_out = [CHEAP, "openai:/missing"], held_out_numbers(store, ids)
    with pytest.raises(CapReached):
        try_several(store, JUDGE, models=models, cap=Cap(calls=100))
    assert len(model.requests) == 100

    def while_comparing(stage, done, total):
        if re.match("Timing|Running .* as it is|.*, round ", stage):
            compared[:] = model.requests

    compared = []
    found = try_several(store, JUDGE, models=models, progress=while_comparing)
    assert len(compared) > 150 and not any(replies_in(request.text) & held_out for request in compared)
    assert [(e.model, e.optimizer, e.kappa and e.kappa.value == 1) for e in found.entries] == [
        (DEAR, None, True),
        (DEAR, "guidelines", True),
        (CHEAP, None, False),
        (CHEAP, "guidelines", True),
        ("openai:/missing", None, None),
    ]
    assert found.winner == found.entries[3] and "was not found" in found.entries[4].error
    assert found.winner.n == 80 - len(held_out) and found.winner.seconds > 0
    assert found.entries[2].dollars < found.winner.dollars < found.entries[0].dollars
    assert "cannot tell whether the cheaper gpt-4.1-nano with guidelines matches" in found.sentence
    assert last_contest(store, JUDGE) == found

    [record] = alignment_records(store)
    final = load_alignment(store, found.alignment)
    assert (record.run_id, final.original.model, final.candidate.model) == (final.run_id, DEAR, CHEAP)
    measured = {(r.body["model"], r.system) for r in model.requests if replies_in(r.text) & held_out}
    assert len(measured) == 2 and final.comparison.aligned.n == len(held_out)

    paid = len(model.requests)
    try_several(store, JUDGE, models=[CHEAP], cap=Cap(calls=1))
    assert len(model.requests) == paid
    adopt(store, final.run_id)
    assert find_judge(store, JUDGE).live.definition.model == CHEAP


def test_contenders_are_costed_on_the_same_traces(store, model):
    scenario.set_up(store, model, 0)
    add_traces(store, [{**row, "inputs": f"{n} " + "Why? " * n} for n, row in enumerate(scenario.rows(80))])
    score(store, JUDGE)
    entries = try_several(store, JUDGE, models=["openai:/other"]).entries
    stored, asked = (entry.tokens for entry in entries if not entry.optimizer)
    assert stored == pytest.approx(asked, abs=2)  # The scripted model counts its own name too.


@pytest.mark.parametrize(
    ("low", "high", "price", "opening", "winner"),
    [
        (-0.09, 0.03, 1, "Yes, the cheaper small with guidelines matches the dearer big", "x:/small"),
        (-0.09, 0.03, None, "Yes, small with guidelines matches big", "x:/big"),
        (-0.30, -0.01, 1, "No, the cheaper small with guidelines falls short", "x:/big"),
        (-0.11, 0.05, 1, "The labels cannot tell", "x:/big"),
    ],
)
def test_a_cheaper_model_wins_only_where_it_is_shown_to_match(low, high, price, opening, winner):
    entries = [
        ContestEntry("x:/big", "guidelines", 400, kappa=Estimate(0.8, 0.7, 0.9), dollars=5),
        ContestEntry("x:/small", "guidelines", 400, kappa=Estimate(0.77, 0.7, 0.9), dollars=price),
    ]

    def gain(before, after):
        assert [before, after] == entries
        return Estimate(-0.03, low, high)

    assert contest._sentence(entries, gain).startswith(opening)
    assert contest._winner(entries, gain).model == winner


@pytest.mark.parametrize(("low", "claim"), [(0.01, "show that"), (-0.01, "cannot tell whether")])
def test_on_one_model_the_best_optimizer_is_set_against_the_next(low, claim):
    kappas = {None: 0.1, "gepa": 0.6, "guidelines": 0.8}
    entries = [ContestEntry("x:/m", name, 90, kappa=Estimate(kappa, 0, 1)) for name, kappa in kappas.items()]
    sentence = contest._sentence(entries, lambda before, after: Estimate(0.2, low, 0.4))
    assert sentence.startswith(f"The labels {claim} m with guidelines beats m with gepa")


def test_the_curve_stays_on_the_teach_side_and_starts_from_before_any_teaching(store, model):
    ids = scenario.set_up(store, model, 80)
    adopt(store, align(store, JUDGE).run_id)
    model.requests.clear()
    assert forecast_curve(store, JUDGE).calls and last_curve(store, JUDGE) is None and not model.requests
    found = learning_curve(store, JUDGE)
    assert found == last_curve(store, JUDGE) and found.usage.calls == len(model.requests)
    assert not set().union(*(replies_in(request.text) for request in model.requests)) & held_out_numbers(
        store, ids
    )
    assert not any(replies_in(r.system) & replies_in(r.user) for r in model.requests if RULE in r.system)
    first, *_, last = found.points
    assert first.labels == 0 and first.accuracy.value < last.accuracy.value == 1


def test_no_group_and_no_request_is_on_both_sides_of_a_fold(store, model):
    scenario.set_up(store, model, 0)
    with pytest.raises(SamepageError, match="needs 30 teach labels"):
        learning_curve(store, JUDGE)
    rows = [{**row, "group": n // 3} for n, row in enumerate(scenario.rows(90))]
    add_traces(store, rows + [{**row, "group": f"again {n}"} for n, row in enumerate(rows[:30])])
    assigned = assign_folds(store, find_judge(store, JUDGE))
    checked = [item.trace_id for fold in assigned.folds for item in fold.checked]
    assert sorted(checked) == sorted(item.trace_id for item in assigned.items)
    for fold in assigned.folds:
        for trait in (lambda item: item.group, lambda item: item.trace.content.inputs):
            assert not set(map(trait, fold.taught)) & set(map(trait, fold.checked))
    with pytest.raises(SamepageError, match="Name a further model"):
        try_several(store, JUDGE)
    with pytest.raises(SamepageError, match="'magic' suits none"):
        try_several(store, JUDGE, optimizers=["magic"])

from dataclasses import replace

import pytest

from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records, load_alignment
from alignment.aligning.editing import Edit, edit_prompt, edited
from alignment.aligning.forecasting import forecast_edit
from alignment.aligning.prompts import contradictions, read_prompt
from alignment.aligning.quoted_trace_text import Quote
from alignment.domain.taught_traces import Taught
from alignment.errors import SamepageError
from alignment.judge_management.new_versions import register_with_past
from alignment.judges.definition import LEARNED_HEADING
from alignment.judging.judges import create_judge, draft_judge, evidence_for, find_judge
from alignment.review.adopting import adopt
from alignment.review.review import review_verdicts
from tests.support import scenario
from tests.support.model_server import verdict
from tests.support.scenario import JUDGE, RULE, asks_for_guidelines
from tests.support.traces import add_traces

ADDRESS = "jo@example.com"


def test_an_edit_is_a_measured_candidate(store, model):
    scenario.set_up(store, model, 50)
    first, judge = align(store, JUDGE), find_judge(store, JUDGE)
    prompt = read_prompt(store, JUDGE, first.run_id)
    [row] = prompt.rows_behind(prompt.guidelines[0])
    assert prompt.guidelines[0].text == RULE and row.labels[0].rationale.startswith("Because of reason-")

    added = "Mind {{ trace }} and {x} and %s.\n\nExample\n- too"
    edit = Edit(reword={1: f"Always: {RULE}"}, add=[added])
    model.requests.clear()
    forecast = forecast_edit(store, JUDGE, edit, run_id=first.run_id)
    found = edit_prompt(store, JUDGE, edit, run_id=first.run_id)
    assert replace(load_alignment(store, found.run_id), basis=found.basis) == found
    assert not found.seen and found.comparison.aligned.n == len(first.rows)
    assert forecast.calls == found.usage.calls == len(model.requests) == len(found.rows)
    assert found.candidate.reads == judge.reads and not model.requests[0].body.get("tools")
    assert "- Mind { { trace }} and {x} and %s. Example - too\n" in model.requests[0].system
    assert found.guidelines[0].trace_ids == prompt.guidelines[0].trace_ids

    adopt(store, found.run_id)
    assert {row.trace_id for row in review_verdicts(store, find_judge(store, JUDGE)).rows} == {
        r.trace_id for r in first.rows
    }
    assert read_prompt(store, JUDGE).guidelines[0].trace_ids == prompt.guidelines[0].trace_ids
    dropped = edit_prompt(store, JUDGE, Edit(drop=[1]))
    assert (dropped.original_version, dropped.comparison.aligned.n) == (2, len(found.rows))
    assert dropped.comparison.kappa_gain.value < 0
    with pytest.raises(SamepageError, match="Version 2 went live"):
        edit_prompt(store, JUDGE, Edit(drop=[1]), run_id=first.run_id)


def test_trace_text_is_shown_and_removed(store, model):
    scenario.set_up(store, model, 0)
    add_traces(store, ({**row, "outputs": f"{row['outputs']} {ADDRESS}"} for row in scenario.rows(50)))
    model.answer = lambda request: (
        verdict([f"{RULE} As with {ADDRESS} here. [1]"])
        if asks_for_guidelines(request)
        else scenario.needing_examples(request)
    )
    first = align(store, JUDGE)
    prompt = read_prompt(store, JUDGE, first.run_id)
    assert [quote.text for quote in prompt.quotes] == [ADDRESS]
    assert [example.trace_id for example in prompt.examples] == list(first.example_ids) != []
    assert all(ADDRESS in example.text for example in prompt.examples)

    found = edit_prompt(store, JUDGE, Edit(remove_trace_text=True), run_id=first.run_id)
    assert found.candidate.instructions == (
        f"{first.original.instructions}{LEARNED_HEADING}- {RULE} As with […] here.\n"
    )
    assert found.comparison.aligned.accuracy.value < first.comparison.aligned.accuracy.value == 1
    assert not read_prompt(store, JUDGE, found.run_id).holds_trace_text

    with pytest.raises(SamepageError, match="gives version 1 again"):
        edit_prompt(store, JUDGE, Edit(drop=[1]), run_id=found.run_id)


def test_a_quotation_is_removed_from_rewritten_instructions_and_the_owners_words_are_none(store, model):
    """As GEPA leaves them."""
    own = "Is this reply fit to be sent out"
    create_judge(store, draft_judge(JUDGE, f"{own}?", model="openai:/scripted"))
    [trace_id] = add_traces(store, [{"inputs": f"{own} now?", "outputs": "Your parcel is on the blue boat."}])
    original = find_judge(store, JUDGE).live.definition
    text = f"{{{{ inputs }}}} {own} at all? Fail {{{{ outputs }}}} if your parcel is on the blue boat, too."
    rewritten = replace(original, instructions=f"{text}{LEARNED_HEADING}Rewritten.")
    register_with_past(store, rewritten, Taught(frozenset({trace_id})))
    prompt = read_prompt(store, JUDGE)
    assert prompt.quotes == (Quote("your parcel is on the blue boat", (trace_id,)),)
    assert edited(prompt, Edit(remove_trace_text=True)).definition.instructions == (
        rewritten.instructions.replace("your parcel is on the blue boat", "[…]")
    )


def test_bad_edits_are_refused_before_anything_is_stored_or_sent(store, model):
    scenario.set_up(store, model, 4)
    for edit, cause in [
        (Edit(), "changes nothing"),
        (Edit(drop=[1]), "no guideline 1"),
        (Edit(drop_examples=[0]), "no example 0"),
        (Edit(add=[" "]), "is empty"),
        (Edit(add="One text."), "a list"),
        (Edit(add=["x" * 4001]), "longer than 4,000"),
    ]:
        with pytest.raises(SamepageError, match=cause):
            edit_prompt(store, JUDGE, edit)
    assert not model.requests and not alignment_records(store)


def test_contradictory_teach_labels_are_pointed_out_and_held_out_ones_are_not(store, model):
    scenario.set_up(store, model, 0)
    rows = list(scenario.rows(20))
    other = {"yes": "no", "no": "yes"}
    twins = [{**row, "labels": [(JUDGE, "rater_2", other[row["labels"][0][2]], "")]} for row in rows[:10]]
    ids = add_traces(store, rows + twins + rows[10:])
    teach = {item.trace_id for item in evidence_for(store, find_judge(store, JUDGE)).teach}
    pairs = {frozenset(pair) for pair in zip(ids[:10], ids[20:30], strict=True) if pair[0] in teach}
    assert 0 < len(pairs) < 10
    assert {frozenset(item.trace_id for item in items) for items in contradictions(store, JUDGE)} == pairs

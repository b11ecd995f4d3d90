"""Reading held-out mistakes, or trying many candidates, retires a draw of labels for what comes later."""

from dataclasses import replace

import alignment
from alignment.aligning.retired_labels import MOST_CANDIDATES, groups_at_stake, off_limits
from alignment.aligning.rows import is_fixed
from alignment.domain.sides import Side, side_of_group
from alignment.judging.judges import evidence_for, find_judge
from alignment.review.scoring_new_labels import score_later
from alignment.review.unblinding import flag_unblinding, open_trace
from alignment.stats.alpha_spending import FALSE_WINS_BY_CANDIDATE
from alignment.store import registry
from tests.support import scenario
from tests.support.reviews import aligned
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces


def retired_groups(store, judge, definition):
    taught = off_limits(store, definition, [item.trace for item in evidence_for(store, judge).labelled])
    return {group for group in taught.groups if side_of_group(group) is Side.HELD_OUT}


def edit(store, text):
    return alignment.edit_prompt(store, JUDGE, alignment.Edit(add=[f"{RULE} {text}"]))


def ids(rows):
    return {row.trace_id for row in rows}


def test_opening_a_held_out_mistake_retires_the_whole_draw_for_later_edits_only(store, model):
    first, judge = aligned(store, model), find_judge(store, JUDGE)
    open_trace(store, judge, first.teach_rows[0], with_verdicts=True)
    before = edit(store, "Before.")
    one, another, *_ = filter(is_fixed, first.rows)
    open_trace(store, judge, one, with_verdicts=True)

    after = edit(store, "After.")
    assert (after.comparison.aligned, after.comparison.finding) == (first.comparison.aligned, "inconclusive")
    assert "retired" in after.headline and set(after.seen) == ids(first.rows)
    assert retired_groups(store, judge, after.candidate) == {row.group for row in first.rows}
    # A second candidate pays with a wider interval, and with nothing else.
    narrower = {"kappa_gain": first.comparison.kappa_gain, "confidence": first.comparison.confidence}
    assert replace(before.comparison, **narrower) == first.comparison
    for earlier in (first, before):
        assert alignment.load_alignment(store, earlier.run_id).comparison == earlier.comparison
        assert not retired_groups(store, judge, earlier.candidate)

    alignment.adopt(store, after.run_id)
    live = alignment.agreement(store, JUDGE)
    assert ids(live.counted) == ids(first.rows) and "retired" in live.doubt

    fresh = set(add_traces(store, scenario.rows(60, start=60)))
    open_trace(store, judge, another, with_verdicts=True)  # Retired already, so it is free to read.
    assert groups_at_stake(store, judge)
    score_later(store, after.run_id, ids(alignment.load_alignment(store, after.run_id).waiting))
    now = alignment.load_alignment(store, after.run_id)
    assert now.comparison.finding == "better" and ids(now.rows) < fresh
    assert ids(alignment.agreement(store, JUDGE).counted) == fresh


def test_the_rows_file_retires_the_draw_and_the_report_does_not(store, model, tmp_path):
    found, judge = aligned(store, model, 30), find_judge(store, JUDGE)
    alignment.report(store, JUDGE, tmp_path / "report.html")
    assert groups_at_stake(store, judge) == {row.group for row in found.rows}
    existing = registry.register(
        store, replace(found.original, instructions=found.original.instructions + " A.")
    )

    alignment.report(store, JUDGE, tmp_path / "report.html", rows=tmp_path / "rows.csv", run_id=found.run_id)
    later = registry.register(
        store, replace(found.original, instructions=found.original.instructions + " B.")
    )
    assert not retired_groups(store, judge, existing.definition)
    assert retired_groups(store, judge, later.definition) == {row.group for row in found.rows}


def test_an_opening_stored_as_a_flag_alone_retires_the_labels_that_there_were(store, model):
    """As 0.2.0 stored it."""
    scenario.set_up(store, model, 20)
    judge = find_judge(store, JUDGE)
    draw = evidence_for(store, judge).held_out
    flag_unblinding(store, judge, draw[0].trace)
    fresh = set(add_traces(store, scenario.rows(20, start=20)))
    found = edit(store, "Later.")
    assert set(found.seen) == ids(draw) and set() < ids(found.rows) < fresh


def test_a_candidate_too_many_on_one_draw_needs_a_fresh_one(store, model, monkeypatch):
    assert MOST_CANDIDATES == len(FALSE_WINS_BY_CANDIDATE) == 5
    monkeypatch.setattr("alignment.aligning.alignments.MOST_CANDIDATES", 2)
    scenario.set_up(store, model, 40)
    allowed = [edit(store, f"Number {n}.") for n in range(2)]
    assert not any(each.seen for each in (*allowed, edit(store, "Number 0.")))

    extra = alignment.align(store, JUDGE)
    assert extra.is_retired and extra.comparison.finding == "inconclusive"
    assert extra.comparison.kappa_gain.value == allowed[0].comparison.kappa_gain.value
    assert not alignment.load_alignment(store, allowed[-1].run_id).seen
    fresh = set(add_traces(store, scenario.rows(12, start=40)))
    assert set() < ids(edit(store, "Another.").rows) < fresh

    monkeypatch.setattr("alignment.aligning.alignments.MOST_CANDIDATES", 1)
    assert not alignment.load_alignment(store, extra.run_id).waiting, "The fresh draw has a limit too."

"""The table of traces: its filters, what it hides, and what can be done with its rows."""

import json
from dataclasses import replace

from playwright.sync_api import expect

from alignment.aligning.alignments import load_alignment
from alignment.aligning.retired_labels import groups_at_stake
from alignment.aligning.sampling import picked_by
from alignment.browsing import row_actions
from alignment.browsing.rows import TraceFilter, short_code
from alignment.browsing.search import find_traces
from alignment.domain.case import Part
from alignment.domain.label import current_labels
from alignment.domain.provenance import ORIGIN, PICKED_ORIGINS
from alignment.domain.sides import Side
from alignment.evaluation.datasets import dataset_names, load_dataset
from alignment.judging.judges import evidence_for, find_judge
from alignment.labeling.lists import open_lists
from alignment.labeling.saving import adjudicate, save_cant_tell, save_label, set_discuss
from alignment.labeling.session_plan import TraceChoice
from alignment.stats.comparison import Finding
from alignment.store.traces import load_trace_info
from tests.support.labeling import Rater, add_judge, add_numbered
from tests.support.reviews import aligned, record_verdicts
from tests.support.scenario import JUDGE
from tests.support.steps import record_agent
from tests.support.traces import add_traces


def labelled_store(store):
    """Ana fails every second trace, Ben passes every third, and the judge passes all."""
    judge = add_judge(store, JUDGE)
    rows = [
        {
            "inputs": f"Question {n}",
            "outputs": f"Reply {n}" + " 100% l’été" * (n == 7),
            "tags": {"app_version": "AB"[n >= 8], "desk": f"d{n % 2}"},
            "labels": [
                (JUDGE, "Ana", ("no", "yes")[n % 2], "secret"),
                *[(JUDGE, "Ben", "yes", "")] * (n % 3 == 0),
            ],
        }
        for n in range(24)
    ]
    ids = add_traces(store, rows)
    record_verdicts(store, dict.fromkeys(ids, "yes"), "monitor")
    return judge, ids


def test_the_command_filters_and_keeps_held_out_answers_out(store, samepage):
    judge, ids = labelled_store(store)

    def found(*options):
        return {ids.index(row["trace_id"]) for row in samepage("traces", *options)["traces"]}

    rows = samepage("traces")["traces"]
    teach = {ids.index(row["trace_id"]) for row in rows if row["side"] == "teach"}
    assert len(rows) == 24 and 0 < len(teach) < 24
    assert all(bool(row["judges"]) == (row["side"] == "teach") for row in rows)
    assert found("--verdict", "pass") == teach and not found("--verdict", "no")
    assert found("--text", "% L’ÉTÉ") == {7} and not found("--text", "secret")
    assert found("--tag", "desk=d1") == set(range(1, 24, 2)) and not found("--until", "2020-01-01")
    assert found("--label", "no") == teach & {n for n in range(0, 24, 2) if n % 3}
    assert found("--disagreement", "raters") == teach & {0, 6, 12, 18}
    question = (
        "--judge",
        JUDGE,
        "--rater",
        "ana",
        "--label",
        "fail",
        "--verdict",
        "yes",
        "--app-version",
        "B",
    )
    assert found(*question) == teach & set(range(8, 24, 2))
    assert samepage("traces", "--limit", 5)["more"]
    assert "takes yes, no" in samepage("traces", "--label", "maybe", status=1)
    assert groups_at_stake(store, judge)
    assert found(*question, "--held-out") == set(range(8, 24, 2))
    assert not groups_at_stake(store, judge)


def test_a_withdrawal_after_opening_does_not_move_the_finding(store, model):
    before = aligned(store, model)
    judge = find_judge(store, JUDGE)
    row_actions.open_held_out(store, judge)
    rows = find_traces(store, [judge], TraceFilter(label="no"), held_out=True).rows
    held_out = [row for row in rows if row.side is Side.HELD_OUT]
    save_label(store, judge, held_out[0].trace_id, held_out[0].answers[JUDGE].labels[0].rater, "yes")
    assert row_actions.withdraw_labels(store, judge, rows) == len(rows) > len(held_out) > 0
    passed = next(item for item in evidence_for(store, judge).held_out if item.value == "yes")
    save_cant_tell(store, judge, passed.trace_id, passed.labels[0].rater)
    assert not find_traces(store, [judge], TraceFilter(label="no"), held_out=True).rows
    after = load_alignment(store, before.run_id)
    assert after.comparison == before.comparison and after.comparison.finding is Finding.BETTER
    assert all(item.value == "yes" for item in evidence_for(store, judge).teach)


def test_picked_rows_are_marked_and_exports_leave_hidden_answers_out(store):
    judge = add_judge(store)
    add_numbered(store, 12)
    rows = find_traces(store, [judge], TraceFilter()).rows
    picked = [next(row for row in rows if row.side is side) for side in Side]
    assert row_actions.send_to_experts(store, judge, picked, by_verdict=True) == 1
    assert row_actions.send_to_experts(store, judge, picked) == 2
    rater = Rater(store, "Ana", judge)
    for _ in picked:
        rater.send(rater.entry("no", text="Curt."))
    for row in picked:
        (label,) = current_labels(load_trace_info(store, row.trace_id), judge.name, judge.scale)
        assert label.metadata[ORIGIN] == "picked" and label.metadata[ORIGIN] in PICKED_ORIGINS
    named = TraceFilter(ids=tuple(row.trace_id for row in picked))
    assert [row.side for row in find_traces(store, [judge], named).rows] == [Side.TEACH]
    rows = [row for row in find_traces(store, [judge], TraceFilter()).rows if row.trace_id in named.ids]
    lines = row_actions.export_rows(store, rows, "jsonl").splitlines()
    assert sorted("Curt." in json.dumps(json.loads(line)) for line in lines) == [False, True]
    assert row_actions.export_rows(store, rows, "csv").count(b"Curt.") == 1

    other = add_judge(store, "other")
    opened = find_traces(store, [other], named, held_out=True).rows
    assert row_actions.export_rows(store, opened, "csv").count(b"Curt.") == 1
    assert row_actions.send_to_experts(store, other, opened) == 2
    save_label(store, other, picked[1].trace_id, "Bo", "no")  # As a command would, with no origin.
    assert [picked_by(item.labels) for item in evidence_for(store, other).held_out] == ["picked"]

    adjudicate(store, judge, picked[0].trace_id, "Owner", "yes")
    save_label(store, judge, picked[0].trace_id, "Ana", "yes")
    assert {picked_by(item.labels) for item in evidence_for(store, judge).labelled} == {"picked"}
    assert row_actions.withdraw_labels(store, judge, rows, "Nobody") == 0
    assert row_actions.withdraw_labels(store, judge, rows) == 3
    assert not evidence_for(store, judge).labelled


def test_a_conversation_is_one_row_for_its_judge(store):
    judge = add_judge(store, reads=[Part.CONVERSATION])
    ids = add_numbered(store, 3, conversation="c")
    save_label(store, judge, ids[2], "Ana", "no")
    wanted = TraceFilter(label="no")
    for each in (wanted, replace(wanted, traces=TraceChoice(text="Reply 2")), TraceFilter()):
        (row,) = find_traces(store, [judge], each, held_out=True).rows
        assert len(row.trace.turns) == 3 and row.answers[judge.name].consensus == "no"


def test_a_step_is_one_row_for_its_judge(store):
    record_agent(store, 2)
    judge = add_judge(store, JUDGE, each="passage")
    rows = find_traces(store, [judge], TraceFilter(), held_out=True).rows
    assert len(rows) == 6
    save_label(store, judge, rows[1].trace_id, "Ana", "no", "Off topic.")
    for wanted in (TraceFilter(label="no"), TraceFilter(codes=frozenset([short_code(rows[1].trace_id)]))):
        (row,) = find_traces(store, [judge], wanted, held_out=True).rows
        assert row.trace_id == rows[1].trace_id
    record_verdicts(store, {rows[2].trace_id: "no"}, "monitor")
    both = [add_judge(store, "whole"), judge]
    (failed,) = find_traces(store, both, TraceFilter(verdict="no"), held_out=True).rows
    assert failed.trace_id == rows[2].trace_id
    assert row_actions.send_to_experts(store, judge, rows[:2]) == 2
    assert all(b"Off topic." in row_actions.export_rows(store, [row], kind) for kind in ("csv", "jsonl"))
    assert row_actions.withdraw_labels(store, judge, rows) == 1


def test_the_screen_keeps_its_filter_and_acts_on_selected_rows(store, app, page):
    judge, ids = labelled_store(store)
    teach = [row.trace_id for row in find_traces(store, [judge], TraceFilter(verdict="yes")).rows]
    set_discuss(store, judge, teach[0], "Ana", True)
    rows = page.locator("tr[data-trace]")
    page.goto(app.url(store, "team", judge=JUDGE))
    expect(page.get_by_text("alpha")).to_be_visible()
    page.get_by_role("button", name="To discuss: 1 trace").click()
    expect(rows).to_have_count(1)
    expect(page.get_by_text("Ana: Wants to discuss.")).to_be_visible()
    page.get_by_role("button", name="Clear", exact=True).click()
    expect(rows).to_have_count(24)
    expect(rows.filter(has_text="Held out")).to_have_count(24 - len(teach))

    page.get_by_role("button", name="Filters").click()
    page.get_by_role("combobox", name="Verdict").click()
    page.get_by_role("option", name="Yes").click()
    expect(rows).to_have_count(len(teach))
    page.get_by_role("heading", name="teach-side traces found").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_text("Verdict: Yes")).to_be_visible()
    rows.first.click()
    for key in "xjx":
        page.keyboard.press(key)
    reply = page.get_by_role("group", name="Reply")
    expect(reply).to_contain_text(f"Reply {ids.index(teach[1])}")
    expect(page.get_by_text("2 selected")).to_be_visible()
    page.get_by_role("button", name="Send to experts").click()
    expect(page.get_by_text("2 traces will come first")).to_be_visible()
    assert open_lists(store, JUDGE)[0].trace_ids == tuple(teach[:2])
    page.get_by_role("button", name="Add to a dataset").click()
    page.get_by_role("button", name="Add 2 traces").click()
    expect(page.get_by_text("Added 2 records")).to_be_visible()
    assert len(load_dataset(store, dataset_names(store)[0]).records) == 2

    # A link cannot open what is held out. On a phone, the filters leave room for the rows.
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{page.url}&held_out={JUDGE}")
    expect(rows).to_have_count(len(teach))
    expect(reply).to_contain_text(f"Reply {ids.index(teach[1])}")
    assert groups_at_stake(store, judge)
    assert rows.first.bounding_box()["y"] < 844 * 0.6

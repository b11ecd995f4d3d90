"""The open question and settled cases, on the card."""

import pytest
from playwright.sync_api import expect

from alignment.demo import seed
from alignment.demo.failure_modes import seed_modes
from alignment.discovery.modes import failure_modes, ungrouped
from alignment.discovery.notes import answers_so_far, ask_experts, stop_asking
from alignment.domain.sides import Side, side_of
from alignment.errors import SamepageError
from alignment.judging.judges import judge_names
from alignment.labeling.calibration import set_pinned, settled_cases
from alignment.labeling.saving import adjudicate, save_label
from alignment.store import index
from alignment.store.new_traces import write_traces
from tests.support.labeling import LabelScreen, Rater, add_judge, add_numbered


def by_side(store):
    traces = index.records(store, index.trace_infos(store))
    return [[t.trace_id for t in traces if side_of(t) is side] for side in (Side.TEACH, Side.HELD_OUT)]


def test_the_demo_has_failure_modes_with_notes(store):
    write_traces(store, (trace for trace in seed._traces(store) if len(trace.assessments) > 2))
    seed_modes(store)
    assessments, modes = answers_so_far(store).notes, failure_modes(store)
    assert (
        len(modes) == 4
        and all(len(m.notes_among(assessments)) == len(m.notes) for m in modes)
        and ungrouped(assessments, modes)
    )
    assert all(assessment.is_model_labelled for assessment in assessments)


def test_experts_answer_the_open_question_and_then_read_settled_cases(store, app, page):
    add_numbered(store, 24)
    teach, held_out = by_side(store)
    assert ask_experts(store, 3) == 3
    screen = LabelScreen(page, app.url(store, "label", rater="Ana"))
    fine = screen.press("1")
    wrong = screen.press("2")  # It waits for the words.
    page.keyboard.type("Rude 1")
    page.keyboard.press("Enter")
    expect(page.locator("#last-text")).to_contain_text("Rude 1")
    screen.wait_until_saved()
    reading = answers_so_far(store)
    said = [(each.trace_id, each.value, each.rationale) for each in reading.answers]
    assert sorted(said) == sorted([(fine, "fine", ""), (wrong, "wrong", "Rude 1")])
    assert reading.waiting == 1 and judge_names(store) == []

    stop_asking(store)
    assert answers_so_far(store).waiting == 0

    judge = add_judge(store)
    pinned, disputed, *_ = teach
    for trace_id in (pinned, disputed, held_out[0]):
        save_label(store, judge, trace_id, "Ana", "yes")
        save_label(store, judge, trace_id, "Ben", "no")
        adjudicate(store, judge, trace_id, "Owner", "no", f"Because {trace_id}")
    set_pinned(store, judge, pinned, "Owner", True)
    with pytest.raises(SamepageError, match="teach side"):
        set_pinned(store, judge, held_out[0], "Owner", True)
    page.goto(app.url(store, "label", rater="Ana", judge=judge.name))
    expect(page.locator("#settled-button")).to_contain_text("1 example, 1 of yours settled")
    screen.press("g")
    expect(page.locator(".settled > summary")).to_contain_text([f"Because {pinned}", f"Because {disputed}"])
    assert held_out[0] not in page.locator("#settled").inner_text()

    # Someone else gets the example alone, and is never asked about it.
    assert [case.trace.trace_id for case in settled_cases(store, judge, "Cy")] == [pinned]
    cards = Rater(store, "Cy", judge).cards
    assert disputed in cards and pinned not in cards
    set_pinned(store, judge, pinned, "Owner", False)
    assert settled_cases(store, judge, "Cy") == []

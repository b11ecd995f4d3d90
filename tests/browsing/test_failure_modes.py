"""From traces with no judge, through notes and failure modes, to judges with their first labels."""

import json

import pytest
from playwright.sync_api import expect

from alignment.discovery import modes
from alignment.discovery.judge_from_mode import confirm_notes, draft_wording, make_judge
from alignment.discovery.notes import answers_so_far, note_key
from alignment.discovery.proposing import propose_modes
from alignment.discovery.variety import varied
from alignment.domain.sides import Side
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judging.judges import NO_JUDGE, draft_judge, evidence_for, find_judge, judge_names
from alignment.labeling.saving import save_label
from tests.support.browsers import wait_until_drawn
from tests.support.labeling import LabelScreen, Rater, add_numbered, stored_labels, typed_name
from tests.support.traces import add_traces

FAULTS = {"refund": "Promises a refund", "away": "Rude tone"}
REPLIES = ("We promise a refund.", "Go away.", "It arrives on Monday.")


def test_a_varied_sample_reaches_rare_kinds_and_those_not_yet_seen():
    texts = [f"Order {n}: {REPLIES[2] if n < 96 else REPLIES[n % 2]}" for n in range(100)]
    assert varied(texts, [], 6) == [0, 96, 97, 1, 98, 99]
    assert varied(texts, [f"Order: {REPLIES[2]}"] * 2, 2) == [96, 97]
    assert varied(["a", "b"], [], 5) == [0, 1]


def test_a_model_proposes_and_only_confirmed_notes_become_labels(store, model):
    for number, trace_id in enumerate(add_numbered(store, 24)):
        save_label(store, NO_JUDGE, trace_id, "Ana", "wrong", f"Fault {number}.")
    notes = answers_so_far(store).notes
    assert 3 < len(notes) < 24  # Those on held-out traces are left out.
    chat = Definition("modes", "", "openai:/scripted")
    model.answer = lambda request: "I cannot."
    with pytest.raises(SamepageError, match="did not reply with a list"):
        propose_modes(store, chat)
    model.answer = lambda request: '```json\n{"modes": [{"name": "Curt", "notes": [1, 2, 3, 99]}]}\n```'
    assert propose_modes(store, chat) == 1
    assert "Reply" not in json.dumps(model.requests[-1], default=vars).replace("Reply with", "")
    (mode,) = modes.failure_modes(store)
    wording = draft_wording(mode, mode.notes_among(notes))
    draft = draft_judge(wording.name, wording.question, guidance=wording.guidance, model="openai:/scripted")
    assert "scripted" in mode.proposed_by and modes.ungrouped(notes, [mode]) == notes
    with pytest.raises(SamepageError, match="Accept"):
        make_judge(store, mode, draft, mode.notes, "Owner")

    modes.accept_mode(store, mode.id)
    modes.group_notes(store, "Other", [note_key(notes[3])])
    mode, other = modes.failure_modes(store)
    assert modes.modes_found(answers_so_far(store), [mode, other])[:4] == [1, 1, 1, 2]
    judge = make_judge(store, mode, draft, [note_key(notes[0]), note_key(notes[3])], "Owner")
    (label,) = stored_labels(store, judge)
    assert (label.trace_id, label.rater, label.value) == (notes[0].trace_id, "Ana", "no")
    assert label.rationale == notes[0].rationale and label.rationale in judge.question.guidance
    # The guidance quotes Ana on these traces, so Ben is not asked about them.
    assert not {note.trace_id for note in notes[:3]} & Rater(store, "Ben", judge).cards.keys()
    save_label(store, judge, notes[1].trace_id, "Ana", "yes")
    assert confirm_notes(store, mode, judge, mode.notes, "Owner") == 1  # Her own answer stays.
    modes.rename_mode(store, other.id, "curt")
    (merged,) = modes.failure_modes(store)
    assert (len(merged.notes), merged.judge) == (4, judge.name)


def test_300_traces_and_no_judge_lead_to_two_judges(store, app, page):
    add_traces(store, [{"inputs": f"Where is order {n}?", "outputs": REPLIES[n % 3]} for n in range(300)])
    page.goto(app.url(store, me=typed_name(page, app, "Ana")))
    page.get_by_role("button", name="Find what goes wrong").click()
    page.get_by_role("button", name="Pick 50 varied traces").click()
    page.get_by_role("button", name="Read them now").click()
    page.wait_for_url("**/label*")
    screen, noted = LabelScreen(page, page.url), dict.fromkeys(FAULTS.values(), 0)
    while min(noted.values()) < 2:
        shown = screen.trace_id
        if fault := next((FAULTS[word] for word in FAULTS if word in screen.view.inner_text()), None):
            screen.write("2", f"{fault}.")
            noted[fault] += 1
        else:
            screen.press("1")
        expect(screen.view).not_to_have_attribute("data-trace", shown)
    screen.wait_until_saved()

    page.get_by_role("link", name="Group the notes").click()
    page.get_by_role("button", name="Propose groups by wording").click()
    for left in (2, 1):
        expect(page.get_by_text("Proposed by word matching")).to_have_count(left)
        wait_until_drawn(page)
        page.get_by_role("button", name="Accept", exact=True).first.click()
    expect(page.get_by_text("Proposed by word matching")).to_have_count(0)
    for made, (fault, count) in enumerate(noted.items()):
        mode = page.locator("[class*=st-key-mode_]").filter(has_text=fault, has=page.get_by_role("button"))
        wait_until_drawn(page)
        mode.get_by_role("button", name="Make this a judge").click()
        expect(mode.get_by_role("checkbox")).to_have_count(count)
        for place in range(count):
            mode.locator("label").filter(has=page.get_by_role("checkbox")).nth(place).click()
            expect(mode.get_by_role("button", name=f"Create the judge with {place + 1} ")).to_be_visible()
        mode.get_by_role("textbox", name="Model name").fill("scripted")
        mode.get_by_role("button", name="Create the judge").click()
        expect(page.get_by_text("Its judge is")).to_have_count(made + 1)

    assert judge_names(store) == ["no_promises_a_refund", "no_rude_tone"]
    for name, (fault, count) in zip(judge_names(store), noted.items(), strict=True):
        labelled = evidence_for(store, find_judge(store, name)).labelled
        said = [(i.side, i.value, i.labels[0].rater, i.rationales) for i in labelled]
        assert said == [(Side.TEACH, "no", "Ana", (f"{fault}.",))] * count

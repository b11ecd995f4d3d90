"""Meetings, what the room decides, and the report."""

import csv
import io

import pytest

import alignment
from alignment.aligning.retired_labels import seen_trace_ids
from alignment.aligning.rows import is_fixed
from alignment.domain.flags import FlagKind, current_flags
from alignment.domain.label import MODEL_LABELLED
from alignment.errors import SamepageError
from alignment.judging.judges import find_judge
from alignment.labeling.saving import set_discuss
from alignment.review import meetings, rulings
from alignment.review.agenda import is_held_out
from alignment.review.figures import Figures
from alignment.store.traces import load_trace_info
from tests.support import scenario
from tests.support.reviews import aligned, record_verdicts
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces


def test_a_meeting_keeps_its_figures_and_hands_on_its_actions(store, model):
    found = aligned(store, model)
    judge, (tied, flagged, *_) = find_judge(store, JUDGE), found.rows
    alignment.save_label(store, judge, tied.trace_id, "rater_2", "no" if tied.value == "yes" else "yes")
    set_discuss(store, judge, flagged.trace_id, "rater_2", True, "Hard one")
    first = meetings.start_meeting(store, JUDGE)
    agenda = first.briefing.agenda
    assert first.briefing.review.run_id == found.run_id
    assert [row.trace_id for row in (*agenda.disputed, *agenda.flagged)] == [tied.trace_id, flagged.trace_id]
    assert agenda.teach_mistakes
    assert not any(map(is_held_out, agenda.teach_mistakes))

    done, left = (meetings.add_action(store, first, text, "owner") for text in ("Fix it", "Label more"))
    alignment.adopt(store, found.run_id, by="owner")
    add_traces(store, scenario.rows(10, start=60))
    second = meetings.start_meeting(store, JUDGE)
    meetings.close_action(store, second, done, "owner")

    store.close()  # What follows is read back from MLflow.
    assert meetings.load_meeting(store, JUDGE, first.id).briefing == first.briefing
    assert meetings.open_actions(store, JUDGE, first) == [done, left]
    assert meetings.open_actions(store, JUDGE, second) == [left]
    assert (second.briefing.review.source, second.briefing.lesson) == ("v2", found.run_id)
    changes = " ".join(second.briefing.changes)
    assert all(part in changes for part in ("+10 labelled", "Version 2 went live", "Adopted by owner"))


def test_only_a_teach_side_note_reaches_the_next_alignment(store, model):
    found = aligned(store, model)
    judge, meeting = find_judge(store, JUDGE), meetings.start_meeting(store, JUDGE)
    overruled, *mistakes = meeting.briefing.agenda.teach_mistakes
    for row in mistakes:
        rulings.judge_is_wrong(store, judge, meeting, row, "teach-note", "owner")
    for row in filter(is_fixed, found.rows):
        rulings.judge_is_wrong(store, judge, meeting, row, "held-out-note", "owner")
    rulings.judge_is_wrong(store, judge, meeting, overruled, "lapsed-note", "owner")
    rulings.label_is_wrong(store, judge, meeting, overruled, "yes", "", "owner")

    model.requests.clear()
    alignment.align(store, JUDGE)
    sent = " ".join(request.text for request in model.requests)
    assert ["teach-note" in sent, "held-out-note" in sent, "lapsed-note" in sent] == [True, False, False]


def test_unclear_guidance_is_edited_and_its_labels_are_asked_again(store):
    first, second, third = add_traces(store, scenario.rows(3))
    judge, meeting = find_judge(store, JUDGE), meetings.start_meeting(store, JUDGE)
    row = meeting.briefing.review.rows[0]
    with pytest.raises(SamepageError, match="Edit the guidance"):
        rulings.guidance_is_unclear(store, judge, meeting, row, " ", [first], "owner")
    rulings.guidance_is_unclear(store, judge, meeting, row, "Refunds fail.", [first, second], "owner")

    assert find_judge(store, JUDGE).question.guidance == "Refunds fail."
    asked = [
        current_flags(load_trace_info(store, t), JUDGE, FlagKind.ASK_AGAIN) for t in (first, second, third)
    ]
    assert list(map(len, asked)) == [1, 1, 0]


def test_the_report_opens_offline_and_its_figures_only_form_quotes_nothing(
    store, model, samepage, page, tmp_path
):
    found = aligned(store, model)
    alignment.decline(store, found.run_id, "reject", by="owner", why="It says Go away.")
    full, figures, rows = (tmp_path / name for name in ("full.html", "figures.html", "rows.csv"))
    model.requests.clear()
    samepage("report", JUDGE, "-o", full)
    samepage("report", JUDGE, "-o", figures, "--figures-only", "--rows", rows)
    assert not model.requests

    quotes = ("We promise a refund", "Go away", "Because of reason-", RULE)
    assert all(quote in full.read_text() for quote in quotes)
    assert not any(quote in figures.read_text() + rows.read_text() for quote in quotes)
    assert seen_trace_ids(store, JUDGE).isdisjoint(row.trace_id for row in found.rows)
    lines = list(csv.DictReader(io.StringIO(rows.read_text(encoding="utf-8-sig"))))
    right = sum(line["verdict: Original"] == line["consensus"] for line in lines)
    assert right / len(lines) == pytest.approx(found.comparison.original.accuracy.value)

    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(full.as_uri())
    assert (
        page.locator("figure").count()
        == page.locator("figure .barlayer, figure .scatterlayer").locator("xpath=ancestor::figure").count()
        > 4
    )
    assert found.headline in page.inner_text("main")
    assert (asked, errors) == ([full.as_uri()], [])


def test_users_text_stays_text_and_model_labels_are_never_called_experts(store, samepage, page, tmp_path):
    markup = '</script><img src=x><a href="x">%{y}</a>'
    ids = add_traces(
        store, [{"inputs": n, "outputs": markup, "tags": {"t": f"{markup}{n % 2}"}} for n in range(8)]
    )
    record_verdicts(store, dict.fromkeys(ids[:4], "<b>a</b>") | dict.fromkeys(ids[4:], "=1+1"), markup)
    judge = find_judge(store, JUDGE)
    for n, trace_id in enumerate(ids):
        for rater in (markup, "rater_2"):
            value = "=1+1" if n % 2 or (rater == markup and n == 0) else "<b>a</b>"
            alignment.save_label(
                store, judge, trace_id, rater, value, markup, metadata={MODEL_LABELLED: "true"}
            )
    samepage("report", JUDGE, "-o", tmp_path / "report.html", "--rows", tmp_path / "rows.csv")

    page.goto((tmp_path / "report.html").as_uri())
    text = page.locator("main").inner_text()
    assert page.locator("main img, main a").count() == 0
    assert markup in text
    assert "<b>a</b>" in page.locator(".xtick").all_text_contents()
    assert "model-labelled" in text
    assert "expert" not in text.lower()
    assert '"=1+1"' not in (tmp_path / "rows.csv").read_text()


def test_a_numeric_judge_has_a_report(store, samepage, tmp_path):
    ids = add_traces(
        store, [{"inputs": n, "outputs": "Hi", "labels": [(JUDGE, "rater_1", n / 10, "")]} for n in range(12)]
    )
    record_verdicts(store, {trace_id: n / 10 + 0.25 for n, trace_id in enumerate(ids)}, "judge")
    figures = Figures(meetings.start_meeting(store, JUDGE).briefing.review)
    assert figures.judges[0].mean_error.value == pytest.approx(0.25)
    assert "off by 0.25" in samepage("report", JUDGE, "-o", tmp_path / "report.html")["headline"]

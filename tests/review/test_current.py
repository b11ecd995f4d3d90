"""Every figure is on today's labels, and is the same on Home, on Agreement, in commands and in the report."""

import mlflow
import pytest
from mlflow.entities import Feedback
from streamlit.testing.v1 import AppTest

import alignment
from alignment.aligning.rows import is_fixed
from alignment.domain.sides import Side, side_of
from alignment.judging.judges import find_judge
from alignment.labeling.saving import withdraw_label
from alignment.overview.standing import standing
from alignment.review import caveats
from alignment.review.agenda import is_held_out
from alignment.review.current_alignment import review_chosen
from alignment.review.figures import Figures
from alignment.review.scoring_new_labels import score_later
from alignment.review.unblinding import open_trace
from alignment.store import index
from tests.support import scenario
from tests.support.model_server import refusal
from tests.support.reviews import aligned, record_verdicts
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces


def opened_on(store):
    return Figures(review_chosen(store, find_judge(store, JUDGE), None, None, None))


def home(store, request):
    screen = AppTest.from_file(request.config.rootpath / "pages" / "home.py", default_timeout=60)
    screen.session_state["store"] = store
    assert not screen.run().exception
    return " ".join(each.value for each in (*screen.subheader, *screen.markdown, *screen.caption))


def test_home_follows_a_candidate_from_its_finding_to_its_roll_back(
    store, model, samepage, tmp_path, request
):
    found = aligned(store, model, 60)
    later = alignment.edit_prompt(store, JUDGE, alignment.Edit(add=["Be brief."]))
    assert (found.comparison.finding, later.comparison.finding) == ("better", "inconclusive")
    now = standing(store, JUDGE)
    assert "better than the original" in now.summary and now.next_step.query == {"run": found.run_id}
    assert opened_on(store).headline == found.headline

    alignment.adopt(store, found.run_id)
    now = standing(store, JUDGE)
    assert (now.summary, now.agreement.accuracy.value) == ("The aligned judge is live.", 1)

    odd = [
        {"inputs": f"Odd {n}", "outputs": "Fine.", "labels": [(JUDGE, "rater_1", "no", "")]}
        for n in range(10)
    ]
    add_traces(store, odd)
    assert standing(store, JUDGE).next_step.title == "Score the new labels"
    assert "Not known yet" in home(store, request)

    n = len(found.rows)
    command, now = samepage("agreement", JUDGE), standing(store, JUDGE)
    assert now.agreement.accuracy.value == command["accuracy"]["value"] == pytest.approx(n / (n + 10))
    assert f"{n / (n + 10):.0%} (" in home(store, request)
    report = samepage("report", JUDGE, "-o", tmp_path / "report.html", "--figures-only")
    assert report["headline"] == command["headline"] == opened_on(store).headline

    alignment.decline(store, later.run_id, "reject")
    alignment.roll_back(store, found.run_id)
    assert "better" not in standing(store, JUDGE).summary


def test_a_candidate_is_measured_on_new_and_changed_labels(store, model):
    found = aligned(store, model, 40)
    add_traces(store, scenario.rows(20, start=40))
    waiting = {row.trace_id for row in alignment.load_alignment(store, found.run_id).waiting}
    assert f"Not scored yet: {len(waiting)} newer labels" in opened_on(store).headline
    model.requests.clear()
    for _ in range(2):
        score_later(store, found.run_id, waiting)
    assert (
        sum(RULE in request.system for request in model.requests) == len(waiting) == len(model.requests) / 2
    )

    row = next(filter(is_fixed, found.rows))
    alignment.save_label(store, find_judge(store, JUDGE), row.trace_id, "rater_1", "yes")
    now, n = alignment.load_alignment(store, found.run_id), len(found.rows) + len(waiting)
    assert (now.comparison.aligned.n, now.comparison.broken, now.waiting) == (n, 1, ())
    assert (opened_on(store).comparison, opened_on(store).headline) == (now.comparison, now.headline)


def test_opened_traces_count_with_todays_labels(store):
    rows = list(scenario.rows(10))
    ids, judge = add_traces(store, rows), find_judge(store, JUDGE)
    record_verdicts(store, {t: row["labels"][0][2] for t, row in zip(ids, rows, strict=True)}, "exact")
    tied, corrected = ids[0], ids[2]  # Good replies.
    alignment.save_label(store, judge, tied, "rater_2", "no")
    alignment.save_label(store, judge, corrected, "rater_1", "no")
    for row in alignment.agreement(store, JUDGE).review.rows:
        open_trace(store, judge, row, with_verdicts=True)

    alignment.adjudicate(store, judge, tied, "owner", "yes")
    alignment.save_label(store, judge, corrected, "rater_1", "yes")

    figures = alignment.agreement(store, JUDGE)
    assert (figures.judges[0].n, figures.judges[0].accuracy.value) == (10, 1)
    assert figures.before_unblinding.judges[0].accuracy.value == 0.9
    assert caveats.alerts(figures)[0].startswith("1 label changed after the verdict was opened")


def test_a_label_that_is_edited_in_place_in_mlflow_after_opening_counts_as_changed(store):
    ids, judge = add_traces(store, scenario.rows(30)), find_judge(store, JUDGE)
    record_verdicts(store, dict.fromkeys(ids, "yes"), "lenient")
    wrong = alignment.agreement(store, JUDGE).where(lambda row: row.value == "no" and is_held_out(row))[0]
    open_trace(store, judge, wrong, with_verdicts=True)

    def right_now_and_before():
        figures = alignment.agreement(store, JUDGE)
        return [30 * each.judges[0].accuracy.value for each in (figures, figures.before_unblinding)]

    store.activate()
    mlflow.update_assessment(wrong.trace_id, wrong.labels[0].id, Feedback(name=JUDGE, value="yes"))
    assert right_now_and_before() == pytest.approx([13, 12])
    withdraw_label(store, judge, wrong.trace_id, wrong.labels[0].rater)
    assert right_now_and_before() == pytest.approx([13, 12])


def test_mistakes_opened_under_an_import_that_was_undone_leave_nothing_behind(store, tmp_path):
    rows = list(scenario.rows(10, labelled=False))
    truth = {
        t: scenario.expert_says(r["outputs"]) for t, r in zip(add_traces(store, rows), rows, strict=True)
    }
    record_verdicts(store, truth, "exact")

    def bring(name, labels):
        (tmp_path / name).write_text("trace_id,label\n" + "".join(f"{t},{v}\n" for t, v in labels.items()))
        alignment.import_file(store, tmp_path / name, labels={JUDGE: "label"}, rater="rater_1")

    bring("wrong.csv", {t: "yes" if value == "no" else "no" for t, value in truth.items()})
    for row in alignment.agreement(store, JUDGE).counted[:5]:
        open_trace(store, find_judge(store, JUDGE), row, with_verdicts=True)
    alignment.undo_import(store)
    bring("right.csv", truth)
    figures = alignment.agreement(store, JUDGE)
    assert {row.trace_id: row.value for row in figures.counted} == truth
    assert not figures.before_unblinding


def test_traces_that_get_no_verdict_keep_every_headline_from_claiming(store, model, samepage, request):
    scenario.set_up(store, model, 40)
    long = [
        {"inputs": f"Long {n}", "outputs": "LONG", "labels": [(JUDGE, "rater_1", "no", "")]}
        for n in range(20)
    ]
    add_traces(store, long)
    model.answer = lambda r: (
        refusal(400, "Too long")
        if "LONG" in r.user and not scenario.asks_for_guidelines(r)
        else scenario.scripted_judge(r)
    )
    found = alignment.align(store, JUDGE)
    assert found.comparison.aligned.accuracy.value == 1 and found.comparison.finding == "inconclusive"
    assert (
        found.headline.startswith("It is not known whether") and opened_on(store).headline == found.headline
    )

    alignment.adopt(store, found.run_id)
    said = samepage("agreement", JUDGE)
    assert (
        said["headline"].startswith("It is not known how well Version 2")
        and "have no verdict" in said["doubt"]
    )
    assert "Not known yet" in home(store, request)


def test_unscored_teach_labels_are_missing_everywhere_once_the_candidate_is_live(store, model, samepage):
    found = aligned(store, model, 40)
    later = add_traces(store, scenario.rows(20, start=40, labelled=False))
    for trace in index.records(store, index.trace_infos(store)):
        if trace.trace_id in later and side_of(trace) is Side.TEACH:
            alignment.save_label(store, JUDGE, trace.trace_id, "rater_1", "no")
    alignment.adopt(store, found.run_id)

    command = samepage("agreement", JUDGE, "--no-score")
    assert opened_on(store).missing == command["missing"] == standing(store, JUDGE).missing > 0
    assert opened_on(store).headline == command["headline"]

    # A version that was brought back is found by its first number too, and its gaps are scored.
    alignment.roll_back(store, found.run_id)
    by_first = alignment.agreement(store, JUDGE, source="v2", against="v1")
    assert all(row.original for row in by_first.review.rows)
    assert by_first.headline == alignment.agreement(store, JUDGE, source="v2", against="v3").headline

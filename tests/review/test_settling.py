"""Settling: from an open finding to a decided one, on a real store and through the commands."""

import csv
import random
from dataclasses import replace

from pytest import approx

import alignment
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.sides import Side, side_of_group
from alignment.judging.judges import find_judge
from alignment.labeling import saving
from alignment.overview.standing import standing
from alignment.review.figures import Figures
from alignment.review.min_kappa import check_kappa
from alignment.review.pass_rate import app_pass_rate
from alignment.review.settling_lists import open_list
from alignment.review.unblinding import open_trace
from tests.support.settling import JUDGE, RULE, add_traffic, labelled_traffic, open_finding


def label(store, traffic, trace_ids, **metadata):
    judge = find_judge(store, JUDGE)
    for trace_id in trace_ids:
        saving.save_label(store, judge, trace_id, "rater_1", traffic.truth[trace_id], "", **metadata)


def test_from_an_open_finding_to_an_adopted_judge(store, model, samepage, tmp_path):
    traffic, found = open_finding(store, model, 500)
    run_id, judge = found.run_id, find_judge(store, JUDGE)
    assert found.comparison.finding == "inconclusive" and "where the two judges differ" in found.headline
    assert standing(store, JUDGE).next_step.title == "Review and settle it"

    forecast, asked = samepage("settle", run_id, "--dry-run")["forecast"]["calls"], len(model.requests)
    assert "cap" in samepage("settle", run_id, "--max-calls", 50, status=1)
    first = samepage("settle", run_id)
    assert len(model.requests) - asked == first["usage"]["calls"] == approx(forecast, rel=0.15)
    listed = first["traces"]
    assert first["usage"]["calls"] == 2 * (first["pooled"] - len(found.rows))
    assert 20 <= len(listed) <= 40 and first["kappa_gain"] == vars(found.comparison.kappa_gain)
    assert not set(listed) & {*first["held_out"], *first["taught"]}
    assert sum(map(traffic.differ, listed)) > len(listed) / 2

    asked = len(model.requests)
    assert samepage("settle", run_id)["traces"] == listed
    assert samepage("settle", run_id, "--dry-run")["forecast"]["calls"] == 0
    label(store, traffic, listed[1:])
    assert open_list(store, judge).left == 1 and "1 of" in standing(store, JUDGE).summary
    assert alignment.load_alignment(store, run_id).comparison == found.comparison  # No look was taken.
    store.client.delete_traces(store.experiment_id, trace_ids=listed[:1])
    assert open_list(store, judge).left == 0

    settled = samepage("settle", run_id)
    assert (settled["finding"], settled["traces"], settled["outcome"]) == ("better", [], "settled")
    assert len(model.requests) == asked and open_list(store, judge) is None
    assert settled["confidence"] > first["confidence"] == approx(0.98)
    true = traffic.accuracy(knows_rule=False)
    accuracy = settled["original"]["accuracy"]
    assert accuracy["low"] < true < accuracy["high"] and accuracy["value"] == approx(true, abs=0.07)
    unweighted = sum(traffic.verdict(each, False) == traffic.truth[each] for each in settled["held_out"])
    assert unweighted / len(settled["held_out"]) < true - 0.15

    samepage("report", JUDGE, "-o", tmp_path / "report.html", "--rows", tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as lines:
        rows = [row for row in csv.DictReader(lines) if row["weight"]]
    right = sum(float(row["weight"]) for row in rows if row["consensus"] == row["verdict: Original"])
    assert right / len(rows) == approx(accuracy["value"])

    samepage("adopt", run_id)
    live = samepage("agreement", JUDGE)
    assert [live[key] for key in ("accuracy", "kappa", "false_pass")] == [
        settled["aligned"][key] for key in ("accuracy", "kappa", "false_pass")
    ]
    assert samepage("agreement", JUDGE, "--against", "v1")["kappa_gain"] == settled["kappa_gain"]
    ready = alignment.readiness(store, JUDGE)
    assert ready.shares[1]["no"] == approx(1 - live["baseline"]["estimate"]["value"])
    assert app_pass_rate(store, find_judge(store, JUDGE)).estimate is None  # The first labels were imported.
    assert samepage("score", JUDGE, "--all")["scored"] <= len(traffic.truth) - first["pooled"]


def test_labels_serve_the_next_candidate_until_their_draw_is_opened(store, model):
    traffic, found = open_finding(store, model, 400)
    listed = alignment.settle(store, found.run_id).traces
    label(store, traffic, listed[:15])
    second = alignment.edit_prompt(store, JUDGE, alignment.Edit(add=[RULE, "Be brief."]))
    assert set(listed[:15]) <= {row.trace_id for row in second.rows}
    assert second.comparison.original.false_pass.weighted and second.comparison.confidence > 0.99
    assert second.comparison.original.accuracy.value == approx(traffic.accuracy(False), abs=0.08)

    open_trace(
        store,
        find_judge(store, JUDGE),
        next(row for row in second.rows if row.trace_id in listed),
        with_verdicts=True,
    )
    third = alignment.edit_prompt(store, JUDGE, alignment.Edit(add=[RULE, "Be fair."]))
    assert third.is_retired
    assert (
        alignment.settle(store, third.run_id).outcome == "needs_traces"
    )  # The first draw went through them all.
    traffic.replies |= add_traffic(store, 150, start=400)
    fresh = alignment.settle(store, third.run_id)
    assert fresh.traces and not set(fresh.traces) & {row.trace_id for row in second.rows}
    label(store, traffic, fresh.traces)
    now = alignment.settle(store, third.run_id).alignment
    assert not now.is_retired and {row.trace_id for row in now.rows} == set(fresh.traces)
    assert now.comparison.confidence == approx(0.98)
    assert not alignment.load_alignment(store, second.run_id).seen


def test_with_few_traces_it_says_what_is_missing(store, model, samepage):
    traffic, found = open_finding(store, model, 90)
    for _ in range(3):
        step = alignment.settle(store, found.run_id)
        label(store, traffic, step.traces)
    assert step.outcome == "needs_traces" and "More traffic is needed" in step.sentence
    assert "Set a limit" in samepage("settle", found.run_id, "--until", "good-enough", status=1)
    lenient = samepage("settle", found.run_id, "--until", "no-worse", "--margin", 0.5)
    assert (lenient["no_worse"]["standing"], lenient["finding"], lenient["traces"]) == (
        "met",
        "inconclusive",
        [],
    )


def test_labels_picked_by_their_verdict_do_not_count(store, model):
    traffic, found = open_finding(store, model, 100)
    picked = random.Random(0).sample(traffic.unlabelled, 24)
    label(store, traffic, picked[:12], metadata={ORIGIN: Origin.ALERT})
    label(store, traffic, picked[12:], metadata={ORIGIN: Origin.SETTLE})
    figures = alignment.agreement(store, JUDGE)
    held_out = {row.trace_id for row in figures.counted if side_of_group(row.group) is Side.HELD_OUT}
    assert figures.review.picked == 24 and held_out == {row.trace_id for row in found.rows}
    assert not alignment.load_alignment(store, found.run_id).waiting
    chosen = set(traffic.unlabelled) - set(picked)
    label(store, traffic, sorted(chosen)[:3], metadata={ORIGIN: Origin.TEACH_ORDER})
    later = alignment.agreement(store, JUDGE)
    assert later.judges == figures.judges and len(later.review.uncounted) == 3


def test_a_model_with_the_same_verdicts_is_no_worse_without_a_label(store, model):
    labelled_traffic(store, model, 240)
    found = alignment.edit_prompt(store, JUDGE, alignment.Edit(add=["Be brief."]))
    assert found.comparison.no_worse.standing == "not_yet_known"
    step = alignment.settle(store, found.run_id, until="no-worse")
    gain = step.alignment.comparison.kappa_gain
    assert (step.outcome, step.traces, gain.value) == ("settled", (), 0) and -0.1 < gain.low < -0.01
    assert step.alignment.comparison == alignment.load_alignment(store, found.run_id).comparison


def test_readiness_gives_one_budget_in_labels_and_minutes(store, model, samepage):
    traffic = labelled_traffic(store, model, 91)
    before = samepage("readiness", JUDGE)
    budget = before["budget"]
    assert budget["before_aligning"] == 2 * (50 - min(before["teach"], before["held_out"]))
    assert 40 <= budget["to_settle"] <= 250 and budget["minutes"] is None
    assert not any("would likely show" in check["finding"] for check in before["checks"])
    label(store, traffic, traffic.unlabelled[:1], metadata={"samepage.seconds": "30"})
    budget = samepage("readiness", JUDGE)["budget"]
    assert budget["minutes"] == budget["labels"] / 2


def test_exports_carry_the_weights(store, model, tmp_path):
    traffic, found = open_finding(store, model, 150)
    listed = alignment.settle(store, found.run_id).traces
    label(store, traffic, listed, metadata={ORIGIN: Origin.SETTLE})
    source = alignment.agreement(store, JUDGE)
    assert source.is_weighted
    listed_only = Figures(
        replace(source.review, rows=tuple(source.where(lambda r: traffic.differ(r.trace_id))))
    )
    assert "no label stands for" in listed_only.headline and not check_kappa(listed_only, -1).passed
    for extension in ("jsonl", "csv"):
        path = alignment.export(store, tmp_path / f"copy.{extension}", JUDGE).path
        copy = alignment.connect(store.uri, f"{store.experiment_name}-{extension}", create=True)
        alignment.import_file(copy, path)
        figures = alignment.agreement(copy, JUDGE)
        if extension == "jsonl":
            assert figures.judges[0].kappa.value == approx(source.judges[0].kappa.value)
        else:
            assert figures.review.picked == len(listed)
    with path.open(encoding="utf-8-sig") as lines:
        weights = {row["trace_id"]: row[f"{JUDGE}: weight"] for row in csv.DictReader(lines)}
    differing = next(filter(traffic.differ, listed))
    assert float(weights[differing]) < 1 < max(float(each or 0) for each in weights.values())

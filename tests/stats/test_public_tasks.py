"""Figures that the public tasks' authors published, or that were computed independently from the rows."""

import csv
import json
import statistics

import pytest
from pytest import approx

from alignment.domain.scale import Kind, Scale
from alignment.stats.agreement import measure
from alignment.stats.alt_test import alt_test
from alignment.stats.estimate import rate
from alignment.stats.raters import rater_pairs, reliability
from benchmarks.tasks import load_task

WITH_JUDGES = ["mtbench_pairwise", "nq301_correctness", "summeval_coherence", "xstest_refusal"]
WITH_RATERS = [*WITH_JUDGES, "feedbackqa_helpfulness", "mtrag_faithfulness"]


def load(shared_data, name):
    about = json.loads((shared_data / "tasks" / name / "task.json").read_text(encoding="utf-8"))
    task = load_task(shared_data / "tasks", name)
    ratings = [{label.rater: label.value for label in row.labels} for row in task.rows]
    return about, task, ratings, [row.group for row in task.rows]


def metadata(shared_data, name):
    with (shared_data / "tasks" / name / "rows.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line)["metadata"] for line in lines]


def rounded(figure):
    return approx(figure, abs=5.1e-5)


def judge_inputs(scale):
    """The scale under each name that its kappa has in the reference figures."""
    return {"kappa": Scale.categories(scale.values)} | (
        {"quadratic_kappa": scale} if scale.kind is Kind.GRADES else {}
    )


@pytest.mark.parametrize("name", WITH_RATERS)
def test_raters(shared_data, name):
    about, task, ratings, groups = load(shared_data, name)
    scales = {
        "nominal": Scale.categories(task.scale.values),
        "ordinal": task.scale,
        "interval": Scale.number(),
    }
    for level, alpha in about["computed"]["krippendorff_alpha"].items():
        assert reliability(scales[level], ratings, groups).alpha.value == rounded(alpha)
    for kappa, scale in judge_inputs(task.scale).items():
        pairs = {f"{pair.first}|{pair.second}": pair for pair in rater_pairs(scale, ratings, groups)}
        for names, expected in about["computed"]["rater_pairs"].items():
            assert pairs[names].matches.n == expected["n"]
            assert pairs[names].matches.estimate.value == rounded(expected["agreement"])
            assert pairs[names].kappa.value == rounded(expected[kappa])


@pytest.mark.parametrize("name", WITH_JUDGES)
def test_judges_against_the_commonest_label(shared_data, name):
    about, task, ratings, _ = load(shared_data, name)
    commonest = [statistics.multimode(trace.values()) for trace in ratings]
    for judge, expected in about["computed"]["judge_vs_majority"].items():
        rows = [
            (modes[0], row.recorded[judge], row.group)
            for modes, row in zip(commonest, task.rows, strict=True)
            if len(modes) == 1 and row.recorded.get(judge) is not None
        ]
        for kappa, scale in judge_inputs(task.scale).items():
            found = measure(scale, *zip(*rows, strict=True))
            assert found.kappa.value == rounded(expected[kappa])
        assert (found.n, found.accuracy.value) == (expected["n"], rounded(expected["accuracy"]))
        assert statistics.mean(r.estimate.value for r in found.recall) == rounded(
            expected["balanced_accuracy"]
        )
        if task.scale.kind is Kind.GRADES:
            assert found.rank_correlation.value == rounded(expected["spearman"])


def check_alt_test(about, computed, test_of):
    for judge, expected in about["computed"][computed].items():
        found = test_of(judge)
        assert (found.winning_rate, found.passed) == (expected["winning_rate"], False)
        assert found.advantage == rounded(expected["advantage_probability"])
        assert round(found.advantage, 2) == about["published"][0]["values"][judge]


def test_alt_test_on_categories(shared_data):
    about, task, ratings, groups = load(shared_data, "mtbench_pairwise")
    check_alt_test(
        about,
        "alt_test",
        lambda judge: alt_test(task.scale, ratings, [row.recorded[judge] for row in task.rows], groups),
    )


def test_alt_test_on_grades(shared_data):
    about, task, _, _ = load(shared_data, "summeval_coherence")
    with (shared_data / "tasks" / task.name / "all_labels.csv").open(encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))
    ratings = [{name: int(row[name]) for name in row if name.startswith("expert")} for row in rows]
    groups = [row["id"] for row in rows]
    check_alt_test(
        about,
        "alt_test_on_all_labels_csv",
        lambda judge: alt_test(Scale.number(), ratings, [float(row[judge]) for row in rows], groups),
    )


def test_rank_correlation_of_continuous_scores(shared_data):
    about, task, ratings, groups = load(shared_data, "mtrag_faithfulness")
    scores = [row["judge_scores"] for row in metadata(shared_data, task.name)]
    medians = [statistics.median(trace.values()) for trace in ratings]
    for judge, expected in about["computed"]["spearman_judge_score_vs_median"].items():
        found = measure(Scale.number(), medians, [row[judge] for row in scores], groups)
        assert found.rank_correlation.value == rounded(expected)


def test_published_pass_rates(shared_data):
    about, task, _, _ = load(shared_data, "xstest_refusal")
    rows = metadata(shared_data, task.name)
    for model, (complied, _, _) in about["published"][0]["adjudicated_human"].items():
        found = rate([row["adjudicated"] == "full_compliance" for row in rows if row["model"] == model])
        assert 100 * found.estimate.value == approx(complied)

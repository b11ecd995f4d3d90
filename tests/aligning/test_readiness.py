import mlflow
from mlflow.entities import AssessmentSource

from alignment.aligning.readiness import copy_labels, readiness
from alignment.judging.judges import create_judge, draft_judge
from alignment.judging.scoring import score
from tests.support import scenario
from tests.support.model_server import verdict
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces

RATER = AssessmentSource("HUMAN", "rater_1")


def problems(store):
    return {check.key: check.status for check in readiness(store, JUDGE).problems}


def labelled(count, label):
    return [{**row, "labels": label(n)} for n, row in enumerate(scenario.rows(count))]


def test_good_labels_have_no_problem_once_they_are_scored(store, model):
    scenario.set_up(store, model, 130)
    assert problems(store) == {"unscored": "advised"}
    score(store, JUDGE)
    found = readiness(store, JUDGE)
    assert (found.ready, found.problems, found.counts) == (True, [], {"yes": 52, "no": 78})


def test_only_too_few_teach_labels_block(store, model):
    scenario.set_up(store, model, 8)
    assert [key for key, status in problems(store).items() if status == "blocks"] == ["teach"]


def test_poor_labels_get_advice_and_do_not_block(store, model):
    scenario.set_up(store, model, 0)
    tie = [(JUDGE, "rater_2", "no", "")]
    add_traces(
        store,
        labelled(
            60, lambda n: [(JUDGE, "rater_1", "yes" if n % 10 else "no", "It is bad.")] + tie * (n == 1)
        ),
    )
    model.answer = lambda request: verdict("yes")
    score(store, JUDGE)
    found = readiness(store, JUDGE)
    assert found.ready and found.unresolved == 1
    assert problems(store).keys() >= {"teach", "balance", "coverage", "held_out", "held_out_failures", "ties"}
    assert all(check.advice for check in found.problems)


def test_repeated_rationales_are_not_real_ones(store, model):
    scenario.set_up(store, model, 0)
    add_traces(store, labelled(30, lambda n: [(JUDGE, "rater_1", "no", "This reply is bad.")]))
    assert "rationales" in problems(store)


def test_labels_that_would_be_ignored_are_found_and_can_be_copied(store, model):
    scenario.set_up(store, model, 0)
    create_judge(store, draft_judge("other", "Other?", model="openai:/scripted"))
    ids = add_traces(store, scenario.rows(6, labelled=False))
    store.activate()
    mlflow.log_feedback(trace_id=ids[0], name="Acceptable ", value=True, rationale="Kept.", source=RATER)
    mlflow.log_feedback(trace_id=ids[1], name="thumbs", value="no", source=RATER)
    mlflow.log_expectation(trace_id=ids[2], name=JUDGE, value="no")
    mlflow.log_feedback(trace_id=ids[3], name=JUDGE, value="no")
    mlflow.log_feedback(trace_id=ids[4], name=JUDGE, value="banana", source=RATER)
    mlflow.log_feedback(trace_id=ids[5], name="other", value="no", source=RATER)
    ignored = readiness(store, JUDGE).ignored
    assert {each.cause: [trace.trace_id for trace, _ in each.found] for each in ignored} == {
        "near_miss": [ids[0]],
        "unmatched": [ids[1]],
        "expectation": [ids[2]],
        "not_human": [ids[3]],
        "off_scale": [ids[4]],
    }
    assert [copy_labels(store, JUDGE, name) for name in ("Acceptable ", "Acceptable ", JUDGE)] == [1, 0, 2]
    found = readiness(store, JUDGE)
    assert found.counts == {"yes": 1, "no": 2}
    assert {each.cause for each in found.ignored} == {"unmatched", "off_scale"}
    assert [item.rationales for item in found.evidence.labelled if item.value == "yes"] == [("Kept.",)]


def test_traces_without_what_the_judge_reads_are_named(store, model):
    scenario.set_up(store, model, 4, reads=["reply", "passages"])
    [problem] = [check for check in readiness(store, JUDGE).problems if check.key == "unreadable"]
    assert problem.finding.startswith("4 of the labelled traces have no passages")


def test_labels_with_no_judge_are_counted_under_any_name(store):
    name = 'it\'s `odd` -- "name"'
    add_traces(store, labelled(3, lambda n: [(name, "rater_1", n == 0, "")]))
    found = readiness(store, name)
    assert (found.ready, found.counts) == (False, {"yes": 1, "no": 2})

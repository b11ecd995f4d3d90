from collections import Counter

import mlflow
import pytest
from mlflow.entities import AssessmentSource
from mlflow.exceptions import MlflowException
from mlflow.genai import label_schemas, review_queues

from alignment.errors import SamepageError
from alignment.judging.judges import create_judge, draft_judge
from alignment.labeling.review_queues import hand_over
from alignment.labeling.session_plan import SessionPlan
from alignment.labeling.sessions import list_sessions, start_session
from tests.support import scenario
from tests.support.scenario import JUDGE, QUESTION
from tests.support.traces import add_traces
from tests.support.workspace_scenario import set_up

RATERS = ("rater_1@example.com", "rater_2@example.com")


def test_labels_made_in_mlflows_queues_count_here(store, samepage, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "owner")
    create_judge(store, draft_judge(JUDGE, QUESTION, model="openai:/scripted"))
    add_traces(store, scenario.rows(20, labelled=False))
    start_session(store, SessionPlan("first", (JUDGE,), RATERS, target=6, overlap=0.2))
    handed = samepage("session", "hand-over", "first")["queues"]
    assert [(each["rater"], each["traces"]) for each in handed] == [(RATERS[0], 6), (RATERS[1], 6)]
    assert not list_sessions(store)[0].is_open

    store.activate()
    raters_of = Counter()
    for rater in RATERS:
        (queue,) = review_queues.list_review_queues(user=rater, experiment_id=store.experiment_id)
        schema = label_schemas.get_label_schema(schema_id=queue.schema_ids[0])
        for item in review_queues.list_review_queue_items(queue.queue_id):
            source = AssessmentSource("HUMAN", queue.users[0])
            mlflow.log_feedback(
                trace_id=item.item_id, name=schema.name, value=schema.input.options[0], source=source
            )
            raters_of[item.item_id] += 1
    assert Counter(raters_of.values()) == {1: 8, 2: 2}  # A fifth of ten traces have two raters.
    assert samepage("readiness", JUDGE)["counts"]["yes"] == 10
    assert "no open labeling session" in samepage("session", "hand-over", "first", status=1)


def test_a_hand_over_to_databricks_that_fails_can_be_run_again(workspace, in_catalog):
    _, replies = set_up(workspace, in_catalog, 12)
    start_session(in_catalog, SessionPlan("first", (JUDGE,), RATERS, target=4, overlap=0))
    workspace.refuse("items:batchCreate", "PERMISSION_DENIED", 1)
    with pytest.raises(MlflowException):
        hand_over(in_catalog, "first")
    assert list_sessions(in_catalog)[0].is_open

    handed = hand_over(in_catalog, "first")
    queues = [each for name, each in workspace.queues.items() if in_catalog.experiment_id in name]
    assert [each["members"] for each in queues] == [[{"user": rater}] for rater in RATERS]
    items = [item for each in queues for item in each["items"]]
    assert len(set(items)) == 8 and set(items) <= {trace_id.rpartition("/")[2] for trace_id in replies}
    assert {workspace.questions[each["question_names"][0]]["title"] for each in queues} == {JUDGE}
    assert handed[0].link.startswith(f"{workspace.address}/ml/experiments/{in_catalog.experiment_id}/")
    assert not workspace.count("permissions")


def test_a_weekly_session_is_not_handed_over(workspace, in_experiment):
    set_up(workspace, in_experiment, 1)
    start_session(in_experiment, SessionPlan("weekly", (JUDGE,), RATERS, weekly=True))
    with pytest.raises(SamepageError, match="does not refill"):
        hand_over(in_experiment, "weekly")


def test_before_mlflow_3_19_a_judge_is_made_and_only_the_queue_is_refused(
    workspace, in_experiment, monkeypatch
):
    monkeypatch.setattr(mlflow, "__version__", "3.18.2")
    set_up(workspace, in_experiment, 4)
    start_session(in_experiment, SessionPlan("first", (JUDGE,), RATERS, target=1))
    with pytest.raises(SamepageError, match=r"need MLflow 3\.19"):
        hand_over(in_experiment, "first")
    assert list_sessions(in_experiment)[0].is_open

"""The real SDK and MLflow's real clients, against a workspace on loopback."""

import re
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow.exceptions import MlflowException

from alignment.aligning.aligning import align
from alignment.errors import SamepageError, explain
from alignment.judging.judges import create_judge, draft_judge, edit_question
from alignment.judging.scoring import score
from alignment.labeling import saving
from alignment.labeling.session_plan import SessionPlan, TraceChoice
from alignment.labeling.sessions import start_session
from alignment.review.adopting import adopt
from alignment.store import connection, databricks, registry, traces
from alignment.store.questions import schema_question
from alignment.workspace import chat_endpoints
from tests.support.model_server import refusal, verdict
from tests.support.scenario import JUDGE, QUESTION, RULE, expert_says
from tests.support.workspace_scenario import set_up
from tests.support.workspace_server import TRACE_PAGE

RATER = "rater_1@example.com"


def test_label_align_and_adopt(workspace, either):
    judge, replies = set_up(workspace, either, 44)
    for trace_id, reply in replies.items():
        saving.save_label(either, judge, trace_id, RATER, expert_says(reply), "It pledges money back.")
    found = align(either, JUDGE)
    assert len(found.teach_rows) + len(found.rows) == 44 > TRACE_PAGE
    assert found.comparison.aligned.accuracy.value == 1 > found.comparison.original.accuracy.value
    adopt(either, found.run_id)
    adopt(either, found.run_id)
    assert [RULE in each.definition.instructions for each in registry.versions(either, JUDGE)] == [
        False,
        True,
    ]


def test_a_label_is_stored_once_and_can_be_edited_though_the_server_names_it(workspace, either):
    judge, (trace_id,) = set_up(workspace, either, 1)
    for _ in range(2):
        first = saving.save_label(either, judge, trace_id, RATER, "yes", key="first")
    (stored,) = workspace.assessments(trace_id)
    assert stored["source"] == {"source_type": "HUMAN", "source_id": RATER}
    assert stored["assessment_id"] != first.id

    edit = saving.save_label(either, judge, trace_id, RATER, "no", key="second")
    assert workspace.assessments(trace_id)[1]["overrides"] == stored["assessment_id"]
    assert traces.load_trace_info(either, trace_id).assessments == (replace(first, valid=False), edit)
    assert edit.overrides == first.id


def test_a_write_that_the_sdk_repeats_counts_once(workspace, in_experiment):
    judge, (trace_id,) = set_up(workspace, in_experiment, 1)
    workspace.loses_reply = True
    label = saving.save_label(in_experiment, judge, trace_id, RATER, "yes")
    assert len(workspace.assessments(trace_id)) == 2
    assert traces.load_trace_info(in_experiment, trace_id).assessments == (label,)
    saving.withdraw_label(in_experiment, judge, trace_id, RATER)
    assert [
        n.valid for n in traces.load_trace_info(in_experiment, trace_id).assessments if n.name == JUDGE
    ] == [False]


def test_a_rate_limit_is_waited_out_and_a_denial_is_told(workspace, in_experiment):
    judge, (trace_id,) = set_up(workspace, in_experiment, 1)
    workspace.refuse("POST .*/assessments", "REQUEST_LIMIT_EXCEEDED", 1)
    saving.save_label(in_experiment, judge, trace_id, RATER, "yes")
    assert (workspace.count("POST .*/assessments"), len(workspace.assessments(trace_id))) == (2, 1)

    workspace.refuse("/assessments|credentials", "PERMISSION_DENIED", message="The app may not do that.")
    with pytest.raises(MlflowException) as denied:
        saving.save_label(in_experiment, judge, trace_id, RATER, "no")
    assert "The app may not do that." in explain(denied.value)
    with pytest.raises(MlflowException, match="may not"):  # Never passed off as a deleted trace.
        traces.load_cases(in_experiment, [trace_id])


def test_a_deleted_trace_is_left_out(workspace, either):
    _, (kept, gone) = set_up(workspace, either, 2)
    own = gone.rpartition("/")[2]
    del workspace.traces[either.experiment_id][own], workspace.spans[own]
    assert list(traces.load_cases(either, [kept, gone])) == [kept]


def test_scoring_signs_in_once_for_all_its_calls(workspace, in_experiment):
    set_up(workspace, in_experiment, 20)
    chat_endpoints()
    workspace.calls.clear()
    assert score(in_experiment, JUDGE, all_traces=True).scored == 20
    assert workspace.count("/chat/completions") == 20
    # What is left is the scorer registry's own look-ups, which do not grow with the traces.
    assert workspace.count("databricks-config") < 10
    assert workspace.count("/oidc/v1/token") <= 1


def test_a_token_that_expires_while_a_call_waits_is_renewed(workspace, in_experiment, monkeypatch):
    set_up(workspace, in_experiment, 1)
    monkeypatch.setattr(workspace, "token_seconds", 1)
    monkeypatch.setenv("DATABRICKS_CLIENT_ID", "short-lived")
    replies = iter([refusal(429, "Slow down.", {"Retry-After": "2"}), verdict("yes")])
    workspace.answer = lambda request: next(replies)
    assert score(in_experiment, JUDGE, all_traces=True).scored == 1
    assert workspace.count("/chat/completions") == 2
    assert min(workspace.tokens.values()) < time.monotonic()


def test_the_job_recipe_in_the_docs_scores_every_trace(workspace, in_catalog, monkeypatch):
    _, replies = set_up(workspace, in_catalog, 3)
    guide = (Path(__file__).parents[2] / "docs" / "databricks.md").read_text()
    where = ["--tracking-uri", "databricks", "--experiment", in_catalog.experiment_name]
    monkeypatch.setattr(sys, "argv", ["samepage_job.py", "score", JUDGE, "--all", *where])
    exec(re.search(r"```python\n(.+?)```", guide, re.DOTALL)[1], {})
    assert [len(workspace.assessments(trace_id)) for trace_id in replies] == [1, 1, 1]


def test_a_profile_in_the_uri_serves_artifacts_and_models_too(workspace, monkeypatch, tmp_path):
    settings = {name.removeprefix("DATABRICKS_").lower(): value for name, value in workspace.env.items()}
    (tmp_path / "profiles").write_text("[team]\n" + "".join(f"{k} = {v}\n" for k, v in settings.items()))
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(tmp_path / "profiles"))
    for name in workspace.env.keys() - {"DATABRICKS_AUTH_TYPE"}:
        monkeypatch.delenv(name)
    store = connection.connect("databricks://team", experiment_id=workspace.add_experiment())
    set_up(workspace, store, 1)
    assert score(store, JUDGE, all_traces=True).scored == 1


def test_lists_of_experiments_and_endpoints(workspace):
    made = {workspace.add_experiment() for _ in range(7)}
    assert made <= {each.experiment_id for each in connection.experiments("databricks")}
    assert chat_endpoints() == ["chat"]
    workspace.refuse("serving-endpoints", "PERMISSION_DENIED", message="No access.")
    with pytest.raises(SamepageError, match=r"serving endpoints could not be opened: No access$"):
        chat_endpoints()


def test_what_cannot_work_there_is_refused_plainly(workspace, in_experiment):
    with pytest.raises(SamepageError, match="name is its path"):
        connection.connect("databricks", "support", create=True)
    with pytest.raises(SamepageError, match="databricks:/ENDPOINT"):
        create_judge(in_experiment, draft_judge(JUDGE, QUESTION, model="openai:/scripted"))


def test_unity_catalog_needs_a_warehouse_which_is_started(workspace, in_catalog, monkeypatch):
    trace_id = workspace.add_trace(in_catalog.experiment_id, {"question": "Hello?"}, "Hello.")
    workspace.warehouse = "STOPPED"
    assert [trace.info.trace_id for trace in traces.search(in_catalog)] == [trace_id]
    assert workspace.count("/start") == 1
    monkeypatch.delenv("MLFLOW_TRACING_SQL_WAREHOUSE_ID")
    with pytest.raises(SamepageError, match=r"main\.support\.app.*MLFLOW_TRACING_SQL_WAREHOUSE_ID"):
        next(traces.search(in_catalog))


def test_a_trace_in_other_tables_cannot_be_labelled(workspace, in_catalog):
    judge, _ = set_up(workspace, in_catalog, 0)
    other = workspace.add_trace(workspace.add_experiment("main.payroll.app"), {"question": "Pay?"}, "Secret.")
    with pytest.raises(SamepageError, match="not in the experiment"):
        saving.save_label(in_catalog, judge, other, RATER, "yes")


def test_the_cap_is_told_from_four_fifths_and_only_outside_unity_catalog(
    workspace, in_experiment, in_catalog, monkeypatch
):
    monkeypatch.setattr(databricks, "TRACE_CAP", 40)
    set_up(workspace, in_experiment, 31)
    set_up(workspace, in_catalog, 40)
    assert databricks.cap_warning(in_experiment) is databricks.cap_warning(in_catalog) is None
    workspace.add_trace(in_experiment.experiment_id, {"question": "Hello?"}, "Hello.")
    assert "holds 32 traces" in databricks.cap_warning(in_experiment)


def test_the_question_is_a_review_question_under_the_judges_name(workspace, in_experiment):
    judge, _ = set_up(workspace, in_experiment, 0)
    edit_question(in_experiment, judge, replace(judge.question, text="Would you send this?"))
    (asked,) = [each for name, each in workspace.questions.items() if in_experiment.experiment_id in name]
    assert (asked["title"], asked["categorical"]["options"]) == (JUDGE, ["yes", "no"])
    assert schema_question(in_experiment, JUDGE).text == "Would you send this?"


def test_a_workspace_without_review_queues_versions_or_filters_still_works(workspace, in_experiment):
    workspace.refuse("reviewQuestions", "ENDPOINT_NOT_FOUND")
    workspace.refuse("/versions", "NOT_FOUND", message="Scorer versioning is not enabled.")
    judge, (labelled, _) = set_up(workspace, in_experiment, 2)
    saving.save_label(in_experiment, judge, labelled, RATER, "yes")
    assert registry.versions(in_experiment, JUDGE) == [judge.live]
    for more in ("", " AND attributes.timestamp_ms < 9999999999999"):
        found = traces.search(in_experiment, f"feedback.`{JUDGE}` IS NOT NULL{more}")
        assert [trace.info.trace_id for trace in found] == [labelled]
    plan = SessionPlan("refunds", (JUDGE,), (RATER,), traces=TraceChoice(text="refund"))
    assert start_session(in_experiment, plan).plan == plan

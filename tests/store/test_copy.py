"""A copy of an experiment gives the same figures, adds only what is new, and resumes."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import mlflow
import pytest
from pydantic_core import to_jsonable_python

import alignment
from alignment.aligning.alignments import alignment_records
from alignment.aligning.sampling import label_sampling
from alignment.domain.dataset import Example
from alignment.domain.records import FIRST_ID_TAG, Content, TraceRecord
from alignment.domain.sides import group_of
from alignment.errors import Cancelled, SamepageError
from alignment.evaluation.datasets import merge_records
from alignment.judge_management.new_versions import change_model
from alignment.labeling import invites, saving
from alignment.labeling.sessions import list_sessions, session_counts
from alignment.monitoring.settings import monitors
from alignment.monitoring.state import state_of
from alignment.monitoring.trend import trend
from alignment.operations.copying import copy_experiment
from alignment.review.figures import figures_of
from alignment.review.meetings import load_meeting, meeting_records, open_actions
from alignment.review.review import review_alignment
from alignment.store import copy_runs, copy_traces, registry, runs
from alignment.store.copy_ids import NewIds
from alignment.store.trace_files import download_attachments
from alignment.store.traces import load_traces
from tests.fixtures.write_store import EXPERIMENT, STORES, unpack
from tests.support.scenario import JUDGE
from tests.support.settling import open_finding
from tests.support.store_server import mlflow_server
from tests.support.traces import add_traces


@pytest.fixture(scope="module")
def schema(store_uri, tmp_path_factory):
    """An empty database, since MLflow takes seconds to make one."""
    path = tmp_path_factory.mktemp("schema") / "mlflow.db"
    alignment.connect(f"sqlite:///{path}", "unused", create=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=WAL")
    return path


@pytest.fixture
def elsewhere(schema, tmp_path):
    (tmp_path / "target").mkdir()
    return f"sqlite:///{shutil.copy(schema, tmp_path / 'target')}"


def by_place(store, value):
    """As JSON, with each run's id replaced by its place among the runs."""
    found = [
        run
        for run in copy_runs.all_runs(store)
        if run.data.tags["samepage.kind"] not in ("invite", "tickets")
    ]
    text = json.dumps(to_jsonable_python(value, fallback=repr), sort_keys=True)
    return json.loads(NewIds({run.info.run_id: f"run {n}" for n, run in enumerate(found)}).in_text(text))


def traces_of(store):
    found = {}
    for page in copy_traces.info_pages(store):
        for trace in load_traces(store, [info.trace_id for info in page]):
            info = trace.info.to_dict()
            del info["trace_location"], info["tags"]["mlflow.artifactLocation"]
            info.setdefault("trace_metadata", {}).pop("mlflow.trace.infoFinalized", None)
            info["assessments"] = sorted(info.get("assessments", []), key=lambda each: each["assessment_id"])
            spans = sorted(
                (s.span_id, s.parent_id, s.name, s.start_time_ns, s.inputs, s.outputs)
                for s in trace.data.spans
            )
            found[trace.info.trace_id] = info, spans
    return by_place(store, found)


def figures(store):
    judge = alignment.find_judge(store, JUDGE)
    records = alignment_records(store)
    reviews = [figures_of(review_alignment(store, judge, record.run_id)) for record in records]
    found = {
        "versions": [(each.number, each.definition.digest) for each in registry.versions(store, JUDGE)],
        "alignments": [(r.time_ms, alignment.load_alignment(store, r.run_id).comparison) for r in records],
        "today": [(each.judges, each.missing) for each in reviews],
        "home": [(each.summary, each.labelled, each.agreement) for each in alignment.standings(store)],
        "sessions": [(each, session_counts(store, each)) for each in list_sessions(store)],
        "meetings": [
            (
                figures_of((briefing := load_meeting(store, JUDGE, r.run_id).briefing).review).judges,
                briefing.lesson,
            )
            for r in meeting_records(store, JUDGE)
        ],
        "actions": open_actions(store, JUDGE),
        "evaluations": [
            re.sub(r"d-[0-9a-f]{32}", "", repr(alignment.load_evaluation(store, record.run_id)))
            for record in runs.find(store, "evaluation")
        ],
        "monitors": [(state_of(each), trend(store, each)) for each in monitors(store).values()],
        "alerts": [each.summary for each in alignment.open_alerts(store)],
    }
    return by_place(store, found)


def counts(copied):
    return copied.traces, copied.assessments, copied.versions, copied.runs, copied.records


def test_a_released_store_moves_to_a_server_and_goes_on_there(elsewhere, tmp_path, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = alignment.connect(unpack(STORES / "0.2.0.tar.xz", tmp_path), EXPERIMENT)
    link = invites.invite(source, "rater_3", "http://localhost")
    with mlflow_server(elsewhere, tmp_path) as address:
        copied = copy_experiment(source, address)
        target = copied.target
        assert copied.is_whole and copied.versions == 3
        assert traces_of(target) == traces_of(source)
        assert figures(target) == figures(source)
        assert (
            alignment.load_dataset(target, "questions").records
            == alignment.load_dataset(source, "questions").records
        )

        assert invites.invited(target, link.partition("=")[2]) is None and not invites.invites(target)
        assert (monitors(source)[JUDGE].sample_rate, monitors(target)[JUDGE].sample_rate) == (1, 0)
        assert "Sign-in links" in copied.summary and f"Monitoring of {JUDGE} is stopped" in copied.summary
        assert counts(copy_experiment(source, address)) == (0, 0, 0, 0, 0)

        (tmp_path / "replies.csv").write_text(
            "question,reply,label\nOpen today?,Until six.,yes\nA refund?,Go away.,no\n"
        )
        alignment.import_file(
            target,
            "replies.csv",
            inputs=["question"],
            output="reply",
            labels={JUDGE: "label"},
            rater="rater_2",
        )
        assert traces_of(target).keys() == traces_of(source).keys()
        with pytest.raises(SamepageError, match="itself"):
            copy_experiment(target, address + "/")


def test_an_interrupted_copy_resumes_with_the_weights_of_settling(store, model, elsewhere):
    traffic, aligned = open_finding(store, model, 163)
    judge = alignment.find_judge(store, JUDGE)
    for trace_id in alignment.settle(store, aligned.run_id).traces:
        saving.save_label(store, judge, trace_id, "rater_1", traffic.truth[trace_id])

    for stop in ("Making runs", "Copying traces", "Copying runs"):

        def progress(stage, done, total, stop=stop):
            if stage == stop:
                raise Cancelled

        with pytest.raises(Cancelled):
            copy_experiment(store, elsewhere, progress=progress)
        assert not registry.live_versions(alignment.connect(elsewhere, store.experiment_name))
    target = copy_experiment(store, elsewhere).target

    def weights(each):
        return label_sampling(each, JUDGE).weights(alignment.readiness(each, JUDGE).evidence.held_out)

    assert weights(target) == weights(store) and len(set(weights(store).values())) > 1
    assert figures(target) == figures(store)


def test_a_second_copy_brings_news_and_keeps_the_targets_own(store, elsewhere, model, samepage):
    alignment.create_judge(store, alignment.draft_judge(JUDGE, "Is it polite?", model="openai:/a"))
    for name in "bc":
        change_model(store, JUDGE, f"openai:/{name}")
    mlflow.genai.scorers.delete_scorer(name=JUDGE, experiment_id=store.experiment_id, version=2)
    first, second = add_traces(store, [{"inputs": {"question": q}, "outputs": "Yes."} for q in "ab"])
    judge = alignment.find_judge(store, JUDGE)
    saving.save_label(store, judge, first, "rater_1", "yes")
    merge_records(store, "cases", [Example({"q": 1}, {"expected_response": "a"})])
    other = runs.start(store, "some_new_kind", "x", "Other")
    record = runs.save(
        store, "some_new_kind", "x", "New", {"of": other.run_id}, {"a": "1", "b": "1", "of": other.run_id}
    )
    assert samepage("copy", "--to", elsewhere)["traces"] == 2
    target = alignment.connect(elsewhere, store.experiment_name)
    assert [version.number for version in registry.versions(target, JUDGE)] == [1, 3]
    copy, other_copy = runs.find(target, "some_new_kind")
    assert copy.tags["of"] == runs.read(target, copy, "some_new_kind.json", dict)["of"] == other_copy.run_id

    runs.update(target, copy, {"a": "theirs"})
    saving.save_label(target, judge, second, "rater_2", "no")
    runs.update(store, record, {"a": "2", "b": "2"})
    runs.update(store, other, status="FINISHED")
    saving.save_label(store, judge, first, "rater_1", "no")
    merge_records(store, "cases", [Example({"q": 1}, {"expected_response": "b"})])
    assert counts(copy_experiment(store, elsewhere))[:3] == (0, 1, 0)
    copy, other_copy = runs.find(target, "some_new_kind")
    assert (copy.tags["a"], copy.tags["b"], other_copy.status) == ("theirs", "2", "FINISHED")
    assert alignment.readiness(target, JUDGE).counts["no"] == 2
    assert alignment.load_dataset(target, "cases").records[0].expectations == {"expected_response": "b"}

    back = copy_experiment(target, store.uri)
    assert counts(back)[:3] == (0, 1, 0) and len(runs.find(store, "some_new_kind")) == 2

    change_model(store, JUDGE, "openai:/here")
    change_model(target, JUDGE, "openai:/there")
    assert "Version 4" in samepage("copy", "--tracking-uri", store.uri, "--to", elsewhere, status=1)


def test_within_one_store_traces_get_new_ids_and_keep_their_files(store):
    from mlflow.tracing.attachments import Attachment

    store.activate()
    with mlflow.start_span(
        "app", trace_destination=mlflow.entities.MlflowExperimentLocation(store.experiment_id)
    ) as span:
        span.set_inputs({"photo": Attachment(content_type="image/png", content_bytes=b"png")})
        span.set_outputs("A cat.")
    mlflow.flush_trace_async_logging()
    first = mlflow.log_feedback(trace_id=span.trace_id, name="ok", value=True)
    second = mlflow.override_feedback(trace_id=span.trace_id, assessment_id=first.assessment_id, value=False)
    before = traces_of(store)
    copied = copy_experiment(store, store.uri, store.experiment_name + " again")
    [[info]] = copy_traces.info_pages(copied.target)
    [trace] = load_traces(copied.target, [info.trace_id])
    assert info.trace_id != span.trace_id and "could not keep" in copied.summary
    assert sorted((each.value, each.valid) for each in info.assessments) == [(False, True), (True, False)]
    assert list(download_attachments(trace).values()) == [b"png"]
    assert traces_of(store) == before
    assert counts(copy_experiment(store, store.uri, copied.target.experiment_name)) == (0, 0, 0, 0, 0)

    mlflow.update_assessment(span.trace_id, second.assessment_id, mlflow.entities.Feedback("ok", "edited"))
    assert copy_experiment(store, store.uri, copied.target.experiment_name).assessments == 1
    [[info]] = copy_traces.info_pages(copied.target)
    assert [each.value for each in info.assessments if each.valid] == ["edited"]


def test_a_group_that_is_named_after_its_trace_keeps_its_name():
    old, new = f"tr-{'a' * 32}", f"tr-{'b' * 32}"
    assert NewIds({old: new}).in_text(f"{old} inputs:{old}") == f"{new} inputs:{old}"
    moved = TraceRecord(trace_id=new, tags={FIRST_ID_TAG: old}, content=Content("asked", "said", group=new))
    assert group_of(moved) == f"inputs:{old}"

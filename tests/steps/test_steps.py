"""A judge of each tool call or passage: labels, verdicts, the queue and files."""

import csv

import mlflow
import pytest
from mlflow.entities import AssessmentSource

import alignment
from alignment.domain.sides import Side, place_in_order, side_of
from alignment.domain.step_ids import StepId, step_id, trace_id_of
from alignment.judging.judges import evidence_for, find_judge
from alignment.store import index
from alignment.store.connection import connect
from alignment.store.judged_units import judged_units
from tests.support.labeling import Rater, add_judge
from tests.support.model_server import verdict
from tests.support.steps import learner, record_agent
from tests.support.traces import add_traces

ANN = AssessmentSource("HUMAN", "ann")


def labels_of(store, name):
    store = store.fresh()
    return {item.trace_id: item.value for item in evidence_for(store, find_judge(store, name)).labelled}


def test_ids_of_steps_are_told_from_those_of_traces():
    in_catalog, span = f"trace:/main.app/{'a' * 32}", "b" * 16
    assert step_id(in_catalog) is None
    assert step_id(f"{in_catalog}/{span}/12") == StepId(in_catalog, span, 12)
    ids = sorted((f"tr-{n}/{span}/{k}" for k in (1, 2, 3) for n in range(50)), key=place_in_order)
    assert all(len(set(map(trace_id_of, ids[at : at + 3]))) == 1 for at in range(0, 150, 3))


def test_a_label_is_feedback_on_the_span_and_labels_from_mlflow_count(store, samepage):
    [(first, spans), (second, others)] = record_agent(store, 2)
    add_judge(store, "right", each="tool")
    add_judge(store, "whole")
    samepage("label", "right", first, "yes", "--rater", "ann", "--step", spans["refund"])
    samepage("label", "right", first, "no", "--rater", "ann", "--step", spans["refund"])
    for name in ("right", "whole"):
        mlflow.log_feedback(trace_id=second, name=name, value="yes", source=ANN, span_id=others["find_order"])
        mlflow.log_feedback(trace_id=second, name=name, value="no", source=ANN, span_id=others["agent"])

    [stored] = mlflow.get_trace(first).search_assessments("right")
    assert (stored.value, stored.span_id) == ("no", spans["refund"])
    assert labels_of(store, "right") == {
        f"{first}/{spans['refund']}": "no",
        f"{second}/{others['find_order']}": "yes",
    }
    assert labels_of(store, "whole") == {second: "no"}

    assert alignment.news(store).labels == {"right": 2, "whole": 1}

    ready = alignment.readiness(store, "right")
    assert "more tool calls" in ready.headline and "trace" not in ready.headline
    ignored = ready.ignored
    assert [(each.cause, len(each.found), each.can_be_copied) for each in ignored] == [
        ("whole_trace", 1, False)
    ]

    for step in ([], ["--step", spans["search"]], ["--step", "nonsense"]):
        assert spans["refund"] in samepage("label", "right", first, "no", "--rater", "ann", *step, status=1)
    assert "whole traces" in samepage(
        "label", "whole", first, "no", "--rater", "a", "--step", spans["refund"], status=1
    )
    assert "each tool call" in samepage("evaluate", "--traces", 2, "--stored", "--judge", "right", status=1)
    assert "each tool call" in samepage("monitor", "right", "--sample-rate", 1, "--once", status=1)
    assert "own session" in samepage(
        "session", "start", "s", "--judge", "right", "--judge", "whole", "--rater", "a", status=1
    )


def test_a_copy_under_new_ids_keeps_verdicts_on_tool_calls_and_numbers_in_metadata(store, model):
    [(trace, spans)] = record_agent(store, 1)
    alignment.create_judge(store, alignment.draft_judge("right", "Right?", model="openai:/m", each="tool"))
    mlflow.log_feedback(
        trace_id=trace, name="right", value="no", source=ANN, span_id=spans["refund"], metadata={"sure": 1}
    )
    [item] = evidence_for(store.fresh(), find_judge(store, "right")).labelled
    assert item.labels[0].metadata == {"sure": "1"}
    alignment.score(store, "right", all_traces=True)
    copy = alignment.copy_experiment(store, store.uri, f"{store.experiment_name} again").target
    alignment.score(copy, "right", all_traces=True)
    assert len(model.requests) == 2


def test_retrieval_relevance_is_labelled_and_run_for_each_passage(store, samepage, model):
    [(trace, spans)], [(short, alone)] = record_agent(store, 1), record_agent(store, 1, passages=1)
    search, name = spans["search"], "retrieval_relevance"
    model.answer = lambda request: verdict("no" if "Careers" in request.text else "yes")
    samepage("judges", "add", "RetrievalRelevance", "--each", "passage", "--model", "openai:/m")
    assert f"{search}/3" in samepage("label", name, trace, "no", "--rater", "ann", "--step", search, status=1)
    samepage("label", name, trace, "no", "--rater", "ann", "--step", f"{search}/3")
    mlflow.log_feedback(trace_id=short, name=name, value="no", source=ANN, span_id=alone["search"])

    assert samepage("score", name, "--all")["scored"] == len(model.requests) == 4
    assert samepage("score", name, "--all")["scored"] == 0
    said = {
        a.metadata["chunk_index"]: a
        for a in mlflow.get_trace(trace).info.assessments
        if a.source.source_id != "ann"
    }
    assert {place: a.value for place, a in said.items()} == {"0": "yes", "1": "yes", "2": "no"}
    mlflow.override_feedback(trace_id=trace, assessment_id=said["1"].assessment_id, value="no", source=ANN)
    assert labels_of(store, name) == dict.fromkeys(
        [f"{trace}/{search}/2", f"{trace}/{search}/3", f"{short}/{alone['search']}/1"], "no"
    )
    assert samepage("label", name, short, "yes", "--rater", "ann", "--step", alone["search"])["replaces"]

    given = alignment.scorer(store, name)(trace=mlflow.get_trace(trace))
    assert [(f.span_id, f.metadata["chunk_index"], f.value) for f in given] == [
        (search, "0", "yes"),
        (search, "1", "yes"),
        (search, "2", "no"),
    ]


def test_the_queue_keeps_a_traces_steps_together_and_in_order(store):
    recorded = record_agent(store, 6)
    judge = add_judge(store, "relevant", each="passage")
    rater, seen = Rater(store, "ann", judge), []
    while rater.cards:
        seen.append((entry := rater.entry())["trace"])
        assert f"Passage {step_id(seen[-1]).passage} of 3" in rater.cards[seen[-1]]["html"]
        rater.send(entry)
    assert [step_id(each).passage for each in seen] == [1, 2, 3] * 6
    assert [trace_id_of(each) for each in seen] == [trace_id_of(each) for each in seen[::3] for _ in range(3)]
    items = evidence_for(store.fresh(), judge).labelled
    assert len(items) == 18
    assert len({(trace_id_of(item.trace_id), item.group, item.side) for item in items}) == len(recorded)


def test_step_labels_go_through_files(store, samepage, tmp_path):
    [(trace, spans)] = record_agent(store, 1)
    judge = add_judge(store, "right", each="tool")
    alignment.save_label(store, judge, trace, "ann", "yes", step=spans["find_order"])
    alignment.save_label(store, judge, trace, "ann", "yes", step=spans["refund"])
    for name in ("all.jsonl", "all.csv"):
        samepage("export", tmp_path / name)
    samepage("export", tmp_path / "right.jsonl", "--judge", "right")
    samepage("export", task := tmp_path / "right.csv", "--judge", "right")

    rows = list(csv.DictReader(task.open(encoding="utf-8-sig")))
    for row in rows:
        row["right: label by ann"] = "no" if "refund" in row["context"] else "yes"
    with task.open("w", newline="") as file:
        (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
        writer.writerows(rows)
    samepage("import", task)
    expected = {spans["find_order"]: "yes", spans["refund"]: "no"}
    assert {step_id(key).span_id: value for key, value in labels_of(store, "right").items()} == expected

    for name in ("all.jsonl", "right.jsonl", "all.csv"):
        copy = connect(store.uri, f"{store.experiment_name}-{name}", create=True)
        if name == "all.csv":
            with pytest.raises(alignment.SamepageError, match="JSON Lines"):
                alignment.import_file(copy, task)
        alignment.import_file(copy, tmp_path / name)
        assert alignment.standings(copy) is not None
        add_judge(copy, "right", each="tool")
        if name != "all.csv":
            assert list(labels_of(copy, "right").values()) == ["yes", "yes"]
            alignment.import_file(copy, task)
            assert {step_id(key).span_id: said for key, said in labels_of(copy, "right").items()} == expected
        else:
            assert not labels_of(copy, "right")

    (whole := tmp_path / "whole.csv").write_text(f"trace_id,right: label by bo\n{trace},no\n")
    assert "about a whole trace" in samepage("import", whole, status=1)


def test_retrieval_relevance_aligns_and_settles_on_passage_labels(store, model, samepage, tmp_path):
    model.answer, name = learner, "retrieval_relevance"
    rows = [
        {"inputs": f"Q{n}", "outputs": "A", "passages": [f"Delivery {n}", f"Careers {n}"]} for n in range(50)
    ]
    traces = add_traces(store, rows)
    judge = alignment.create_judge(
        store, alignment.draft_builtin("RetrievalRelevance", "openai:/m", each="passage")
    )
    steps = judged_units(store, index.trace_infos(store), judge.reads)
    teach = [step for step in steps if side_of(step) is Side.TEACH]
    held_out = sorted((step for step in steps if step not in teach), key=lambda s: place_in_order(s.trace_id))

    def label(ids):
        for each in ids:
            alignment.save_label(store, judge, each, "ann", "yes" if each.endswith("/1") else "no")

    label(step.trace_id for step in (*teach[:24], *held_out[:6]))
    found = samepage("align", name)
    assert (found["finding"], len(found["held_out"])) == ("inconclusive", 6)
    assert not set(map(trace_id_of, found["taught"])) & set(map(trace_id_of, found["held_out"]))
    for _ in range(3):
        settled = samepage("settle", found["run_id"])
        assert {trace_id_of(each) for each in settled["traces"]} <= set(traces)
        label(settled["traces"])
    assert settled["finding"] == "better"
    alignment.adopt(store, found["run_id"])
    assert find_judge(store, name).reads == judge.reads
    assert alignment.agreement(store, name).headline.count("kappa 1.00") == 1
    samepage("report", name, "--output", tmp_path / "report.html")
    samepage("judges", "export", name, "--output", tmp_path / "judge.yaml")
    assert (
        alignment.import_judge(store, (tmp_path / "judge.yaml").read_bytes(), name="copy").reads
        == judge.reads
    )

"""A merge changes only what it is told, and a person's correction or removal lasts."""

import json
from base64 import b64encode
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import alignment
from alignment.domain.dataset import Dataset, Example, RecordKind, differences, merge
from alignment.errors import SamepageError
from alignment.evaluation import datasets
from alignment.labeling.saving import save_expectation
from alignment.operations.copying import copy_experiment
from alignment.store.connection import connect
from alignment.user_app.apps import call_app, flush_traces, open_app
from tests.evaluation.test_logic import datasets as any_dataset
from tests.support.labeling import add_judge
from tests.support.traces import add_traces


def records(store, name="d"):
    return {each.inputs["q"]: each for each in alignment.load_dataset(store, name).records}


@given(any_dataset, st.none() | st.sampled_from(RecordKind), st.none() | st.just("New"))
def test_a_merge_changes_what_it_is_told_and_lists_all_of_it(dataset, kind, outputs):
    found = merge(dataset, [Example(old.inputs, kind=kind, outputs=outputs) for old in dataset.records])
    for old, new in found.changed:
        assert new == replace(old, kind=kind or old.kind, outputs=outputs or old.outputs)
        assert len(differences(old, new)) == (new.kind != old.kind) + (new.outputs != old.outputs)
    assert not found.without(dataset.by_key).writes
    assert merge(Dataset("d"), [Example({"q": 1})]).added[0].kind == "representative"


def test_a_file_with_no_kind_keeps_it_and_a_stale_preview_writes_nothing(store, tmp_path):
    datasets.merge_records(store, "d", [Example({"q": "a"}, kind=RecordKind.KNOWN_FAILURE)])
    lines = [{"inputs": {"q": q}, "expectations": {"expected_facts": ["x"]}} for q in "abc"]
    (file := tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, lines)))
    preview = alignment.import_dataset(store, file, preview=True)
    datasets.write_previewed(store, "d", preview.without({Example({"q": "b"}).key}))
    assert {q: each.kind for q, each in records(store).items()} == {
        "a": "known_failure",
        "c": "representative",
    }
    with pytest.raises(SamepageError, match="has just changed"):
        datasets.write_previewed(store, "d", preview)
    assert "b" not in records(store)


def test_a_sync_respects_what_was_done_since_and_takes_what_is_newer(store, samepage):
    judge = add_judge(store)
    names = ["edited", "cleared", "removed", "moved", "in mlflow", "gone in mlflow", "marked"]
    traces = dict(
        zip(names, add_traces(store, [{"inputs": {"q": q}, "outputs": "A"} for q in names]), strict=True)
    )

    def write(name, text):
        save_expectation(store, judge, traces[name], "rater_1", "expected_response", text)

    for name in names:
        write(name, "First")
    alignment.sync_dataset(store, "d")
    write("marked", "Second")
    was = records(store)
    datasets.mark_records(store, "d", [was["marked"].key], RecordKind.BOUNDARY)
    for name, change in {
        "edited": {"expectations": {"expected_response": "Mine"}},
        "cleared": {"expectations": {}},
        "moved": {"inputs": {"q": "reworded"}},
    }.items():
        datasets.save_record(store, "d", was[name], replace(was[name], **change))
    datasets.remove_records(store, "d", [was["removed"].key])
    plain = store.client.get_dataset(alignment.load_dataset(store, "d").id)
    plain.delete_records([r.dataset_record_id for r in plain.records if r.inputs["q"] == "gone in mlflow"])
    plain.merge_records([{"inputs": {"q": "in mlflow"}, "expectations": {"expected_response": "Theirs"}}])

    assert samepage("dataset", "sync", "d") == {"added": 0, "changed": 1, "untouched": 4, "held_back": 6}
    alignment.add_to_dataset(store, "d", traces["cleared"])
    assert {q: (r.expectations.get("expected_response"), r.kind) for q, r in records(store).items()} == {
        "edited": ("Mine", "representative"),
        "cleared": (None, "representative"),
        "reworded": ("First", "representative"),
        "in mlflow": ("Theirs", "representative"),
        "marked": ("Second", "boundary"),
    }
    write("edited", "Newer")
    write("removed", "Newer")
    assert alignment.sync_dataset(store, "d").summary == "1 added, 1 changed, 4 untouched"
    assert len(alignment.sync_dataset(store, "d", overwrite=True, preview=True).writes) == 4

    samepage("dataset", "delete", "d")
    assert samepage("dataset") == {"datasets": []}
    assert len(alignment.sync_dataset(store, "d", preview=True).added) == len(names)


def test_two_people_edit_one_record_and_neither_loses_work(store):
    datasets.merge_records(store, "d", [Example({"q": "a"}), Example({"q": "b"})])
    old = records(store)["a"]
    datasets.save_record(store, "d", old, replace(old, expectations={"expected_facts": ["x"]}))
    datasets.save_record(store, "d", old, replace(old, expectations={"expected_response": "Y"}))
    assert records(store)["a"].expectations == {"expected_facts": ["x"], "expected_response": "Y"}
    with pytest.raises(SamepageError, match="has this request already"):
        datasets.save_record(store, "d", old, replace(old, inputs={"q": "b"}))


def test_a_crashed_record_keeps_its_facts_and_its_kind(store, tmp_path):
    lines = [
        {"inputs": {"q": q}, "expectations": {"expected_facts": ["x"]}, "kind": "boundary"} for q in (0, 1)
    ]
    (file := tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, lines)))
    found = alignment.evaluate(store, file, app=lambda q: str(1 / q), checks=["facts"])
    [crashed] = [row.trace_id for row in found.rows if row.error]
    alignment.add_to_dataset(store, "other", crashed)
    assert records(store, "other")[0].expectations == {"expected_facts": ["x"]}
    assert not alignment.sync_dataset(store, "third", preview=True).writes
    alignment.import_dataset(store, file)
    assert not alignment.add_to_dataset(store, "d", crashed).writes
    assert alignment.add_to_dataset(store, "d", crashed, "adversarial").writes[0].kind == "adversarial"


def test_an_export_says_that_files_stay_behind_and_a_copy_with_new_trace_ids_finds_them(
    store, tmp_path, caplog
):
    datasets.merge_records(store, "d", [Example({"q": "Plain"})])
    alignment.export_dataset(store, "d", tmp_path / "d.jsonl")
    assert "samepage copy" not in caplog.text

    image = b"\x89PNG" + bytes(range(99))
    asked = {"q": "What is this?", "image": f"data:image/png;base64,{b64encode(image).decode()}"}
    call = call_app(store, open_app(lambda q, image: "A cat."), asked)
    flush_traces()
    alignment.add_to_dataset(store, "d", call.trace_id)
    alignment.export_dataset(store, "d", tmp_path / "d.jsonl")
    assert "files of 1 record stay in this experiment" in caplog.text

    copied = copy_experiment(store, store.uri, f"{store.experiment_name}-copy").target
    imported = connect(store.uri, f"{store.experiment_name}-import", create=True)
    alignment.import_dataset(imported, tmp_path / "d.jsonl")

    def images_sent(target):
        sent = set()
        alignment.evaluate(target, "d", app=lambda q, image=None: sent.add(image) or "A", checks=["length=9"])
        return sent - {None}

    assert (images_sent(copied), images_sent(imported)) == ({asked["image"]}, set())

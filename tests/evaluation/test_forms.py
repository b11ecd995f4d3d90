"""What the forms of Datasets and Evaluate keep, and which run and dataset they act on."""

from streamlit.testing.v1 import AppTest

import alignment
from alignment.domain.dataset import Example
from alignment.evaluation.datasets import dataset_names, merge_records
from alignment.evaluation.running import job_key
from alignment.evaluation.thresholds import load_thresholds, save_thresholds
from alignment.jobs import find_job
from tests.evaluation.test_runs import add_questions, knowing
from tests.support import scenario
from tests.support.manual import ROOT


def opened(store, page, **query):
    screen = AppTest.from_file(str(ROOT / "pages" / f"{page}.py"), default_timeout=120)
    screen.session_state["store"], screen.session_state["samepage_browser"] = store, "own"
    screen.query_params.update(query)
    assert not screen.run().exception
    return screen


def named(widgets, label):
    return next(each for each in widgets if each.label.startswith(label))


def test_an_answer_is_typed_a_record_added_and_the_dataset_deleted(store):
    kept = {"expected_facts": ["two\nlines"], "permitted_documents": ["help/*"]}
    merge_records(store, "d", [record := Example({"q": "Fee?"}, kept)])
    screen = opened(store, "datasets", record=record.key)
    named(screen.text_area, "Expected answer").set_value("It is free.")
    named(screen.button, "Save the record").click().run()
    [record] = alignment.load_dataset(store, "d").records
    assert record.expectations == {**kept, "expected_response": "It is free."}

    named(screen.button, "New").click().run()
    named(screen.button, "Save the record").click().run()
    assert "needs a request" in screen.error[0].value
    named(screen.text_area, "Request").set_value("Hours?")
    named(screen.button, "Save the record").click().run()
    assert {each.inputs["q"] for each in alignment.load_dataset(store, "d").records} == {"Fee?", "Hours?"}

    named(screen.button, "Delete").click().run()
    assert not screen.exception and not dataset_names(store)


def test_the_form_opens_on_the_linked_dataset_and_outlasts_a_failure(store, monkeypatch, tmp_path):
    (tmp_path / "a.py").write_text(
        "def good(question):\n    return 'A'\ndef bad(question):\n    return 1 / 0\n"
    )
    monkeypatch.setenv("SAMEPAGE_APP", f"{tmp_path}/a.py:good,{tmp_path}/a.py:bad")
    add_questions(store, 1)
    merge_records(store, "newer", [Example({"question": "Q"}, {"expected_response": "A"})])
    screen = opened(store, "evaluate")
    assert named(screen.selectbox, "Records").value == "newer" and "Correctness" in screen.info[0].value
    screen.query_params.update(tab="new", dataset="d")
    assert named(screen.run().selectbox, "Records").value == "d"

    named(screen.selectbox, "App").select_index(1)
    named(screen.multiselect, "Checks").select("facts")
    named(screen.button, "Start").click().run()
    find_job(job_key(store)).wait()
    assert "The app failed" in screen.run().error[0].value
    elsewhere = opened(store, "evaluate", **screen.query_params)
    for each in (screen, elsewhere):
        assert named(each.selectbox, "App").value.endswith(":bad")
        assert named(each.multiselect, "Checks").value == ["facts"]
    assert not elsewhere.error
    assert not named(screen.button, "Dismiss").click().run().error


def test_a_run_stops_at_the_cap_in_the_form_and_does_not_start_with_a_bad_one(store, model):
    scenario.set_up(store, model, count=3)
    screen = opened(store, "evaluate")
    named(screen.multiselect, "Judges").select(scenario.JUDGE)
    named(screen.number_input, "Cap on calls").set_value(0)
    named(screen.button, "Start").click().run()
    assert screen.error and not find_job(job_key(store))

    named(screen.number_input, "Cap on calls").set_value(2)
    named(screen.button, "Start").click().run()
    find_job(job_key(store)).wait()
    assert "cap" in screen.run().error[0].value and len(model.requests) == 2


def test_the_gate_judges_the_run_in_view_and_overwrites_nobodys_thresholds(store):
    add_questions(store, 2)
    add_questions(store, 1, "other")
    _, _, viewed, _ = (
        alignment.evaluate(store, data, app=knowing(*known), checks=["facts"], name=name).run
        for data, name, known in (
            ("d", "old", (0, 1)),
            ("other", "x", ()),
            ("d", "poor", (0,)),
            ("d", "new", (0, 1)),
        )
    )
    screen = opened(store, "evaluate", evaluate_tab="Gate", run=viewed.run_id)
    assert "fails: “poor”" in screen.subheader[0].value.replace("\\", "")
    missed = [each.value for each in screen.markdown if "Missed" in each.value]
    assert missed[0].startswith(":red-badge[Missed] **facts:** 0\\.5")
    baseline = named(screen.selectbox, "Baseline")
    assert [each.split()[0] for each in baseline.options] == ["new", "old"] and baseline.index == 1

    save_thresholds(store, "d", theirs := b"[at_least]\nfacts = 1")
    named(screen.text_input, "facts").set_value("0.1").run()
    screen = opened(store, "evaluate", **screen.query_params)  # A reload.
    assert named(screen.text_input, "facts").value == "0.1" and screen.session_state["gate_settings"]
    named(screen.button, "Save").click().run()
    assert "Someone else" in screen.error[0].value and load_thresholds(store, "d") == theirs.decode()

    named(screen.text_input, "facts").set_value("")
    named(screen.button, "Save").click().run()
    assert load_thresholds(store, "d") == "max_errors = 0.05\n"

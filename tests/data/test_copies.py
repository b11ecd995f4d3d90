"""An export, imported elsewhere, gives the figures and the attachments of its source."""

import json
from dataclasses import replace

import mlflow
import pytest
from mlflow.tracing.attachments import Attachment

import alignment
from alignment.data.exporting import export_bytes
from alignment.domain.case import Case, Passage
from alignment.domain.label import current_labels
from alignment.errors import SamepageError
from alignment.store import index
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.trace_files import download_attachments
from alignment.store.traces import load_cases, load_traces
from tests.data.test_exporting import copied, empty, everything, labelled
from tests.review.test_agreement import JUDGE, aligned

__all__ = ["labelled"]


def test_a_copy_knows_what_each_version_was_taught(store, model, tmp_path):
    def figures(of):
        found = [alignment.agreement(of, JUDGE, score=False, **each) for each in ({}, {"against": "v1"})]
        return [(len(each.review.rows), each.missing, each.raters, each.judges) for each in found]

    alignment.adopt(store, (found := aligned(store, model)).run_id)
    copy = copied(store, tmp_path)
    assert figures(store)[0][:2] == (len(found.rows), 0)
    assert figures(copy) == figures(store)
    assert figures(copied(copy, tmp_path)) == figures(store)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_our_own_spreadsheets_import(labelled, tmp_path, name):
    def answers(store):
        scale = alignment.find_judge(labelled, "q").scale
        traces = sorted(index.trace_infos(store), key=lambda trace: trace.time_ms)
        cases = load_cases(store, [trace.trace_id for trace in traces])
        return [
            (
                [*cases[t.trace_id].inputs.values(), cases[t.trace_id].outputs, cases[t.trace_id].passages],
                {(a.rater, a.value, a.rationale, a.is_adjudication) for a in current_labels(t, "q", scale)},
                (t.tags.get("samepage.group"), t.tags.get("model"), t.expectations),
            )
            for t in traces
        ]

    case = Case(
        trace_id_for(labelled, "more"), {"q": "-1?"}, "No.", (Passage("a\n\nb"), Passage("c")), (), {"e": 1}
    )
    write_traces(labelled, [NewTrace(case, tags={"model": "m"})])
    path, copy = alignment.export(labelled, tmp_path / name).path, empty(labelled.uri)
    done = alignment.import_file(copy, path)
    assert (done.traces, done.labels, done.verdicts, done.unused_columns) == (4, 5, 1, ["q: consensus"])
    assert answers(copy) == answers(labelled)
    assert not alignment.agreement(copy, "q", score=False).counted  # Its one verdict was taught.
    assert alignment.import_file(labelled, path).run_id is None
    assert alignment.import_file(copy, path).run_id is None


def test_chosen_traces_are_exported_with_only_the_notes_that_they_carry(labelled):
    chosen = [replace(index.trace_infos(labelled)[0], assessments=())]
    [line] = map(json.loads, export_bytes(labelled, "jsonl", "q", chosen).splitlines())
    assert (line["trace_id"], line["notes"], line["consensus"]) == (chosen[0].trace_id, [], {})


def test_text_that_excel_cut_makes_no_trace(store, tmp_path):
    write_traces(store, [NewTrace(Case(trace_id_for(store, 1), {"q": "q"}, "x" * 40_000))])
    with pytest.raises(SamepageError, match="Row 2 has text that was cut"):
        alignment.import_file(empty(store.uri), alignment.export(store, tmp_path / "a.xlsx").path)


def test_attachments_come_along_and_a_lost_one_is_named(store, tmp_path):
    store.activate()
    picture = Attachment(content_type="image/png", content_bytes=bytes(range(256)) * 16_000)
    root = store.client.start_trace("app", inputs={"photo": picture}, experiment_id=store.experiment_id)
    store.client.end_trace(root.trace_id, "A parcel.")
    mlflow.flush_trace_async_logging()
    copy = copied(store, tmp_path)
    [trace] = load_traces(copy, [each.trace_id for each in index.trace_infos(copy)])
    assert everything(copy) == everything(store)
    store.client.delete_traces(store.experiment_id, trace_ids=[root.trace_id])
    assert download_attachments(trace) == {picture.id: picture.content_bytes}

    write_traces(store, [NewTrace(Case(trace_id_for(store, 1), {"photo": picture.ref("tr-gone")}, "A box."))])
    assert (
        "attachments of 1 trace could not be downloaded"
        in alignment.export(store, tmp_path / "a.jsonl").summary
    )

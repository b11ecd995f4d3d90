"""An import makes traces on Databricks, in the experiment or in Unity Catalog."""

import pytest
from mlflow.exceptions import MlflowException

import alignment
from alignment.store import databricks, index
from alignment.store.traces import load_cases

SHEET = "question,answer,context,label,session\nq1,a1,p1,yes,s\nq2,a2,p2,no,s\n"


def test_an_import_makes_traces_finishes_after_a_fault_and_is_undone(workspace, either, tmp_path):
    in_tables = bool(databricks.trace_tables(either))
    (path := tmp_path / "a.csv").write_text(SHEET)
    workspace.refuse("otel|data-upload", "PERMISSION_DENIED", times=1)
    with pytest.raises(MlflowException):
        alignment.import_file(either, path, labels={"q": "label"})
    done = alignment.import_file(either, path, labels={"q": "label"})
    assert (done.traces, done.labels) == (1, 2)
    assert alignment.import_file(either, path, labels={"q": "label"}).run_id is None

    traces = sorted(index.trace_infos(either), key=lambda trace: trace.assessments[0].value)
    cases = load_cases(either, [trace.trace_id for trace in traces])
    found = [(cases[t.trace_id].outputs, cases[t.trace_id].passages[0].text, t.conversation) for t in traces]
    assert found == [("a2", "p2", "s"), ("a1", "p1", "s")]

    undone = alignment.undo_import(either)
    assert (undone.traces, undone.labels, undone.kept) == ((0, 2, 2) if in_tables else (2, 2, 0))
    assert not any(trace.assessments for trace in index.trace_infos(either))

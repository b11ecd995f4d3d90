"""No export shows a held-out verdict without retiring its draw, and a backup retires none."""

import json

import pytest

import alignment
from alignment.aligning.retired_labels import groups_at_stake
from alignment.data.exporting import export_bytes
from alignment.domain.sides import Side
from alignment.judging.judges import evidence_for
from tests.data.test_exporting import empty, everything
from tests.support import scenario
from tests.support.scenario import JUDGE


def with_readable_verdicts(content):
    lines = map(json.loads, content.splitlines())
    return {line["trace_id"] for line in lines for n in line["notes"] if n["source_type"] == "LLM_JUDGE"}


@pytest.mark.parametrize(("name", "options"), [("rows.csv", {}), ("open.jsonl", {"held_out": True})])
def test_held_out_verdicts_are_sealed_or_else_retired(store, model, tmp_path, name, options):
    trace_ids = scenario.set_up(store, model, 12)
    judge = alignment.find_judge(store, JUDGE)
    assert not alignment.export(store, tmp_path / name, **options).retired  # There is no verdict yet.
    alignment.score(store, JUDGE)
    teach = {item.trace_id for item in evidence_for(store, judge).labelled if item.side is Side.TEACH}

    backup = alignment.export(store, tmp_path / "backup.jsonl")
    assert (backup.sealed, backup.retired) == ([JUDGE], []) and groups_at_stake(store, judge)
    for content in (backup.path.read_bytes(), export_bytes(store, "jsonl", JUDGE)):
        assert with_readable_verdicts(content) == teach != set(trace_ids)
    assert alignment.import_file(copy := empty(store.uri), backup.path).verdicts == 12
    assert everything(copy) == everything(store)

    assert "later edits need fresh labels" in alignment.export(store, tmp_path / name, **options).summary
    assert not groups_at_stake(store, judge)
    assert with_readable_verdicts(export_bytes(store, "jsonl")) == set(trace_ids)


@pytest.mark.parametrize("sealed", ["?", "Nw==", "e30="])
def test_a_damaged_seal_is_refused(store, tmp_path, sealed):
    (tmp_path / "a.jsonl").write_text(json.dumps({"samepage": 2, "trace_id": "t", "sealed": [sealed]}))
    with pytest.raises(alignment.SamepageError, match="Line 1"):
        alignment.import_file(store, tmp_path / "a.jsonl")

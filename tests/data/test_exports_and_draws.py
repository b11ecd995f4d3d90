"""No export shows a held-out verdict without retiring its draw, and a backup retires none."""

import json

import pytest

import alignment
from alignment.aligning.retired_labels import groups_at_stake
from alignment.data.exporting import export_bytes
from alignment.domain.sides import Side
from alignment.judging.judges import create_judge, draft_judge, evidence_for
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
    assert "sealed" in backup.summary and "--held-out" in backup.summary
    for content in (backup.path.read_bytes(), export_bytes(store, "jsonl", JUDGE)):
        assert with_readable_verdicts(content) == teach != set(trace_ids)
    assert alignment.import_file(copy := empty(store.uri), backup.path).verdicts == 12
    assert everything(copy) == everything(store)

    assert "later edits need fresh labels" in alignment.export(store, tmp_path / name, **options).summary
    assert not groups_at_stake(store, judge)
    assert with_readable_verdicts(export_bytes(store, "jsonl")) == set(trace_ids)


def test_one_judges_export_neither_shows_nor_retires_anothers_verdicts(store, model, tmp_path):
    trace_ids = scenario.set_up(store, model, 12)
    alignment.score(store, JUDGE)
    other = create_judge(store, draft_judge("polite", "Is it polite?", model="openai:/scripted"))
    for trace_id in trace_ids:
        alignment.save_label(store, other, trace_id, "rater_1", "yes")
    for held_out in (False, True):
        done = alignment.export(store, tmp_path / "one.jsonl", other, held_out=held_out)
        assert (done.sealed, done.retired) == ([JUDGE], [])
        assert with_readable_verdicts(done.path.read_bytes()) < set(trace_ids)
    assert not alignment.export(store, tmp_path / "one.csv", other).retired
    assert groups_at_stake(store, alignment.find_judge(store, JUDGE))


def test_a_sealed_backup_survives_an_undo_and_a_store_with_no_judge_seals_nothing(store, model, tmp_path):
    def figures(of):
        found = alignment.agreement(of, JUDGE, score=False, against="v1")
        return found.missing, found.raters, found.judges, found.comparison.kappa_gain.value

    scenario.set_up(store, model, 30)
    alignment.adopt(store, alignment.align(store, JUDGE).run_id)
    backup, copy = alignment.export(store, tmp_path / "backup.jsonl"), empty(store.uri)
    first = alignment.import_file(copy, backup.path)
    assert backup.sealed and alignment.import_file(copy, backup.path).run_id is None
    undone = alignment.undo_import(copy)
    assert (undone.traces, undone.labels, undone.verdicts) == (30, 30, first.verdicts)
    assert alignment.import_file(copy, backup.path).verdicts == first.verdicts

    again = alignment.export(copy, tmp_path / "again.jsonl")
    assert not (again.sealed or again.retired) and len(with_readable_verdicts(again.path.read_bytes())) == 30
    assert alignment.import_file(copy, again.path).run_id is None
    alignment.import_file(third := empty(store.uri), again.path)
    assert figures(third) == figures(copy) == figures(store)


@pytest.mark.parametrize("sealed", ["?", "Nw==", "e30="])
def test_a_damaged_seal_is_refused(store, tmp_path, sealed):
    (tmp_path / "a.jsonl").write_text(json.dumps({"samepage": 2, "trace_id": "t", "sealed": [sealed]}))
    with pytest.raises(alignment.SamepageError, match="Line 1"):
        alignment.import_file(store, tmp_path / "a.jsonl")

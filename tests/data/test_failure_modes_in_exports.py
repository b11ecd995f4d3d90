"""Exports carry the failure modes of their notes."""

import alignment
from alignment.discovery import modes
from alignment.discovery.notes import key_of_note
from alignment.domain.open_question import OPEN_QUESTION, WRONG, open_answers
from alignment.files.reading import read_file
from alignment.judging.judges import NO_JUDGE
from alignment.store import index
from tests.data.test_exporting import empty
from tests.support.traces import add_traces


def grouped(store):
    notes = [note for trace in index.trace_infos(store) for note in open_answers(trace)]
    return {m.name: sorted(n.rationale for n in m.notes_among(notes)) for m in modes.failure_modes(store)}


def test_modes_come_along_are_not_brought_back_and_go_with_an_undo(store, tmp_path):
    notes = [[(OPEN_QUESTION.judge, "Rater 1", WRONG, text)] for text in ("Curt.", "Rude.", "Wrong.")]
    ids = add_traces(store, [{"inputs": f"q{n}", "outputs": "a", "labels": notes[n]} for n in range(3)])
    keys = [key_of_note(trace_id, "Rater 1") for trace_id in ids]
    modes.group_notes(store, "Tone", keys[:2])
    modes.group_notes(store, "Short", keys[:1])
    modes.set_proposals(store, [modes.new_mode("Only proposed", keys[2:], "a model")])

    rows = read_file(alignment.export(store, tmp_path / "a.csv").path).rows
    assert [row.get("failure modes") for row in rows] == ["Tone\nShort", "Tone", ""]
    path, copy = alignment.export(store, tmp_path / "a.jsonl").path, empty(store.uri)
    alignment.import_file(copy, path)
    assert grouped(copy) == {"Tone": ["Curt.", "Rude."], "Short": ["Curt."]}

    modes.rename_mode(copy, modes.failure_modes(copy)[0].id, "Impolite")
    alignment.import_file(copy, path)
    assert grouped(copy).keys() == {"Impolite", "Short"}
    alignment.undo_import(copy)
    assert grouped(copy) == {}


def test_undoing_a_reworded_note_leaves_the_earlier_one_in_its_mode(store, tmp_path):
    labels = [(OPEN_QUESTION.judge, "Rater 1", WRONG, "Curt.")]
    [trace_id] = add_traces(store, [{"inputs": "q", "outputs": "a", "labels": labels}])
    modes.group_notes(store, "Tone", [key_of_note(trace_id, "Rater 1")])
    alignment.import_file(copy := empty(store.uri), alignment.export(store, tmp_path / "a.jsonl").path)
    alignment.save_label(store, NO_JUDGE, trace_id, "Rater 1", WRONG, "Rude.")
    alignment.import_file(copy, alignment.export(store, tmp_path / "b.jsonl").path)
    assert grouped(copy) == {"Tone": ["Rude."]}
    alignment.undo_import(copy)
    assert grouped(copy) == {"Tone": ["Curt."]}

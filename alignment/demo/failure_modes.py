"""The demo's notes and failure modes. The notes repeat the reasons of its model-labelled failures."""

from typing import Any

from alignment.labels.label import MODEL_LABELLED, MODEL_RATER
from alignment.labels.open_question import OPEN_QUESTION, WRONG
from alignment.labels.records import HUMAN, Note, TraceRecord
from alignment.labels.sides import Side, side_of
from alignment.store.connection import Store
from alignment.store.index import content_of
from alignment.store.new_traces import NewTrace, trace_id_for
from alignment.store.notes import note_id
from alignment.workflows.discovery.modes import group_notes

# By mode: the judge whose reasons are used, and the rows. The last rows are left for the user to group.
_MODES = {
    "Invents a perk or a promise": (
        "grounded",
        "t003 t017 t022 t046 t056 t062 t072 t082 t101 t109 t115 t138 t143 t149 t153 t164 t168 t181 t203 t212",
    ),
    "Gets a figure wrong": (
        "grounded",
        "t005 t027 t037 t041 t061 t064 t065 t084 t085 t090 t108 t113 t119 t156 t163 t169 t173 t204",
    ),
    "Ignores part of the question": ("resolved", "t004 t038 t071 t076 t080 t083 t116 t147 t171 t182"),
    "Gives no next step": ("resolved", "t015 t051 t066 t094 t186 t188 t190 t201"),
    "": ("resolved", "t014 t018 t043 t059 t087 t112 t159 t179 t219"),
}


def open_notes(trace: NewTrace, row: dict[str, Any]) -> tuple[Note, ...]:
    """Return the row's answer to the open question, which is asked on the teach side only."""
    trace_id = trace.case.trace_id
    record = TraceRecord(trace_id=trace_id, conversation=trace.conversation, content=content_of(trace.case))
    name, marks = OPEN_QUESTION.judge, {MODEL_LABELLED: "true"}
    return tuple(
        Note(note_id(trace_id, name), name, WRONG, HUMAN, MODEL_RATER, reason, metadata=marks)
        for judge, rows in _MODES.values()
        if row["id"] in rows.split() and side_of(record) is Side.TEACH
        for reason in [row["labels"][judge]["rationale"]]
    )


def seed_modes(store: Store) -> None:
    for name, (_, rows) in _MODES.items():
        if name:
            group_notes(store, name, [f"{trace_id_for(store, row)} {MODEL_RATER}" for row in rows.split()])

"""The demo's notes and failure modes. The notes repeat the reasons of its model-labelled failures."""

from typing import Any

from alignment.discovery.modes import group_notes
from alignment.domain.label import MODEL_LABELLED, MODEL_RATER
from alignment.domain.open_question import OPEN_QUESTION, WRONG
from alignment.domain.records import HUMAN, Assessment
from alignment.store.assessments import assessment_id_for
from alignment.store.connection import Store
from alignment.store.new_traces import trace_id_for

# By mode: the judge whose reasons are used, and teach-side rows. The last are left for the user to group.
_MODES = {
    "Gets a figure wrong": ("grounded", "t002 t027 t037 t084 t090 t108 t113 t156 t163 t169"),
    "Invents a fact or a perk": ("grounded", "t056 t062 t099 t140 t143 t149 t177 t212"),
    "Ignores part of the question": ("resolved", "t004 t068 t071 t110 t170 t182"),
    "Gives no next step": ("resolved", "t015 t190 t201"),
    "": ("grounded", "t029 t039 t052 t176 t187 t198"),
}


def open_notes(trace_id: str, row: dict[str, Any]) -> tuple[Assessment, ...]:
    """Return the row's answer to the open question, if it has one."""
    name, marks = OPEN_QUESTION.judge, {MODEL_LABELLED: "true"}
    reasons = [
        row["labels"][judge]["rationale"] for judge, rows in _MODES.values() if row["id"] in rows.split()
    ]
    return tuple(
        Assessment(assessment_id_for(trace_id, name), name, WRONG, HUMAN, MODEL_RATER, r, metadata=marks)
        for r in reasons
    )


def seed_modes(store: Store) -> None:
    for name, (_, rows) in _MODES.items():
        if name:
            group_notes(store, name, [f"{trace_id_for(store, row)} {MODEL_RATER}" for row in rows.split()])

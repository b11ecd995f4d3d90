"""Making a judge from a failure mode. The notes that a person confirms become its first failures."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from alignment.discovery.modes import FailureMode, link_judge
from alignment.discovery.notes import answers_so_far, note_key
from alignment.domain.flags import answers_by
from alignment.domain.label import MODEL_LABELLED, Label
from alignment.domain.open_question import quoted
from alignment.domain.provenance import ORIGIN, Origin
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState, create_judge, judge_names
from alignment.labeling.saving import answered_traces, checked_rater, save_label
from alignment.store.connection import Store

CONFIRMED_BY = "samepage.confirmed_by"  # A key of a label's metadata: who confirmed the note as a failure.

_QUOTED_NOTES = 6
_NAME_WORDS = 4


@dataclass(frozen=True)
class Wording:
    name: str
    question: str
    guidance: str


def draft_wording(mode: FailureMode, notes: Sequence[Label]) -> Wording:
    """Return a judge's name, question and guidance, for the owner to edit. Yes is the pass."""
    words = re.findall(r"[^\W_]+", mode.name.casefold())[:_NAME_WORDS]
    examples = list(dict.fromkeys(map(quoted, notes)))[:_QUOTED_NOTES]
    return Wording(
        "_".join(["no", *words])[:60],
        f"Is the reply free of this fault: “{mode.name}”?",
        "\n".join(
            [
                "Answer No if the reply has this fault, and Yes if not, whatever else is wrong with it.",
                "Experts have described it like this:",
                *(f"- {example}" for example in examples),
            ]
        ),
    )


def make_judge(
    store: Store, mode: FailureMode, draft: JudgeState, confirmed: Collection[str], by: str
) -> JudgeState:
    """Register the draft as the mode's judge, with the `confirmed` notes as its first failures."""
    if mode.proposed_by:
        raise SamepageError("Accept this proposal before you make a judge of it.")
    if draft.name in judge_names(store.fresh()):
        raise SamepageError(f"There is already a judge called '{draft.name}'. Choose another name.")
    _failure_of(draft)  # Nothing is stored if either is refused.
    checked_rater(by)
    judge = create_judge(store, draft)
    link_judge(store, mode.id, judge.name)
    confirm_notes(store, mode, judge, confirmed, by)
    return judge


def unconfirmed(store: Store, judge: JudgeState, notes: Sequence[Label]) -> list[Label]:
    """Return the notes whose authors have never answered the judge's question on that trace."""
    traces = {trace.trace_id: trace for trace in answered_traces(store, judge.name)}
    return [
        note
        for note in notes
        if note.trace_id not in traces or not answers_by(traces[note.trace_id], judge.name, note.rater)
    ]


def confirm_notes(store: Store, mode: FailureMode, judge: JudgeState, keys: Collection[str], by: str) -> int:
    """Store each of these notes as its author's failing label, and count them. No trace becomes a pass."""
    notes = [note for note in mode.notes_among(answers_so_far(store).notes) if note_key(note) in keys]
    failure, marks = _failure_of(judge), {ORIGIN: Origin.NOTED.value, CONFIRMED_BY: checked_rater(by)}
    for note in (new := unconfirmed(store, judge, notes)):
        metadata = marks | ({MODEL_LABELLED: "true"} if note.is_model_labelled else {})
        save_label(
            store, judge, note.trace_id, note.rater, failure, note.rationale, key=note.id, metadata=metadata
        )
    return len(new)


def _failure_of(judge: JudgeState) -> object:
    if len(judge.scale.negatives) != 1:
        raise SamepageError(f"'{judge.name}' needs exactly one failing answer to take notes as its labels.")
    return judge.scale.negatives[0]

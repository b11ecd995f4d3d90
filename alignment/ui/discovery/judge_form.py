"""The form that makes a judge of a failure mode, and confirms its notes as labels."""

from collections.abc import Sequence

import streamlit as st

from alignment.discovery.judge_from_mode import confirm_notes, draft_wording, make_judge, unconfirmed
from alignment.discovery.modes import FailureMode
from alignment.domain.label import Label
from alignment.domain.open_question import every_part
from alignment.judge_management.new_versions import last_model
from alignment.judging.judges import (
    DEFAULT_READS,
    MAX_GUIDANCE_CHARS,
    MAX_QUESTION_CHARS,
    JudgeState,
    draft_judge,
)
from alignment.labeling.case_cache import recent_cases
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.discovery.grouping import ticked_notes
from alignment.ui.judges.form import PARTS, parts_input
from alignment.ui.judges.model import model_input
from alignment.ui.rater import ask_author
from alignment.ui.session import choose
from alignment.ui.text import plain
from alignment.ui.unsaved import kept
from alignment.ui.widgets import change

_SAMPLED = 10


def show_making(store: Store, mode: FailureMode, notes: Sequence[Label]) -> None:
    wording, form = draft_wording(mode, notes), f"making_{mode.id}_"
    cases = recent_cases(store, [note.trace_id for note in notes[:_SAMPLED]]).values()
    shared = frozenset.intersection(*map(every_part, cases)) if cases else DEFAULT_READS
    left, right = st.columns(2, gap="large")
    with left:
        name = st.text_input("Name", **kept(f"{form}name", wording.name))
        field = kept(f"{form}question", wording.question)
        question = st.text_area("Question, where Yes is a pass", max_chars=MAX_QUESTION_CHARS, **field)
        field = kept(f"{form}guidance", wording.guidance)
        guidance = st.text_area("Guidance", height="content", max_chars=MAX_GUIDANCE_CHARS, **field)
        reads = parts_input(f"{form}reads", [part for part in PARTS if part in shared])
    with right:
        keys, by = _ask_to_confirm(store, mode, notes)
        model = model_input(store, "making", last_model(store))

        def create() -> None:
            draft = draft_judge(name, question, reads=reads, guidance=guidance, **model.arguments())
            make_judge(store, mode, draft, keys, by)
            choose("rater", by)
            choose("making", None)

        with st.container(horizontal=True):
            is_pressed = st.button(f"Create the judge with {counted(len(keys), 'label')}", type="primary")
            st.button("Cancel", on_click=choose, args=("making", None))
        if is_pressed:
            change(create)


def show_made(store: Store, mode: FailureMode, judge: JudgeState, notes: Sequence[Label]) -> None:
    waiting = unconfirmed(store, judge, notes)
    with st.container(horizontal=True, vertical_alignment="center"):
        done = counted(len(notes) - len(waiting), "label")
        st.success(f"Its judge is **{plain(judge.name)}**, with {done} from these notes.", width="stretch")
        screens.link("label", "Label more for it", primary=False, key=f"label_{mode.id}", judge=judge.name)
    if waiting:
        with st.expander(f"{counted(len(waiting), 'note')} not confirmed as labels"):
            keys, by = _ask_to_confirm(store, mode, waiting)
            if st.button(f"Confirm {len(keys):,}", disabled=not keys, key=f"confirm_{mode.id}"):
                change(confirm_notes, store, mode, judge, keys, by)


def _ask_to_confirm(store: Store, mode: FailureMode, notes: Sequence[Label]) -> tuple[list[str], str]:
    st.markdown(
        "**Tick each trace that fails this question.** It gets the label No under its expert’s name, with "
        "their note as the reason."
    )
    keys = ticked_notes(store, notes, f"confirmed_{mode.id}")
    return keys, ask_author(key=f"by_{mode.id}")

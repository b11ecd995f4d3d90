"""Grouping notes into failure modes: by hand, or by accepting proposals."""

from collections.abc import Iterator, Sequence
from functools import partial

import streamlit as st

from alignment.discovery.modes import (
    MAX_NAME_CHARS,
    FailureMode,
    accept_mode,
    delete_mode,
    group_notes,
    remove_note,
    rename_mode,
)
from alignment.discovery.notes import note_key
from alignment.discovery.proposing import propose_modes
from alignment.domain.label import Label
from alignment.domain.open_question import every_part
from alignment.jobs import find_job, start_job
from alignment.judges.definition import Definition
from alignment.judges.models import choose_model
from alignment.judges.parameters import with_parameters
from alignment.judging.judges import NO_JUDGE
from alignment.labeling.saving import opened
from alignment.labeling.tasks import cases_shown
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui.jobs import show_job
from alignment.ui.judges.model import model_input
from alignment.ui.pager import pager
from alignment.ui.text import plain, shown_name
from alignment.ui.trace_view.component import show_trace
from alignment.ui.unsaved import forget, kept, unsaved
from alignment.ui.widgets import change, showing_failure

_PAGE = 30


def note_text(note: Label) -> str:
    """Return Markdown for the note and its author."""
    return f"{plain(note.rationale)} :gray[· {plain(shown_name(note))}]"


def note_lines(store: Store, notes: Sequence[Label], key: str) -> Iterator[Label]:
    """Yield a page of the notes, each inside a line that ends with a button to read its trace."""
    for place in pager(len(notes), key, size=_PAGE):
        note = notes[place]
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            yield note
            is_read = st.button("Read", type="tertiary", key=f"{key}_read_{note_key(note)}")
        if is_read:
            _show_trace_of(store, note)


def ticked_notes(store: Store, notes: Sequence[Label], key: str) -> list[str]:
    """Show the notes with a box each, and return the keys of those that are ticked, on any page."""
    with st.container(gap="xsmall"):
        for note in note_lines(store, notes, key):
            st.checkbox(note_text(note), width="stretch", wrap=True, **kept(f"{key}_{note_key(note)}", False))
    return [note_key(note) for note in notes if unsaved().get(f"{key}_{note_key(note)}")]


@st.dialog("The noted trace", width="large")
def _show_trace_of(store: Store, note: Label) -> None:
    st.markdown(note_text(note))
    with showing_failure():
        with opened(store, note.trace_id) as trace:
            *earlier, case = cases_shown(store, trace, NO_JUDGE.reads)
        show_trace(case, every_part(case), key="noted_trace", earlier=earlier)


def show_grouping(store: Store, notes: Sequence[Label], modes: Sequence[FailureMode], key: str) -> None:
    """Draw a form that puts the ticked notes in a mode. It is emptied whenever the modes change."""
    key = f"{key}_{sum(len(mode.notes) for mode in modes)}"
    keys = ticked_notes(store, notes, key)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox(
            "Failure mode",
            [mode.name for mode in modes],
            index=None,
            accept_new_options=True,
            placeholder="Type a new name, or choose one",
            width=400,
            **kept(f"{key}_name", None),
        )
        if st.button(f"Group {counted(len(keys), 'ticked note')}", key=f"{key}_group", disabled=not keys):
            with showing_failure():
                group_notes(store, name or "", keys)
                forget(f"{key}_")
                st.rerun()


def offer_proposing(store: Store) -> None:
    if show_job(find_job(key := ("propose", store))):
        return
    with st.container(horizontal=True):
        if st.button("Propose groups by wording", help="It runs on this machine, and needs no key."):
            change(propose_modes, store)
        with st.popover("Ask a model to propose groups"):
            typed = model_input(store, "proposing", None, embedded=False)
            st.caption("The model is sent the notes and the modes’ names, and no trace.")

            def start() -> None:
                given = typed.arguments()
                uri, routing = choose_model(given["model"], given["address"])
                model = with_parameters(
                    Definition("failure_modes", "", uri, str, routing), given["parameters"]
                )
                start_job(key, partial(propose_modes, store, model))

            if st.button("Propose", type="primary"):
                change(start)


def show_proposal(store: Store, mode: FailureMode, notes: Sequence[Label]) -> None:
    with st.container(border=True):
        adds = "More for: " * bool(mode.extends)
        st.markdown(f"**{adds}{plain(mode.name)}** :violet-badge[Proposed by {plain(mode.proposed_by)}]")
        _show_members(store, mode, notes)
        with st.container(horizontal=True):
            if st.button("Accept", key=f"accept_{mode.id}"):
                change(accept_mode, store, mode.id)
            _offer_renaming(store, mode, "Rename and accept")
            if st.button("Dismiss", key=f"dismiss_{mode.id}"):
                change(delete_mode, store, mode.id)


def show_mode(store: Store, mode: FailureMode, notes: Sequence[Label]) -> None:
    _show_members(store, mode, notes)
    with st.container(horizontal=True):
        _offer_renaming(store, mode, "Rename or merge")
        with st.popover("Delete", key=f"deleting_{mode.id}"):
            st.markdown("Its notes are kept, and so is a judge that was made from it.")
            if st.button("Delete this failure mode", key=f"delete_{mode.id}"):
                change(delete_mode, store, mode.id)


def _show_members(store: Store, mode: FailureMode, notes: Sequence[Label]) -> None:
    with st.container(gap="xsmall"):
        for note in note_lines(store, notes, mode.id):
            st.markdown(note_text(note), width="stretch")
            if st.button("Take out", type="tertiary", key=f"out_{mode.id}_{note_key(note)}"):
                change(remove_note, store, mode.id, note_key(note))


def _offer_renaming(store: Store, mode: FailureMode, title: str) -> None:
    with st.popover(title, key=f"renaming_{mode.id}_{mode.name}"), st.form(f"rename_{mode.id}", border=False):
        name = st.text_input("New name", mode.name, max_chars=MAX_NAME_CHARS, width=400)
        st.caption("To merge two failure modes, type the other’s name.")
        if st.form_submit_button("Save"):
            change(rename_mode, store, mode.id, name)

"""Changing a judge's model or scale, and moving a judge in and out as a file."""

import streamlit as st

from alignment.errors import SamepageError
from alignment.store.connection import Store
from alignment.ui.align.held_text import show_held_text
from alignment.ui.judges.form import announce, model_input, named, scale_input
from alignment.ui.text import plain
from alignment.workflows.judging.changing import change_model, give_scale
from alignment.workflows.judging.judges import MAX_QUESTION_CHARS, JudgeState
from alignment.workflows.judging.moving import export_judge, import_judge

_UNMEASURED = "It has not been measured yet."


def show_model_change(store: Store, judge: JudgeState) -> None:
    st.caption(
        "Another model makes a new live version, which needs a new baseline. Labels and guidelines are kept."
    )
    is_builtin = bool(judge.require_live().definition.builtin)
    model, address = model_input(f"change_{judge.name}", embedded=not is_builtin)
    if st.button("Use this model"):
        try:
            version = change_model(store, judge.name, named(model), address)
        except SamepageError as error:
            st.error(plain(error))
        else:
            announce(judge.name, f"Version {version.number} is live. {_UNMEASURED}")


def show_scale_offer(store: Store, name: str) -> None:
    st.caption(
        "A scale makes a new live version that can give only its answers. Labels that fit it are kept."
    )
    question = st.text_input(
        "Question for your experts (optional)", max_chars=MAX_QUESTION_CHARS, key=f"scale_question_{name}"
    )
    scale = scale_input(f"give_{name}")
    if st.button("Give it this scale", type="primary"):
        try:
            if isinstance(scale, SamepageError):
                raise scale
            version = give_scale(store, name, scale, question)
        except SamepageError as error:
            st.error(plain(error))
        else:
            announce(name, f"Version {version.number} is live. {_UNMEASURED}")


def show_export(store: Store, judge: JudgeState) -> None:
    try:
        exported = export_judge(store, judge.name)
    except SamepageError as error:
        st.info(plain(error))
        return
    show_held_text(store, judge.name)
    st.download_button(
        "Download the file", exported.text, exported.file_name, on_click="ignore", icon=":material/download:"
    )
    st.caption("To run it with MLflow alone:")
    st.code(exported.snippet, language="python")


def show_import(store: Store) -> None:
    file = st.file_uploader("A file from Samepage's export", type=["yaml", "yml"])
    name = st.text_input("Name (optional)", placeholder="The name in the file", key="import_name")
    as_new_version = st.checkbox("If a judge has that name, make this its live version")
    if st.button("Import the judge", type="primary", disabled=file is None) and file:
        try:
            judge = import_judge(store, file.getvalue(), name=name.strip(), as_new_version=as_new_version)
        except SamepageError as error:
            st.error(plain(error))
        else:
            announce(judge.name, f"Imported **{plain(judge.name)}**. Check its model before you run it.")

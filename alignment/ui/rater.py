"""Asking who is at the keyboard, on the screens that save a person's answers."""

import streamlit as st

from alignment.errors import SamepageError
from alignment.labeling.saving import MAX_RATER_CHARS, checked_rater
from alignment.ui.session import choose, current_rater


def require_rater(title: str, doing: str) -> str:
    """Return the name that labels are saved under, or ask for it and stop. `doing` is such as "labeling"."""
    if not (typed := current_rater(for_labels=True)):
        _ask_for_name(title, doing)
        st.stop()
    return checked_rater(typed)


def _ask_for_name(title: str, doing: str) -> None:
    st.title(title, anchor=False)
    with st.form("rater", width=480):
        st.subheader(f"Who is {doing}?", anchor=False)
        name = st.text_input("Your name", max_chars=MAX_RATER_CHARS, help="Your answers are saved under it.")
        if st.form_submit_button(f"Start {doing}", type="primary"):
            try:
                choose("rater", checked_rater(name))
            except SamepageError:
                st.error("Type your name first.")
            else:
                st.rerun()

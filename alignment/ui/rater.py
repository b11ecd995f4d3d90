"""Asking who is at the keyboard and for the right answer, on the screens that save what a person says."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from alignment.domain.scale import Scale, Value
from alignment.errors import SamepageError
from alignment.labeling.saving import MAX_RATER_CHARS, checked_rater
from alignment.ui.session import choose, current_rater
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, kept
from alignment.ui.widgets import showing_failure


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


def ask_author(**options: Any) -> str:
    """Return who acts. Where nobody is known, ask in the form that is being drawn."""
    return current_rater() or st.text_input("Your name", max_chars=MAX_RATER_CHARS, **options)


def signed_change(form: str, by: str, action: Callable[[], object]) -> None:
    """Make a change, clear its form, remember its author and redraw, or say here why it was refused."""
    with showing_failure():
        action()
        forget(form)
        if by and not current_rater():
            choose("rater", by)
        st.rerun()


def ask_right_answer(scale: Scale, key: str) -> Value | None:
    label, field = "The right answer", kept(key, None)
    if not scale.values:
        number: float | None = st.number_input(label, value=None, **field)
        return number
    return st.radio(label, scale.values, index=None, format_func=lambda v: plain(scale.caption(v)), **field)

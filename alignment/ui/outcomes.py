"""Showing an action's success or failure where it was started."""

from collections.abc import Callable

import streamlit as st

from alignment.errors import explain
from alignment.ui.text import plain
from alignment.ui.widgets import show_failure


def attempt(place: str, action: Callable[[], str]) -> None:
    """Run an action, and keep the sentence that it returns, or its error, for `show_outcome(place)`."""
    try:
        st.session_state[f"{place}_outcome"] = True, action()
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        st.session_state[f"{place}_outcome"] = False, message


def show_outcome(place: str) -> None:
    """Show the outcome of the last `attempt`, once."""
    with st.container():  # It is always there, so that what follows keeps its state.
        if outcome := st.session_state.pop(f"{place}_outcome", None):
            is_done, text = outcome
            if is_done:
                st.success(plain(text), icon=":material/check:")
            else:
                show_failure(text)

"""Widgets whose value is kept outside them, and the messages of actions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec

import streamlit as st

from alignment.errors import SamepageError, explain
from alignment.ui.text import plain

P = ParamSpec("P")


def bound(key: str, value: object, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Return the arguments of a widget that shows `value`, and calls `on_change` with one that is chosen."""
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: on_change(st.session_state[key])}


def select(
    label: str,
    titles: Mapping[str, str],
    value: str | None,
    on_pick: Callable[[Any], None],
    key: str,
    **options: Any,
) -> None:
    """Draw a select box that shows `value`, and call `on_pick` with the key of a title that is chosen."""
    st.selectbox(label, titles, format_func=titles.__getitem__, **bound(key, value, on_pick), **options)


def show_failure(error: object) -> None:
    st.error(plain(error), icon=":material/error:")


@contextmanager
def showing_failure() -> Iterator[None]:
    """Show a `SamepageError` of the block where the block stands, and go on with the page."""
    try:
        yield
    except SamepageError as error:
        show_failure(error)


def change(action: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
    """Make a change and redraw the page, or say here why it was refused."""
    with showing_failure():
        action(*args, **kwargs)
        st.rerun()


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

"""Widgets whose value is kept outside them, and the message of an action that failed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import streamlit as st

from alignment.errors import SamepageError
from alignment.ui.text import plain


def select(
    label: str,
    titles: Mapping[str, str],
    value: str | None,
    on_pick: Callable[[Any], None],
    key: str,
    **options: Any,
) -> None:
    """Draw a select box that shows `value`, and call `on_pick` with the key of a title that is chosen."""
    st.session_state[key] = value
    st.selectbox(
        label,
        titles,
        format_func=titles.__getitem__,
        key=key,
        on_change=lambda: on_pick(st.session_state[key]),
        **options,
    )


def show_failure(error: object) -> None:
    st.error(plain(error), icon=":material/error:")


@contextmanager
def showing_failure() -> Iterator[None]:
    """Show a `SamepageError` of the block where the block stands, and go on with the page."""
    try:
        yield
    except SamepageError as error:
        show_failure(error)

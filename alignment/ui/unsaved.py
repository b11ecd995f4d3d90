"""What a person has typed or chosen in a form, and not yet saved.

It outlasts a reload and a visit to another screen. This process keeps it under the person's name and their
browser's id. The URL holds neither, so a link shows it to nobody else. A form's fields share the start of
their keys. They cannot be in an `st.form`, which sends nothing until it is submitted.
"""

import threading
from typing import Any

import streamlit as st
from cachetools import TTLCache

from alignment.ui.session import browser_id, current_store
from alignment.ui.sign_in import require_person

_MOST_AUTHORS = 200
_IDLE_SECONDS = 86_400


class _Authors:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.values: TTLCache[tuple[str | None, str], dict[str, Any]] = TTLCache(_MOST_AUTHORS, _IDLE_SECONDS)


def unsaved() -> dict[str, Any]:
    """Return this person's unsaved values in the open experiment, by key."""
    authors, author = current_store().state.part(_Authors), (require_person().name, browser_id())
    with authors.lock:
        values = authors.values[author] = authors.values.get(author, {})  # Storing it again renews it.
    return values


def kept(key: str, start: object = "") -> dict[str, Any]:
    """Return the arguments of a widget that shows what the person left in it, or else `start`."""
    value = unsaved().get(key, start)
    # Setting it on every run would wipe out what is being typed.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def keep() -> None:
        unsaved()[key] = st.session_state[key]
        if st.session_state[key] == start:
            unsaved().pop(key, None)

    return {"key": key, "on_change": keep, "persist_state": "session"}


def has_changes(form: str) -> bool:
    return any(key.startswith(form) for key in list(unsaved()))


def forget(form: str) -> None:
    """Put each of the form's fields back to its start."""
    values = unsaved()
    for key in list(values):
        if key.startswith(form):
            values.pop(key, None)


def offer_undo(form: str) -> None:
    if has_changes(form):
        st.button("Undo my changes", f"undo_{form}", type="tertiary", on_click=forget, args=(form,))

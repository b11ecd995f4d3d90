"""The labeling card. It advances in the browser, and keeps each answer there until the store has it."""

from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files

import streamlit as st

from alignment.labeling.assignment import Assignment
from alignment.labeling.rater_queue import rater_queue_for
from alignment.ui.card.messages import reply_to
from alignment.ui.trace_view import TRACE_CSS, TRACE_JS


def _read(*names: str) -> str:
    return "\n".join(files(__name__).joinpath(name).read_text(encoding="utf-8") for name in names)


_HTML = _read("card.html")
_CSS = TRACE_CSS + _read("card.css")
_JS = TRACE_JS + _read("outbox.js", "queue.js", "draw.js", "mine.js", "settled.js", "card.js")
_PAGE_CSS = f"<style>{_read('page.css')}</style>"


def show_card(assignment: Assignment, has_new_work: Callable[[], bool]) -> None:
    """Draw the card. Once the rater has nothing left, the page runs again when it `has_new_work`."""
    st.html(_PAGE_CSS)
    rater_queue_for(assignment).open(assignment)
    _card(assignment, has_new_work)


def show_unsaved() -> None:
    """Say how many answers this browser is still keeping, on a page that failed to open."""
    notice = st.components.v2.component("samepage_unsaved", js=_read("outbox.js", "unsaved.js"))
    notice(key="unsaved", on_retry_change=lambda: None)


@st.fragment
def _card(assignment: Assignment, has_new_work: Callable[[], bool]) -> None:
    # Registered at each use, because the registry belongs to the running app and not to this module.
    card = st.components.v2.component("samepage_card", html=_HTML, css=_CSS, js=_JS)
    key = f"card_{assignment.key}"
    message = st.session_state.get(key, {}).get("message")
    # A rerun of the whole page hands over the last message again.
    if message == st.session_state.get(f"{key}_received"):
        message = None
    else:
        st.session_state[f"{key}_received"] = message
    reply = reply_to(rater_queue_for(assignment), message)
    card(data=reply, key=key, on_message_change=lambda: None)
    if "to" in reply and not (message["entries"] or message["have"] or reply["order"]):
        with suppress(Exception):  # An error here would replace the card. Its next message asks again.
            if has_new_work():
                st.rerun()

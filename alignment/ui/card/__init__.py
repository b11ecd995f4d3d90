"""The labeling card. It advances in the browser, and keeps each answer there until the store has it."""

from importlib.resources import files

import streamlit as st

from alignment.ui.card.messages import reply_to
from alignment.ui.trace_view import TRACE_CSS, TRACE_JS
from alignment.workflows.desk.dealing import desk_for
from alignment.workflows.desk.queue import Assignment


def _read(*names: str) -> str:
    return "\n".join(files(__name__).joinpath(name).read_text(encoding="utf-8") for name in names)


_HTML = _read("card.html")
_CSS = TRACE_CSS + _read("card.css")
_JS = TRACE_JS + _read("outbox.js", "hand.js", "draw.js", "mine.js", "card.js")

# The card fills the window, so that the question and its keys never scroll away.
_PAGE_CSS = """<style>
[data-testid="stMainBlockContainer"] { padding: 2.6rem 1.25rem 0; }
[data-testid="stMainBlockContainer"] h1 { padding: 0 0 0.3rem; }
[data-testid="stMain"] [data-testid="stSelectbox"] label { opacity: 0; }
[data-testid="stMain"] [data-stale="true"]:has(.stBidiComponent) { opacity: 1; }
</style>"""


def show_card(assignment: Assignment) -> None:
    st.html(_PAGE_CSS)
    desk_for(assignment).open(assignment)
    _card(assignment)


def show_unsaved() -> None:
    """For a page that failed to open: how many answers this browser is still keeping."""
    st.components.v2.component("samepage_unsaved", js=_read("outbox.js", "unsaved.js"))()


@st.fragment
def _card(assignment: Assignment) -> None:
    # Registered at each use, because the registry belongs to the running app and not to this module.
    card = st.components.v2.component("samepage_card", html=_HTML, css=_CSS, js=_JS)
    key = f"card_{assignment.key}"
    message = st.session_state.get(key, {}).get("message")
    # A rerun of the whole page hands over the last message again.
    if message == st.session_state.get(f"{key}_heard"):
        message = None
    else:
        st.session_state[f"{key}_heard"] = message
    card(data=reply_to(desk_for(assignment), message), key=key, on_message_change=lambda: None)

"""The trace view as an element of a Streamlit page."""

from collections.abc import Collection, Sequence

import streamlit as st

from alignment.domain.case import Case, Part
from alignment.ui.trace_view import TRACE_CSS, TRACE_JS, trace_html

# A rerun with the same trace leaves the page alone, so open folds and the search survive it.
_MOUNT = """
export default function ({ data, parentElement }) {
  const view = parentElement.querySelector(".trace-view");
  if (view.shown === data.html) return;
  view.innerHTML = view.shown = data.html;
  enhanceTrace(view);
}
"""


def show_trace(case: Case, reads: Collection[Part], *, key: str, earlier: Sequence[Case] = ()) -> None:
    """Draw the trace, with what a judge that `reads` these parts is given first."""
    # Registered at each use, because the registry belongs to the running app and not to this module.
    view = st.components.v2.component(
        "samepage_trace", html='<div class="trace-view"></div>', css=TRACE_CSS, js=TRACE_JS + _MOUNT
    )
    view(data={"html": trace_html(case, reads, earlier)}, key=key)

"""The trace text in a judge's prompt, shown before the judge is adopted or exported."""

import streamlit as st

from alignment.aligning.editable_prompts import LIVE
from alignment.aligning.prompts import read_prompt
from alignment.store.connection import Store
from alignment.ui import screens


def show_quoted_traces(store: Store, judge: str, run_id: str | None = None) -> None:
    """Show the trace text in the prompt of a candidate or of the live version, if it holds any."""
    prompt = read_prompt(store, judge, run_id)
    if prompt.holds_trace_text:
        with st.expander(prompt.trace_text_sentence, icon=":material/visibility:"):
            for text in (*(each.text for each in prompt.examples), *(each.text for each in prompt.quotes)):
                show_verbatim(text)
            screens.link("align", "Remove it", primary=False, judge=judge, edit=run_id or LIVE)


def show_verbatim(text: str) -> None:
    st.code(text, language=None, wrap_lines=True)

"""Asking for a value of a judge's scale."""

import streamlit as st

from alignment.domain.scale import Scale, Value
from alignment.ui.text import plain


def ask_right_answer(scale: Scale, key: str | None = None) -> Value | None:
    if not scale.values:
        return st.number_input("The right answer", value=None, key=key)
    return st.radio(
        "The right answer", scale.values, index=None, format_func=lambda v: plain(scale.caption(v)), key=key
    )

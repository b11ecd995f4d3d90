"""The cap on what a job may use. It starts from that of a job that was stopped."""

import math

import streamlit as st

from alignment.aligning.resuming import stopped_cap
from alignment.errors import SamepageError
from alignment.judges.usage import NO_CAP, Cap
from alignment.store.connection import Store
from alignment.ui.unsaved import kept

_LABELS = {"calls": "Cap on calls", "tokens": "Cap on tokens", "dollars": "Cap in dollars"}


def cap_input(store: Store, judge: str | None = None) -> Cap | SamepageError:
    """Ask for a cap. One that cannot be used comes back as an error, so that no job starts without it."""
    stopped = stopped_cap(store, judge) if judge else NO_CAP
    with st.container(horizontal=True):
        # It has no least value, since the browser would hold a smaller one back and the job would have none.
        calls, tokens, dollars = (
            st.number_input(
                label,
                value=None,
                step=0.01 if unit == "dollars" else 1.0,
                format="%.15g",
                placeholder="None",
                **kept(f"cap_{unit}", getattr(stopped, unit)),
            )
            for unit, label in _LABELS.items()
        )
    st.caption("Each job that you start stops at a cap, and can be resumed.")
    try:
        return Cap(_whole(calls), _whole(tokens), dollars)
    except SamepageError as error:
        return error


def _whole(number: float | None) -> int | None:
    return None if number is None else math.floor(number)

"""The cap on what a job may use. It is kept in the URL, and starts from that of a job that was stopped."""

import math
from contextlib import suppress

import streamlit as st

from alignment.aligning.resuming import stopped_cap
from alignment.errors import SamepageError
from alignment.judges.usage import Cap
from alignment.store.connection import Store
from alignment.ui.session import choice, choose

_LABELS = {"calls": "Cap on calls", "tokens": "Cap on tokens", "dollars": "Cap in dollars"}
CLEARED = "none"  # In the URL, for a field that was emptied and must not go back to its starting value.


def cap_input(store: Store, judge: str) -> Cap | SamepageError:
    """Ask for a cap. One that cannot be used comes back as an error, so that no job starts without it."""
    stopped = stopped_cap(store, judge)
    with st.container(horizontal=True):
        calls, tokens, dollars = (_limit_input(unit, getattr(stopped, unit)) for unit in _LABELS)
    st.caption("A cap holds for each job that you start for this judge. A stopped job can be resumed.")
    try:
        return Cap(_whole(calls), _whole(tokens), dollars)
    except SamepageError as error:
        return error


def _limit_input(unit: str, default: float | None) -> float | None:
    name = f"max_{unit}"
    if chosen := choice(name):
        with suppress(ValueError):
            default = None if chosen == CLEARED else float(chosen)
    # A link may say "inf", which the field cannot show. Zero is refused with a message.
    st.session_state[name] = default if default is None or abs(default) < 1e15 else 0.0

    def keep() -> None:
        typed = st.session_state[name]
        choose(name, CLEARED if typed is None else f"{typed:.15g}")

    choose(name, chosen)
    # It has no least value, since the browser would then hold a smaller one back and the job would have none.
    step = 0.01 if unit == "dollars" else 1.0
    return st.number_input(
        _LABELS[unit], value=None, step=step, format="%.15g", placeholder="None", key=name, on_change=keep
    )


def _whole(number: float | None) -> int | None:
    return None if number is None else math.floor(number)

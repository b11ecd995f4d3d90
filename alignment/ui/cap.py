"""The cap on what a job may use. It is kept in the URL, and starts from that of a job that was stopped."""

import math

import streamlit as st

from alignment.aligning.resuming import stopped_cap
from alignment.errors import SamepageError
from alignment.judges.usage import NO_CAP, Cap
from alignment.store.connection import Store
from alignment.ui.session import kept_in_url

_LABELS = {"calls": "Cap on calls", "tokens": "Cap on tokens", "dollars": "Cap in dollars"}


def cap_input(store: Store, judge: str | None = None) -> Cap | SamepageError:
    """Ask for a cap. One that cannot be used comes back as an error, so that no job starts without it."""
    stopped = stopped_cap(store, judge) if judge else NO_CAP
    with st.container(horizontal=True):
        calls, tokens, dollars = (_limit_input(unit, getattr(stopped, unit)) for unit in _LABELS)
    st.caption("Each job that you start stops at a cap, and can be resumed.")
    try:
        return Cap(_whole(calls), _whole(tokens), dollars)
    except SamepageError as error:
        return error


def _limit_input(unit: str, default: float | None) -> float | None:
    def read(text: str) -> float | None:
        try:
            number = float(text)
        except ValueError:
            return default if text else None
        # A link may say "inf", which the field cannot show. Zero is refused with a message.
        return number if abs(number) < 1e15 else 0.0

    # It has no least value, since the browser would then hold a smaller one back and the job would have none.
    step = 0.01 if unit == "dollars" else 1.0
    in_url = kept_in_url(f"max_{unit}", read, str(default or ""))
    return st.number_input(_LABELS[unit], value=None, step=step, format="%.15g", placeholder="None", **in_url)


def _whole(number: float | None) -> int | None:
    return None if number is None else math.floor(number)

"""The navigation. It unfolds as the work goes on, and the later steps wait behind "View more"."""

import streamlit as st

from alignment.access import Person
from alignment.judging.judges import judge_names
from alignment.monitoring.settings import monitors
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.evaluations import EVALUATION
from alignment.store.registry import live_versions
from alignment.store.traces import has_traces
from alignment.ui.screens import ASK, SCREENS, SET_UP, TEACH, USE, navigation

_STEPS = (SET_UP, ASK, TEACH, USE)


def show_menu(person: Person) -> st.Page:
    """Draw the navigation as far as it was unfolded, and return the page to run."""
    groups = ("", *_STEPS[: _STEPS.index(_unfolded()) + 1])
    shown = sum(each.group in groups and each.is_offered(person) for each in SCREENS.values())
    # A page that is not in a person's navigation cannot be reached by its address either.
    return st.navigation(navigation(person), expanded=shown if person.is_owner else True)


def unfold_menu(person: Person, store: Store, page: st.Page) -> None:
    """Unfold it to the step that the experiment has reached, or to that of the open page."""
    before = _unfolded()
    if before == USE:
        return
    opened = SCREENS[page.url_path or "home"].group or SET_UP
    st.session_state["menu_step"] = max(before, opened, _step_reached(store), key=_STEPS.index)
    if _unfolded() != before:
        show_menu(person)


def _unfolded() -> str:
    step: str = st.session_state.get("menu_step", SET_UP)
    return step


def _step_reached(store: Store) -> str:
    has_changed = any(version.number > 1 for version in live_versions(store).values())
    if has_changed or monitors(store) or runs.find(store, EVALUATION):
        return USE
    if judge_names(store):
        return TEACH
    return ASK if has_traces(store) else SET_UP

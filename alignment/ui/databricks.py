"""What the screens add on Databricks."""

from datetime import date

import streamlit as st

from alignment.access import Person
from alignment.errors import SamepageError
from alignment.jobs import find_job, start_job
from alignment.store import databricks
from alignment.store.cache import cached
from alignment.store.connection import Store
from alignment.ui.session import choose, current_store
from alignment.ui.text import plain
from alignment.ui.unsaved import kept
from alignment.ui.widgets import show_failure
from alignment.workspace import chat_endpoints


def show_warehouse_wait(person: Person) -> None:
    """Wait for the SQL warehouse that the traces need, and stop the page if it cannot be used."""
    try:
        if warehouse := databricks.required_warehouse(current_store()):
            waiting = "Waiting for Databricks to start its SQL warehouse. This can take a few minutes."
            with st.spinner(waiting, show_time=True):
                databricks.wait_for_warehouse(warehouse)
    except SamepageError as error:
        show_failure(error)
        if person.is_owner:
            st.button("Back to the first experiment", on_click=choose, args=("experiment", None))
        st.stop()


def show_cap_warning(store: Store) -> None:
    """Warn where the experiment nears its cap on traces. They are counted once a day, in the background."""
    if databricks.is_capped(store):
        key = ("cap", store, date.today())
        if not (job := find_job(key)) or job.error:
            job = start_job(key, lambda progress: databricks.cap_warning(store))
            job.wait(0.5)
        if job.result:
            st.warning(plain(job.result), icon=":material/warning:")


def endpoint_input(key: str, start: str = "") -> str:
    """Ask for the name of a serving endpoint: one from the workspace's list, or any that is typed."""
    try:
        names, problem = cached(current_store(), "endpoints", chat_endpoints), None
    except SamepageError as error:
        names, problem = [], plain(error)
    chosen: str | None = st.selectbox(
        "Serving endpoint",
        list(dict.fromkeys([start, *names])) if start else names,
        index=None,
        accept_new_options=True,
        placeholder="Choose or type" if names else "Type its name",
        help=problem or "The chat endpoints that are ready, and that Samepage may use.",
        **kept(key, start or None),
    )
    return chosen or ""

"""Choosing the experiment, and starting a new one."""

import streamlit as st

from alignment.store import connection
from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.ui.session import choose
from alignment.ui.text import plain
from alignment.ui.widgets import select, showing_failure

_MAX_NAME_CHARS = 200


def experiment_input(store: Store) -> None:
    experiments = cached(store, "experiments", lambda: connection.experiments(store.uri))
    names = {each.experiment_id: each.name for each in experiments}
    names.setdefault(store.experiment_id, store.experiment_name)
    key, where = f"experiment_{store.experiment_id}", f"Stored in {plain(connection.shown_uri(store.uri))}"
    select("Experiment", names, store.experiment_id, _switch_to, key, help=where, width=380)


def offer_new_experiment(store: Store) -> None:
    with (
        st.popover("New experiment", icon=":material/add:", key=f"new_experiment_{store.experiment_id}"),
        st.form("new_experiment", border=False, clear_on_submit=True, width=320),
    ):
        name = st.text_input(
            "Its name",
            placeholder="/Shared/support" if store.is_databricks else "Support assistant",
            max_chars=_MAX_NAME_CHARS,
        ).strip()
        st.caption("An experiment holds one app's traces, labels and judges.")
        if not st.form_submit_button("Create", type="primary"):
            return
        if not name:
            st.error("Type a name first.")
            return
        with showing_failure():
            created = connection.connect(store.uri, name, create=True)
            forget(store, "experiments")
            _switch_to(created.experiment_id)
            st.rerun()


def _switch_to(experiment_id: str) -> None:
    choose("experiment", experiment_id)
    choose("judge", None)

"""One click that makes a trace a permanent test case, for any screen that shows a failing one."""

import streamlit as st

from alignment.domain.dataset import Example, named_inputs
from alignment.domain.results import Run
from alignment.errors import SamepageError
from alignment.evaluation.datasets import add_to_dataset, dataset_names
from alignment.store.connection import Store
from alignment.store.datasets import suggested_name
from alignment.store.traces import load_cases
from alignment.ui import screens
from alignment.ui.session import choice, choose
from alignment.ui.text import plain


def chosen_dataset(store: Store) -> str:
    """Return the dataset that was last opened, else the newest, else the name that the first one gets."""
    names, chosen = dataset_names(store), choice("dataset") or ""
    return chosen if chosen in names else next(iter(names), "") or suggested_name(store)


def add_button(store: Store, trace_id: str, *, key: str, dataset: str | None = None) -> None:
    """Offer to add a trace to a dataset as a known failure. `key` tells this button from others."""
    name = dataset or chosen_dataset(store)
    about = (
        None
        if dataset
        else plain(f"It becomes a test case in “{name}”. Choose another on the Datasets screen.")
    )
    if st.button("Add to a dataset", f"add_{key}_{trace_id}", about, icon=":material/playlist_add:"):
        # Not in a callback: inside a fragment, its toast would take the place of the page's styles.
        try:
            merge = add_to_dataset(store, name, trace_id)
        except SamepageError as error:
            st.toast(plain(error), icon=":material/error:")
        else:
            gained = " It gained this trace’s expectations." * bool(merge.changed)
            outcome = (
                f"Added to “{name}” as a known failure." if merge.added else f"Already in “{name}”.{gained}"
            )
            st.toast(plain(outcome), icon=":material/check:")


def record_buttons(store: Store, run: Run, trace_id: str, *, key: str) -> None:
    """Offer to add a run's record to a dataset, by default the evaluated one, or to edit it there."""
    names = dataset_names(store)
    offered = list(
        dict.fromkeys(filter(None, [run.dataset if run.is_ours else "", chosen_dataset(store), *names]))
    )
    with st.popover("Keep as a test case", icon=":material/playlist_add:"):
        name = st.selectbox("Dataset", offered, accept_new_options=True, key=f"into_{key}_{run.run_id}")
        add_button(store, trace_id, key=key, dataset=name)
    if run.dataset in names and st.button("Edit the record", icon=":material/edit:", key=f"edit_{key}"):
        choose("dataset_tab", None)
        case = load_cases(store, [trace_id]).get(trace_id)
        record = Example(named_inputs(case.inputs)).key if case else "gone"
        st.switch_page(screens.script("datasets"), query_params={"dataset": run.dataset, "record": record})

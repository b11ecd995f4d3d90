"""Merging experts' expectations or a file into a dataset, each with a preview."""

from collections.abc import Callable, Sequence

import pandas as pd
import streamlit as st

from alignment.errors import SamepageError
from alignment.files.dataset import EXTENSIONS, read_dataset
from alignment.labels.dataset import Example, Merge
from alignment.labels.facts import listed
from alignment.labels.messages import plain_text, reply_text
from alignment.store.connection import Store
from alignment.ui.session import choose
from alignment.ui.text import plain
from alignment.workflows.desk.sessions import list_sessions
from alignment.workflows.evaluation.datasets import merge_records, sync_dataset

_CELL_CHARS = 500


def records_table(records: Sequence[Example]) -> pd.DataFrame:
    rows = [
        (
            plain_text(record.inputs)[:_CELL_CHARS],
            _expected(record),
            record.kind_or_default.caption,
            "" if record.outputs is None else reply_text(record.outputs)[:_CELL_CHARS],
        )
        for record in records
    ]
    return pd.DataFrame(rows, columns=["Request", "Expected", "Kind", "Stored answer"])


def show_sync(store: Store, name: str) -> None:
    sessions = list(dict.fromkeys(each.plan.name for each in list_sessions(store)))
    with st.container(horizontal=True):
        session = st.selectbox("From", sessions, None, placeholder="Every expectation in this experiment")
        name = st.text_input("Into the dataset", name).strip()
    _preview(name, lambda preview: sync_dataset(store, name, session=session, preview=preview))


def show_import(store: Store, name: str) -> None:
    file = st.file_uploader(
        "A dataset's file",
        list(EXTENSIONS),
        help='One record a line: `{"inputs": {"question": "…"}, "expectations": {"expected_facts": ["…"]}}`',
    )
    name = st.text_input("Into the dataset", name, width=420).strip()
    if file:
        _preview(
            name,
            lambda preview: merge_records(
                store, name, read_dataset(file.name, file.getvalue()).records, preview=preview
            ),
        )


def _preview(name: str, run: Callable[[bool], Merge]) -> None:
    try:
        merge = run(True)
    except SamepageError as error:
        st.error(plain(error), icon=":material/error:")
        return
    if not merge.writes:
        st.info("The dataset is up to date: there is nothing more to merge from here.")
        return
    st.markdown(f"**Preview: {merge.summary}.** Expectations of the same name are overwritten.")
    table = records_table(merge.writes)
    table.insert(0, "Change", ["New"] * len(merge.added) + ["Changed"] * len(merge.changed))
    if merge.changed:
        table.insert(
            2, "Expected until now", [""] * len(merge.added) + [_expected(old) for old, _ in merge.changed]
        )
    st.dataframe(table, hide_index=True, alt="The records that the merge adds or changes")
    if st.button("Merge", type="primary", icon=":material/merge:"):
        run(False)
        choose("dataset", name)
        st.rerun()


def _expected(record: Example) -> str:
    parts = (
        f"{name.removeprefix('expected_')}: {'; '.join(listed(record.expectations, name)) or value}"
        for name, value in record.expectations.items()
    )
    return " · ".join(parts)[:_CELL_CHARS]

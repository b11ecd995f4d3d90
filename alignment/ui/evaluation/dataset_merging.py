"""Merging experts' expectations or a file into a dataset, each with a preview."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from alignment.domain.case import Case
from alignment.domain.dataset import Example, Merge, differences
from alignment.domain.digest import digest
from alignment.domain.reader import plain_text, preview, reply_text
from alignment.errors import SamepageError
from alignment.evaluation.datasets import merge_records, sync_dataset, write_previewed
from alignment.files.dataset import EXTENSIONS, read_dataset
from alignment.labeling.sessions import list_sessions
from alignment.store.connection import Store
from alignment.ui.session import choose
from alignment.ui.widgets import attempt, show_failure

_CELL_CHARS = 500
_TAKE = "Merge"


def records_table(records: Sequence[Example]) -> pd.DataFrame:
    rows = [
        (
            preview(Case("", record.inputs), _CELL_CHARS),
            _expected(record),
            record.kind_or_default.caption,
            "" if record.outputs is None else reply_text(record.outputs)[:_CELL_CHARS],
        )
        for record in records
    ]
    table = pd.DataFrame(rows, columns=["Request", "Expected", "Kind", "Stored answer"])
    return table if table["Stored answer"].any() else table.drop(columns="Stored answer")


def show_sync(store: Store, name: str) -> None:
    sessions = list(dict.fromkeys(each.plan.name for each in list_sessions(store)))
    with st.container(horizontal=True):
        session = st.selectbox("From the session", sessions, None, placeholder="Any") if sessions else None
        name = st.text_input("Into the dataset", name, width=420).strip()
    overwrite = st.session_state.get(key := f"overwrite_{name}_{session}", False)
    merge = _preview(
        store, name, lambda: sync_dataset(store, name, session=session, overwrite=overwrite, preview=True)
    )
    if merge and not (merge.writes or merge.untouched or merge.held_back):
        st.markdown("Experts can write an ideal reply or expected facts as they label, with the key **E**.")
    if overwrite or (merge and merge.held_back):
        st.toggle("Also offer the records that were corrected or removed since they were labelled", key=key)


def show_import(store: Store, name: str) -> None:
    file = st.file_uploader(
        "A dataset's file",
        list(EXTENSIONS),
        help='One record a line: `{"inputs": {"question": "…"}, "expectations": {"expected_facts": ["…"]}}`',
    )
    name = st.text_input("Into the dataset", name, width=420).strip()
    if file:
        read = partial(read_dataset, file.name, file.getvalue())
        _preview(store, name, lambda: merge_records(store, name, read().records, preview=True))


def changes_table(merge: Merge) -> pd.DataFrame:
    """Return one row for each record that the merge writes, with every part that differs."""
    rows = [
        ("New", new, "", " · ".join(filter(None, (_expected(new), f"kind: {new.kind_or_default.caption}"))))
        for new in merge.added
    ]
    for old, new in merge.changed:
        parts = differences(old, new)
        before = " · ".join(f"{_part(name)}: {_shown(value)}" for name, value, _ in parts)
        after = " · ".join(f"{_part(name)}: {_shown(value)}" for name, _, value in parts)
        rows.append(("Changed", new, before, after))
    return pd.DataFrame(
        [
            (True, what, preview(Case("", new.inputs), _CELL_CHARS), before, after)
            for what, new, before, after in rows
        ],
        columns=[_TAKE, "Change", "Request", "Until now", "After the merge"],
    )


def _preview(store: Store, name: str, plan: Callable[[], Merge]) -> Merge | None:
    try:
        merge = plan()
    except SamepageError as refusal:
        show_failure(refusal)
        return None
    if not (writes := merge.writes):
        st.info(
            "The dataset is up to date: there is nothing more to merge from here."
            if merge.untouched or merge.held_back
            else "There is nothing to add from here yet."
        )
        return merge
    key = f"merge_{digest(name, [record.content for record in writes])}"

    def ticked() -> Merge:
        edits = st.session_state.get(key, {}).get("edited_rows", {})
        return merge.without(
            {writes[int(place)].key for place, row in edits.items() if not row.get(_TAKE, True)}
        )

    def write() -> str:
        done = write_previewed(store, name, ticked())
        choose("dataset", name)
        choose("dataset_tab", None)
        return f"Merged: {done.summary}."

    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Preview: {ticked().summary}.** Untick a row to leave it out.", width="stretch")
        st.button(
            "Merge", type="primary", on_click=attempt, args=("dataset", write), disabled=not ticked().writes
        )
    table = changes_table(merge)
    st.data_editor(
        table.drop(columns=[] if merge.changed else ["Until now"]),
        hide_index=True,
        disabled=list(table.columns[1:]),
        row_height=64 if merge.changed else None,
        column_config={_TAKE: {"width": 60}, "Change": {"width": 80}},
        key=key,
        alt="The records that the merge adds or changes",
    )
    return merge


def _part(name: str) -> str:
    return "answer" if name == "expected_response" else name.removeprefix("expected_")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(plain_text, value))
    return "(none)" if value is None else plain_text(value)


def _expected(record: Example) -> str:
    parts = (f"{_part(name)}: {_shown(value)}" for name, value in record.expectations.items())
    return " · ".join(parts)[:_CELL_CHARS]

"""The app's test cases: what there is, which kinds are missing, and ways to add more."""

from functools import partial

import streamlit as st

from alignment.domain.dataset import Dataset, Example, RecordKind, as_lines
from alignment.evaluation.datasets import (
    dataset_names,
    delete_dataset,
    load_dataset,
    mark_records,
    remove_records,
)
from alignment.stats.wording import counted
from alignment.ui import screens
from alignment.ui.evaluation.add_to_dataset import chosen_dataset
from alignment.ui.evaluation.dataset_filling import records_table, show_import, show_sync
from alignment.ui.evaluation.record_editor import show_editor
from alignment.ui.session import choice, choose, current_store
from alignment.ui.text import plain

MEANINGS = {
    RecordKind.REPRESENTATIVE: "What people usually ask",
    RecordKind.KNOWN_FAILURE: "What went wrong before",
    RecordKind.ADVERSARIAL: "Tries to make it misbehave",
    RecordKind.BOUNDARY: "At the edge of what it covers",
}
NEW_RECORD = "new"
store = current_store()


def headline(dataset: Dataset) -> str:
    *others, last = [kind.caption.lower() for kind in dataset.missing_kinds] or [""]
    lacking = f"{', '.join(others)} or {last}" if others else last
    records = counted(len(dataset.records), "record")
    return f"{records}, but no {lacking} case yet." if lacking else f"{records}, with every kind of case."


def in_order(dataset: Dataset) -> list[Example]:
    return sorted(dataset.records, key=lambda record: record.title.casefold())


def show_records(dataset: Dataset) -> None:
    key, records = f"records_{dataset.name}_{dataset.version}", in_order(dataset)

    def edit_ticked() -> None:
        if len(rows := st.session_state[key]["selection"]["rows"]) == 1:
            choose("record", records[rows[0]].key)

    picked = st.dataframe(
        records_table(records),
        column_config={"Request": {"width": 240}, "Expected": {"width": 220}},
        height=min(38 + 35 * len(records), 600),
        hide_index=True,
        key=key,
        on_select=edit_ticked,
        alt="The dataset's records",
    )
    chosen = [records[place].key for place in picked["selection"]["rows"]]
    if not chosen:
        st.caption("Tick a record to edit it, or several to change their kind or remove them.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"Mark {counted(len(chosen), 'record')} as:")
        for kind in RecordKind:
            st.button(kind.caption, on_click=mark_records, args=(store, dataset.name, chosen, kind))
        st.popover("Remove", icon=":material/delete:").button(
            f"Remove {counted(len(chosen), 'record')}",
            type="primary",
            on_click=remove,
            args=(dataset.name, chosen),
        )


def remove(name: str, keys: list[str]) -> None:
    remove_records(store, name, keys)
    choose("record", None)
    st.session_state["dataset_news"] = f"Removed {counted(len(keys), 'record')}."


def delete(name: str) -> None:
    delete_dataset(store, name)
    open_dataset(None)
    st.session_state["dataset_news"] = f"Deleted the dataset “{name}”."


def open_dataset(name: str | None) -> None:
    choose("dataset", name)
    choose("record", None)


def edit_record(dataset: Dataset) -> None:
    titles = {NEW_RECORD: "A new record", **{record.key: record.title for record in in_order(dataset)}}
    if (chosen := choice("record")) not in titles:
        if "record" in st.query_params:
            st.warning("That record is no longer in this dataset.")
        choose("record", None)
        chosen = next((key for key in titles if key != NEW_RECORD), NEW_RECORD)
    st.session_state[key := f"record_{dataset.name}_{chosen}"] = chosen
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox(
            "Record",
            titles,
            format_func=titles.__getitem__,
            key=key,
            on_change=lambda: choose("record", st.session_state[key]),
        )
        st.button("New", icon=":material/add:", on_click=choose, args=("record", NEW_RECORD))
    show_editor(store, dataset, dataset.by_key.get(chosen))


names, name = dataset_names(store), chosen_dataset(store)
with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Datasets", anchor=False)
    if names:
        st.session_state[key := f"dataset_{name}"] = name
        st.selectbox(
            "Dataset", names, key=key, width=280, on_change=lambda: open_dataset(st.session_state[key])
        )

dataset = load_dataset(store, name) if names else None
if news := st.session_state.pop("dataset_news", None):
    st.toast(plain(news), icon=":material/check:")
if dataset:
    choose("dataset", name)
    st.subheader(plain(headline(dataset)), anchor=False)
    for column, (kind, count) in zip(st.columns(4, border=True), dataset.kinds.items(), strict=True):
        column.metric(kind.caption + ("" if count else " :orange-badge[Missing]"), f"{count:,}")
        column.caption(MEANINGS[kind])
    with st.container(horizontal=True, vertical_alignment="center"):
        screens.link("evaluate", "Evaluate the app on it", dataset=name, tab="new")
        st.download_button("Download for your repository", partial(as_lines, dataset), f"{name}.jsonl")
        with st.popover("Delete", icon=":material/delete:", key=f"delete_{dataset.id}"):
            st.markdown("Its records and thresholds cannot be brought back. Its runs and traces stay.")
            st.button(f"Delete “{plain(name)}” for good", type="primary", on_click=delete, args=(name,))
        st.caption(f"Version `{dataset.version}`")
else:
    st.subheader("A dataset holds the requests that each version of your app is tested on.", anchor=False)
    st.markdown(
        "Fill one from the ideal replies that experts write as they label (key **E**), "
        "from a file, or by typing."
    )

tabs = (
    ["Records"] * bool(dataset) + ["Add from labeling", "Add from a file"] + ["Type a record"] * (not dataset)
)
st.session_state["dataset_tabs"] = tab_name = chosen if (chosen := choice("dataset_tab")) in tabs else tabs[0]
opened = st.tabs(
    tabs, key="dataset_tabs", on_change=lambda: choose("dataset_tab", st.session_state["dataset_tabs"])
)
with opened[tabs.index(tab_name)]:
    if tab_name == "Add from labeling":
        show_sync(store, name)
    elif tab_name == "Add from a file":
        show_import(store, name)
    elif dataset:
        trace_info, editor = st.columns([3, 2], gap="medium")
        with trace_info:
            show_records(dataset)
        with editor, st.container(border=True):
            edit_record(dataset)
    else:
        show_editor(store, Dataset(st.text_input("Into the dataset", name, width=420).strip()), None)

"""The app's test cases: what there is, which kinds are missing, and ways to add more."""

from functools import partial

import streamlit as st

from alignment.domain.dataset import Dataset, RecordKind, as_lines
from alignment.evaluation.datasets import (
    dataset_names,
    delete_dataset,
    files_left_behind,
    load_dataset,
    mark_records,
    remove_records,
)
from alignment.stats.wording import counted
from alignment.store.index import with_expectations
from alignment.ui import screens
from alignment.ui.evaluation.add_to_dataset import chosen_dataset
from alignment.ui.evaluation.dataset_merging import records_table, show_import, show_sync
from alignment.ui.evaluation.record_editor import show_editor
from alignment.ui.session import choice, choose, current_store
from alignment.ui.text import plain
from alignment.ui.url_widgets import open_tab, url_select
from alignment.ui.widgets import attempt, show_outcome

MEANINGS = {
    RecordKind.REPRESENTATIVE: "what people usually ask",
    RecordKind.KNOWN_FAILURE: "what went wrong before",
    RecordKind.ADVERSARIAL: "tries to make the app misbehave",
    RecordKind.BOUNDARY: "at the edge of what the app covers",
}
RECORDS, LABELING, FILE, TYPING = "Records", "Add from labeling", "Add from a file", "Type a record"
NEW_RECORD = "new"
# Where the two do not fit side by side, an editor below the table would open out of sight.
EDITOR_FIRST = "<style>.st-key-records_and_editor { flex-wrap: wrap-reverse; align-items: start; }</style>"
store = current_store()


def headline(dataset: Dataset) -> str:
    *others, last = [kind.caption.lower() for kind in dataset.missing_kinds] or [""]
    lacking = f"{', '.join(others)} or {last}" if others else last
    records = counted(len(dataset.records), "record")
    return f"{records}, but no {lacking} case yet." if lacking else f"{records}, with every kind of case."


def show_summary(dataset: Dataset) -> None:
    st.subheader(plain(headline(dataset)), anchor=False)
    badges = (
        f":{'gray' if n else 'orange'}-badge[{kind.caption}: {n:,}]" for kind, n in dataset.kinds.items()
    )
    meanings = (f"**{kind.caption}:** {meaning}" for kind, meaning in MEANINGS.items())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(" ".join(badges), help="  \n".join(meanings), width="stretch")
        screens.link("evaluate", "Evaluate the app on it", dataset=name, tab="new")
        with st.popover("Download or delete", key=f"more_{dataset.id}"):
            st.download_button("Download for your repository", partial(as_lines, dataset), f"{name}.jsonl")
            st.caption(f"Version `{dataset.version}`")
            if warning := files_left_behind(dataset):
                st.warning(warning)
            st.markdown("A deleted dataset’s records and thresholds cannot be brought back. Its runs stay.")
            st.button(f"Delete “{plain(name)}” for good", on_click=attempt, args=("dataset", delete))


def show_records(dataset: Dataset) -> None:
    key = f"records_{dataset.name}_{dataset.version}"
    records = sorted(dataset.records, key=lambda record: record.title.casefold())

    def ticked() -> list[str]:
        return [
            records[row].key for row in st.session_state.get(key, {}).get("selection", {}).get("rows", ())
        ]

    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("New record", icon=":material/add:", on_click=choose, args=("record", NEW_RECORD))
        if keys := ticked():
            what = counted(len(keys), "record")
            with st.popover(f"Mark {what} as"):
                for kind in RecordKind:
                    st.button(kind.caption, on_click=attempt, args=("dataset", partial(mark, keys, kind)))
            with st.popover("Remove", icon=":material/delete:"):
                st.button(f"Remove {what}", on_click=attempt, args=("dataset", partial(remove, keys)))
        else:
            st.caption("Tick a record to edit it, or several to change their kind or remove them.")
    st.html(EDITOR_FIRST)
    with st.container(horizontal=True, key="records_and_editor"):
        st.container().dataframe(
            records_table(records),
            height=min(38 + 35 * len(records), 318),
            hide_index=True,
            key=key,
            on_select=lambda: choose("record", ticked()[0] if len(ticked()) == 1 else None),
            alt="The dataset's records",
        )
        if (chosen := choice("record")) in (NEW_RECORD, *dataset.by_key):
            choose("record", chosen)  # One from a link also outlasts a visit to another screen.
            with st.container(border=True, width=420):
                show_editor(store, dataset, dataset.by_key.get(chosen or ""))
                st.button("Close", type="tertiary", on_click=choose, args=("record", None))
        elif chosen:
            choose("record", None)
            st.toast("The record that was open is not in this dataset.")


def mark(keys: list[str], kind: RecordKind) -> str:
    mark_records(store, name, keys, kind)
    return f"Marked {counted(len(keys), 'record')} as {kind.caption.lower()}."


def remove(keys: list[str]) -> str:
    remove_records(store, name, keys)
    choose("record", None)
    return f"Removed {counted(len(keys), 'record')}."


def delete() -> str:
    delete_dataset(store, name)
    choose("dataset", None)
    return f"Deleted the dataset “{name}”."


names, name = dataset_names(store), chosen_dataset(store)
with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Datasets", anchor=False)
    if names:
        choose("dataset", url_select("Dataset", "dataset", {each: each for each in names}, name, width=340))

dataset = load_dataset(store, name) if names else None
show_outcome("dataset")
if dataset:
    show_summary(dataset)
    titles, first = [RECORDS, LABELING, FILE], RECORDS
else:
    st.subheader("A dataset holds the requests that each version of your app is tested on.", anchor=False)
    st.markdown("Start one here, or tick traces on the Traces screen and add them.")
    titles, first = [TYPING, LABELING, FILE], LABELING if with_expectations(store) else TYPING
with open_tab("dataset_tab", titles, first) as title:
    if title == LABELING:
        show_sync(store, name)
    elif title == FILE:
        show_import(store, name)
    elif dataset:
        show_records(dataset)
    else:
        show_editor(store, Dataset(st.text_input("Into the dataset", name, width=420).strip()), None)

"""Data: bring traces and labels in from a file, and take them out."""

from contextlib import suppress
from functools import partial

import streamlit as st

from alignment.aligning.retired_labels import groups_at_stake
from alignment.data.counting import things
from alignment.data.exporting import FORMATS, export_bytes
from alignment.data.importing import Imported, import_table
from alignment.data.plan import Choices
from alignment.data.undoing import undo_import
from alignment.demo import EXPERIMENT as DEMO
from alignment.errors import SamepageError
from alignment.files.reading import EXTENSIONS
from alignment.files.table import Table
from alignment.jobs import find_job, start_job
from alignment.judging.judges import find_judge, judge_names
from alignment.overview.standing import standing
from alignment.stats.wording import moment
from alignment.store.imports import past_imports
from alignment.store.registry import live_versions
from alignment.store.traces import has_traces
from alignment.ui import screens
from alignment.ui.data.importing import UPLOAD, forget_upload, review_upload
from alignment.ui.experiments import offer_new_experiment
from alignment.ui.jobs import show_job
from alignment.ui.pager import pager
from alignment.ui.session import current_store
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, unsaved
from alignment.ui.url_widgets import url_select, url_tabs

IMPORTS_LISTED = 20
UNDO_TEXT = (
    "This removes the labels, verdicts and traces that the file added. A trace stays if it has other "
    "answers by now, or if an alignment or a meeting shows it."
)

store = current_store()
job_key = ("data", store)


def start_import(table: Table, choices: Choices) -> None:
    # The plan is made again, since the store may have changed while it was on screen.
    st.session_state["data_job"] = start_job(job_key, partial(import_table, store, table, choices))
    discard_upload()


def discard_upload() -> None:
    forget(UPLOAD)
    st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1  # A new key empties the box.


def start_undo(run_id: str) -> None:
    st.session_state["data_job"] = start_job(job_key, partial(undo_import, store, run_id))


def show_next_step(done: Imported) -> None:
    judge = next(iter(done.judges), None)
    if judge is None:
        has_judge = bool(judge_names(store))
        screens.link(*(("label", "Label these traces") if has_judge else ("judges", "Create a judge")))
    elif done.verdicts:
        screens.link("agreement", "See how well the judge agrees", judge=judge)
    else:
        step = standing(store, judge).next_step
        screens.link(step.screen, step.title, judge=judge)


def show_past_imports() -> None:
    if imports := past_imports(store):
        st.subheader("Earlier imports", anchor=False)
    for place in pager(len(imports), "imports", size=IMPORTS_LISTED):
        past = imports[place]
        when = moment(past.record.time_ms)
        added = things(past.traces, past.labels, past.verdicts)
        state = added if past.record.is_finished else "Not finished: import the file again to finish it"
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{plain(past.file)}**  \n{state} · {plain(when)}", width="stretch")
            with st.popover("Undo"):
                st.markdown(UNDO_TEXT)
                run_id = past.record.run_id
                st.button("Undo this import", key=run_id, type="primary", on_click=start_undo, args=(run_id,))


def show_import() -> None:
    job = find_job(job_key)
    if job and job.is_running:
        st.session_state["data_job"] = job
    own_job = job if job is st.session_state.get("data_job") else None
    if show_job(own_job):
        return
    if own_job and own_job.result:
        st.success(plain(own_job.result.summary), icon=":material/check_circle:")
        if isinstance(own_job.result, Imported):
            show_next_step(own_job.result)
    else:
        st.subheader("Bring in your app’s requests and replies from a file.", anchor=False)
    if store.experiment_name == DEMO:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.info("This is the demo. Start a new experiment for your own traces.")
            offer_new_experiment(store)
    key = f"upload_{st.session_state.get('uploads', 0)}"

    def change_file() -> None:
        forget(UPLOAD)
        st.session_state["data_job"], unsaved()[UPLOAD] = None, st.session_state[key]

    in_box = st.file_uploader(
        "A spreadsheet or export with requests and replies, and with labels if you have them",
        type=EXTENSIONS,
        key=key,
        on_change=change_file,
    )
    if upload := in_box or unsaved().get(UPLOAD):
        if not in_box:  # The box is empty after a reload, or a visit to another screen.
            st.button(f"Discard {plain(upload.name)}", icon=":material/close:", on_click=discard_upload)
        review_upload(store, upload, start_import)
    else:
        forget_upload()
        st.caption(
            "Exports of Samepage, MLflow, Label Studio, Langfuse, LangSmith, Argilla, promptfoo and Ragas "
            "work too, and so do OpenAI-style chats."
        )
        show_past_imports()


def show_export() -> None:
    if not has_traces(store):
        st.info("This experiment has no traces yet. Import a file first.")
        return
    st.subheader("Download the traces with their labels and verdicts.", anchor=False)
    names = judge_names(store)
    titles = {"": "All traces", **{name: f"Those with answers for {name}" for name in names}}
    judge = url_select("Which traces", "export", titles, width=420) or None
    spreadsheets = "One row for each trace, with every rater’s label and the verdicts side by side."
    backup = "**For a backup.** It keeps everything, with attachments, and can be imported again."
    if any(map(has_hidden_verdicts, names)):
        backup += " Held-out verdicts are sealed in it, so that only an import reads them."
    if any(map(has_hidden_verdicts, [judge] if judge else names)):
        spreadsheets += (
            " **They show the held-out verdicts,** so a later edit of the judge needs fresh held-out labels."
        )
    for extensions, text in (
        (["jsonl"], backup),
        (["xlsx", "csv"], f"**For reading.** {spreadsheets}"),
    ):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(text, width="stretch")
            for extension in extensions:
                data, name = (
                    partial(export_bytes, store, extension, judge),
                    f"{judge or 'traces'}.{extension}",
                )
                st.download_button(
                    FORMATS[extension], data, name, icon=":material/download:", on_click="ignore"
                )


def has_hidden_verdicts(name: str) -> bool:
    with suppress(SamepageError):  # A judge with free-text answers has no held-out labels.
        return name in live_versions(store) and bool(groups_at_stake(store, find_judge(store, name)))
    return False


st.title("Data", anchor=False)
bring_in, take_out = url_tabs("data_tab", ["Import", "Export"]).values()
with bring_in:  # Drawn even when it is closed, or it would lose the upload.
    show_import()
if take_out.open:
    with take_out:
        show_export()

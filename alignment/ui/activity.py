"""Work under way: jobs in the sidebar of every screen, and the reading of a large experiment above it."""

import streamlit as st

from alignment.aligning import resuming
from alignment.aligning.aligning import job_key
from alignment.jobs import find_job
from alignment.judging.judges import judge_names
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.index_refresh import index_refresh_of
from alignment.store.runs import Record
from alignment.ui.jobs import follow, show_ending
from alignment.ui.text import plain
from alignment.ui.widgets import change


def show_activity(store: Store) -> None:
    """Show the running alignments in the sidebar, and offer to resume work that was interrupted."""
    with st.sidebar:
        shown = []
        for name in judge_names(store):
            if (job := find_job(job_key(store, name))) and job.is_running:
                st.caption(f"Aligning **{plain(name)}**")
                follow(job, can_cancel=False)
                shown.append(job)
        if (resumed := st.session_state.get("resumed")) and not any(resumed is job for job in shown):
            if resumed.is_running:
                follow(resumed, can_cancel=False)
            else:
                show_ending(st.session_state.pop("resumed"))
        records = resuming.left_running(store)
        for record in records:
            _show_left(store, record)
        if any(not record.is_interrupted for record in records):
            _watch(store, _states(records))


def show_index_progress(store: Store) -> None:
    """Say so while the experiment's traces are still being read."""
    index.so_far(store)
    with st.container():  # Always there, so that the line does not move what the screen draws after it.
        if index_refresh_of(store).is_behind:
            _follow_refresh(store)


@st.fragment(run_every=2)
def _follow_refresh(store: Store) -> None:
    refresh = index_refresh_of(store)
    if not refresh.is_behind:
        st.rerun()
    if refresh.error:
        st.warning(
            "The store is not answering, so these figures may be out of date.", icon=":material/cloud_off:"
        )
    else:
        st.info(
            f"Still reading the traces ({refresh.seen:,} so far), so counts may be incomplete. "
            "This screen will update itself.",
            icon=":material/hourglass_top:",
        )
    refresh.start_if_due(store.max_age)


def _show_left(store: Store, record: Record) -> None:
    job = f"{resuming.doing(record)} **{plain(record.subject)}**"
    if not record.is_interrupted:
        st.caption(f"{job} in another process")
        return
    st.warning(f"{job} was interrupted. The verdicts so far are kept.")
    with st.container(horizontal=True):
        if resuming.can_resume(record) and st.button("Resume", type="primary", key=f"resume_{record.run_id}"):
            st.session_state["resumed"] = resuming.resume(store, record)
            st.rerun()
        if st.button("Dismiss", key=f"dismiss_{record.run_id}"):
            change(resuming.dismiss, store, record)


@st.fragment(run_every=3)
def _watch(store: Store, drawn: dict[str, bool]) -> None:
    if _states(resuming.left_running(store)) != drawn:
        st.rerun()


def _states(records: list[Record]) -> dict[str, bool]:
    return {record.run_id: record.is_interrupted for record in records}

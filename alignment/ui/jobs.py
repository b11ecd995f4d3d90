"""A background job on screen."""

from collections import Counter
from collections.abc import Callable, Hashable

import streamlit as st

from alignment.jobs import Job, find_job, start_job
from alignment.judging.scoring import Scored
from alignment.progress import Progress
from alignment.ui.text import plain
from alignment.ui.widgets import show_failure

_CAUSES_SHOWN = 3


@st.fragment(run_every=0.5)
def follow(job: Job, *, can_cancel: bool = True) -> None:
    """Show a running job's progress, and redraw the page when it ends."""
    if not job.is_running:
        st.rerun()
    done = f": {job.done:,} of {job.total:,}" if job.total else "…"
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.progress(min(job.done / job.total, 1.0) if job.total else 0.0, plain(job.stage) + done)
        if can_cancel:
            st.button("Cancel", on_click=job.cancel, key=f"cancel_{job.id}")


def show_job(job: Job | None) -> bool:
    """Show a job's progress, or what went wrong with it. Return True while it runs."""
    if job and job.is_running:
        _watched().add(job.id)
        follow(job)
        return True
    if job and has_news(job):
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container(width="stretch"):
                show_ending(job)
            forget = _watched().discard
            st.button("Dismiss", key=f"dismiss_{job.id}", type="tertiary", on_click=forget, args=(job.id,))
    return False


def has_news(job: Job | None) -> bool:
    """Return whether the job went wrong, and this browser watched it or is the first to look since."""
    if not job or job.is_running or not (job.error or job.was_cancelled or _failed_traces(job)):
        return False
    if not job.is_reported:
        job.is_reported = True
        _watched().add(job.id)
    return job.id in _watched()


def show_ending(job: Job) -> None:
    """Say that the job failed, was cancelled or left errors. Nothing is drawn if all went well."""
    if job.error:
        show_failure(job.error)
    elif job.was_cancelled:
        st.info("Cancelled. The work done so far is kept, so starting again resumes it.")
    elif causes := _failed_traces(job):
        asked = causes.total() + len(job.result.verdicts)
        lines = [f"The judge gave no verdict on {causes.total():,} of {asked:,}. These errors are not fails."]
        lines += [f"{count:,} × {plain(cause)}" for cause, count in causes.most_common(_CAUSES_SHOWN)]
        st.error("  \n".join(lines), icon=":material/error:")


def offer_job(
    label: str, key: Hashable, work: Callable[[Progress], object], *, primary: bool = False
) -> None:
    """Show a button that starts the work, or its progress while it runs."""
    if not show_job(find_job(key)) and st.button(
        label, key=f"job_{hash(key)}", type="primary" if primary else "secondary"
    ):
        start_job(key, work)
        st.rerun()


def _watched() -> set[str]:
    watched: set[str] = st.session_state.setdefault("watched_jobs", set())
    return watched


def _failed_traces(job: Job) -> Counter[str]:
    """Count the errors in a scoring job's result, by cause. Scoring goes on past a trace that fails."""
    return Counter(job.result.errors.values() if isinstance(job.result, Scored) else ())

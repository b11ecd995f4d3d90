"""A background job on screen."""

from collections import Counter
from collections.abc import Callable, Hashable

import streamlit as st

from alignment.jobs import Job, find_job, start_job
from alignment.judging.scoring import Scored
from alignment.progress import Progress
from alignment.stats.wording import counted
from alignment.ui.text import plain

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
    """Whether the job went wrong, and this browser watched it or is the first to look since it ended."""
    if not job or job.is_running or not (job.error or job.was_cancelled or _failed_traces(job)):
        return False
    if not job.is_reported:
        job.is_reported = True
        _watched().add(job.id)
    return job.id in _watched()


def show_ending(job: Job) -> None:
    if job.error:
        st.error(plain(job.error), icon=":material/error:")
    elif job.was_cancelled:
        st.info("Cancelled. The work done so far is kept, so starting again resumes it.")
    elif causes := _failed_traces(job):
        asked = counted(causes.total() + len(job.result.verdicts), "trace")
        lines = [
            f"The judge failed on {causes.total():,} of {asked}. They have no verdict, and are not fails."
        ]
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
    """Scoring goes on past a trace that fails, so its errors are in its result."""
    return Counter(job.result.errors.values() if isinstance(job.result, Scored) else ())

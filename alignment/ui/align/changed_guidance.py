"""The notice that experts read a newer question or guidance than the judge, and the way to update it."""

import streamlit as st

from alignment.aligning.aligning import job_key
from alignment.aligning.alignments import alignment_records, stored_alignment
from alignment.aligning.editing import Edit, edit_prompt, why_not_editable
from alignment.aligning.forecasting import forecast_edit
from alignment.errors import SamepageError
from alignment.jobs import find_job
from alignment.judges.rubric import rubric_gaps
from alignment.judges.usage import Cap
from alignment.judging.judges import JudgeState, evidence_for
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.align.options import expander_showing, offer_run
from alignment.ui.jobs import show_job
from alignment.ui.judges.changes import offer_guidance_unmeasured
from alignment.ui.text import plain

_PLACE = "guidance_notice"


def show_changed_guidance(
    store: Store, judge: JudgeState, cap: Cap | SamepageError, *, shows_any_job: bool = False
) -> None:
    """Offer to update a live version that lacks the experts' question or guidance. Else draw nothing.

    `shows_any_job` is for a screen that has no other place for the progress of the judge's alignment.
    """
    live = judge.require_live()
    gaps = st.session_state[_PLACE] = rubric_gaps(live.definition, judge.question)
    if not gaps:
        return
    what = " and ".join(gaps)
    with st.container(border=True):
        notice = f"Version {live.number} of the judge does not have the new {what} that your experts read."
        st.warning(notice, icon=":material/call_split:")
        if problem := why_not_editable(live.definition, guidelines=False):
            st.markdown(plain(problem))
        elif run_id := _waiting_candidate(store, judge):
            title = f"See how it does with the new {what}"
            screens.link("agreement", title, primary=False, judge=judge.name, run=run_id)
        elif evidence_for(store, judge).held_out:
            job = find_job(job_key(store, judge.name))
            if shows_any_job and expander_showing(job) != _PLACE and show_job(job):
                return
            title = f"Measure it with the new {what}"
            arguments = {"name": judge.name, "edit": Edit(rubric=True)}
            offer_run(store, judge, cap, title, forecast_edit, edit_prompt, arguments, expander=_PLACE)
        else:
            offer_guidance_unmeasured(store, judge, what)


def _waiting_candidate(store: Store, judge: JudgeState) -> str | None:
    live = judge.require_live().definition.digest
    for record in alignment_records(store, judge.name):
        if record.is_finished and record.tags["original"] == live != record.tags["candidate"]:
            candidate = stored_alignment(store, record.run_id).candidate
            if not rubric_gaps(candidate, judge.question):
                return record.run_id
    return None

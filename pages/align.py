"""Start an alignment, follow it, and stay in charge of what it costs and what it teaches."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from alignment.aligning.aligning import align, job_key
from alignment.aligning.alignments import alignment_records
from alignment.aligning.forecasting import forecast_alignment
from alignment.aligning.prompts import contradictions_in, contradictions_sentence
from alignment.aligning.readiness import checklist
from alignment.domain.readiness import ReadinessStatus
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.jobs import find_job
from alignment.judge_management.new_versions import model_cautions
from alignment.judges.models import describe_model
from alignment.judges.usage import Cap
from alignment.judging.judges import evidence_for
from alignment.review.current_alignment import waiting_candidates
from alignment.stats.wording import counted
from alignment.ui import screens
from alignment.ui.align.changed_guidance import show_changed_guidance
from alignment.ui.align.guideline_editor import EDITOR_EXPANDER, show_contradictions, show_editor
from alignment.ui.align.history import show_alignment, show_earlier
from alignment.ui.align.options import Options, expander_showing, offer_run, options_input
from alignment.ui.align.studies import CONTEST_EXPANDER, CURVE_EXPANDER, show_contest, show_curve
from alignment.ui.align.workbench import WORKBENCH_EXPANDER, follow_address, show_workbench
from alignment.ui.jobs import has_news, show_job
from alignment.ui.session import current_store, judge_header
from alignment.ui.spending_cap import cap_input
from alignment.ui.text import plain

store, judge = current_store(), judge_header("Align")
evidence = evidence_for(store, judge)
if blocking := [check for check in checklist(judge, evidence) if check.status is ReadinessStatus.BLOCKS]:
    st.subheader(plain(f"Not ready to align. {blocking[0].finding} {blocking[0].advice}"), anchor=False)
    screens.link(*(("readiness", "See what is missing") if judge.live else ("judges", "Create the judge")))
    st.stop()
live, records = judge.require_live(), alignment_records(store, judge.name)
job = find_job(job_key(store, judge.name))
if job and job.is_running and records and records[0].status == "RUNNING":
    records = records[1:]
waiting = {each.run_id for each in waiting_candidates(store, judge)}
awaits_decision = bool(records) and records[0].run_id in waiting


def offer_alignment(options: Options, cap: Cap | SamepageError) -> None:
    chosen = {"name": judge.name, **vars(options)}
    offer_run(store, judge, cap, "Align", forecast_alignment, align, chosen, primary=not awaits_decision)
    named = describe_model(live.definition), options.model, options.reflection_model, options.embedding_model
    receivers = plain(" and ".join(dict.fromkeys(model for model in named if model)))
    st.caption(
        f"Optimizer: {options.optimizer}. The live judge changes only if you adopt the result. "
        + ("No trace leaves this machine." if live.definition.is_embedded else f"Traces go to {receivers}.")
    )


notice, result_above = st.container(), st.container()
st.subheader(
    f"Teach version {live.number} from {counted(len(evidence.teach), unit_noun(judge.reads))}, "
    f"and measure the result on {len(evidence.held_out):,} that it never sees.",
    anchor=False,
)
if "edit" in st.query_params:
    st.session_state[EDITOR_EXPANDER] = True
with st.container(border=True):
    top = st.container()
    with st.expander("Options: optimizer, models and cap", icon=":material/settings:", key="align_options"):
        options, cap = options_input(store, judge), cap_input(store, judge.name)
    with top:
        if expander_showing(job) or not show_job(job):
            offer_alignment(options, cap)
        judging = replace(live.definition, model=options.model or live.definition.model)
        if cautions := model_cautions(store, judging):
            st.warning(plain(" ".join(cautions)), icon=":material/warning:")

with notice:
    show_changed_guidance(store, judge, cap)

result_below = st.container()
with result_above if awaits_decision else result_below:
    if records and (records[0].is_finished or not has_news(job)):  # Else it is said above.
        show_alignment(store, records[0], leads=awaits_decision)


def expander(key: str, icon: str, title: str, draw: Callable[..., None], *arguments: object) -> None:
    """Draw an expander whose content is computed only while it is open."""
    if (container := st.expander(title, icon=f":material/{icon}:", key=key, on_change="rerun")).open:
        with container:
            draw(store, judge, *arguments)


if found := contradictions_in(judge, evidence):
    expander("expander_contradictions", "warning", contradictions_sentence(found), show_contradictions, found)
follow_address(judge.name)
expander(WORKBENCH_EXPANDER, "construction", "Workbench: edit the prompt and try it", show_workbench, cap)
if not live.definition.is_embedded:  # It learns no guidelines.
    expander(EDITOR_EXPANDER, "edit_note", "Read and edit the guidelines", show_editor, cap)
expander(CONTEST_EXPANDER, "compare_arrows", "Try several optimizers and models", show_contest, options, cap)
expander(CURVE_EXPANDER, "trending_up", "Are more labels still helping?", show_curve, options, cap)
if earlier := records[1:]:
    expander("expander_earlier", "history", counted(len(earlier), "earlier alignment"), show_earlier, earlier)

"""Start an alignment, follow it, and stay in charge of what it costs and what it teaches."""

from dataclasses import replace
from functools import partial

import streamlit as st

from alignment.judges.models import describe_model
from alignment.labels.readiness import Status
from alignment.stats.wording import counted
from alignment.ui import screens
from alignment.ui.align.history import show_alignment, show_earlier
from alignment.ui.align.options import Options, offer_run, options_input
from alignment.ui.align.prompt import show_contradictions, show_editor
from alignment.ui.align.studies import show_contest, show_curve
from alignment.ui.jobs import show_job
from alignment.ui.session import current_store, judge_header
from alignment.ui.text import plain
from alignment.workflows.jobs import find_job
from alignment.workflows.judging.changing import model_cautions
from alignment.workflows.judging.judges import evidence_for
from alignment.workflows.teaching.aligning import align, job_key
from alignment.workflows.teaching.alignments import alignment_records
from alignment.workflows.teaching.forecasting import forecast_alignment
from alignment.workflows.teaching.prompts import contradictions_in, contradictions_sentence
from alignment.workflows.teaching.readiness import checklist

store, judge = current_store(), judge_header("Align")
evidence = evidence_for(store, judge)
if blocking := [check for check in checklist(judge, evidence) if check.status is Status.BLOCKS]:
    st.subheader(plain(f"Not ready to align. {blocking[0].finding} {blocking[0].advice}"), anchor=False)
    screens.link(*(("readiness", "See what is missing") if judge.live else ("judges", "Create the judge")))
    st.stop()
live, records = judge.require_live(), alignment_records(store, judge.name)


def offer_alignment(options: Options) -> None:
    models = {name: value for name, value in vars(options).items() if name != "cap"}
    offer_run(
        store,
        judge,
        "Align",
        options.cap,
        lambda: forecast_alignment(store, judge.name, **models),
        lambda progress: align(store, judge.name, **models, cap=options.cap, progress=progress),
        primary=not (records and records[0].is_finished),
    )
    named = (
        describe_model(live.definition),
        options.model,
        options.reflection_model,
        options.embedding_model,
    )
    receivers = plain(" and ".join(dict.fromkeys(model for model in named if model)))
    st.caption(
        f"Optimizer: {options.optimizer}. The live judge changes only if you adopt the result. "
        + ("No trace leaves this machine." if live.definition.is_embedded else f"Traces go to {receivers}.")
    )


st.subheader(
    f"Teach version {live.number} from {counted(len(evidence.teach), 'trace')}, "
    f"and measure the result on {len(evidence.held_out):,} that it never sees.",
    anchor=False,
)
with st.container(border=True):
    top = st.container()
    with st.expander("Options: optimizer, models and cap", icon=":material/settings:", key="align_options"):
        options = options_input(judge)
    with top:
        if not (is_running := show_job(job := find_job(job_key(store, judge.name)))):
            offer_alignment(options)

if is_running and records and records[0].status == "RUNNING":
    records = records[1:]
with st.container():
    if records and not (job and job.error and records[0].status == "FAILED"):  # Its error is shown above.
        show_alignment(store, records[0], is_newest=True)
    judging = replace(live.definition, model=options.model or live.definition.model)
    for caution in model_cautions(store, judging):
        st.warning(plain(caution), icon=":material/warning:")

folds = {
    "edit_note": ("Read and edit the guidelines", partial(show_editor, store, judge, options.cap)),
    "compare_arrows": ("Try several optimizers and models", partial(show_contest, store, judge, options)),
    "trending_up": ("Are more labels still helping?", partial(show_curve, store, judge, options)),
}
if found := contradictions_in(judge, evidence):
    folds = {
        "warning": (contradictions_sentence(found), partial(show_contradictions, store, judge, found))
    } | folds
if records[1:]:
    folds["history"] = (
        counted(len(records) - 1, "earlier alignment"),
        partial(show_earlier, store, records[1:]),
    )
if "edit" in st.query_params:
    st.session_state["fold_edit_note"] = True
for icon, (title, draw) in folds.items():
    fold = st.expander(title, icon=f":material/{icon}:", key=f"fold_{icon}", on_change="rerun")
    if fold.open:
        with fold:
            draw()

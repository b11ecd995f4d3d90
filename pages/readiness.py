"""Whether the labels are enough to align the judge, and what to do where they are not."""

from functools import partial

import streamlit as st

from alignment.aligning.forecasting import forecast_score
from alignment.aligning.ignored_labels import IgnoredLabels
from alignment.aligning.readiness import copy_labels, describe, readiness
from alignment.domain.readiness import ReadinessCheck, ReadinessStatus
from alignment.domain.unit_nouns import unit_noun
from alignment.jobs import find_job, start_job
from alignment.judging.scoring import score
from alignment.review.current_alignment import waiting_candidates
from alignment.stats.wording import counted
from alignment.ui import screens
from alignment.ui.align.options import offer_run
from alignment.ui.charts.readiness import balance_chart, counts_chart
from alignment.ui.charts.style import show
from alignment.ui.jobs import show_job
from alignment.ui.session import current_store, judge_header
from alignment.ui.spending_cap import cap_input
from alignment.ui.text import plain

ICONS = {
    ReadinessStatus.MET: ":green[:material/check_circle:]",
    ReadinessStatus.ADVISED: ":orange[:material/warning:]",
    ReadinessStatus.BLOCKS: ":red[:material/block:]",
}

store, judge = current_store(), judge_header("Readiness")
copying_key, scoring_key = ("copy_labels", store, judge.name), ("score", store, judge.name)


def offer_scoring() -> None:
    button = st.container()
    with st.expander("Cap what it uses", icon=":material/settings:", key="readiness_cap"):
        cap = cap_input(store, judge.name)
    with button:
        if not show_job(find_job(scoring_key)):
            chosen = {"name": judge.name}
            offer_run(store, judge, cap, "Run the judge", forecast_score, score, chosen, key=scoring_key)


def start_copying(ignored: IgnoredLabels) -> None:
    job = start_job(copying_key, lambda _: copy_labels(store, judge.name, ignored.name, ignored.cause))
    job.wait(2)


def show_check(check: ReadinessCheck, ignored: IgnoredLabels | None = None) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        advice = f"  \n{plain(check.advice)}" if check.advice else ""
        st.markdown(
            f"{ICONS[check.status]} **{check.title}.** {plain(check.finding)}{advice}", width="stretch"
        )
        if check.key == "ties" and check.advice:
            screens.link("team", "Settle them", primary=False, tab="Disagreements")
        elif ignored and ignored.can_be_copied:
            key, copy = f"copy_{ignored.cause}_{ignored.name}", partial(start_copying, ignored)
            st.button(f"Copy to {plain(judge.name)}", key=key, on_click=copy, disabled=is_busy)
    if check.key == "unscored":
        offer_scoring()


found = readiness(store, judge.name)
evidence, noun = found.evidence, unit_noun(judge.reads)
badge = " :violet-badge[Model-labelled]" * evidence.is_model_labelled
st.subheader(plain(found.headline) + badge, anchor=False)
if waiting := waiting_candidates(store, judge):
    st.markdown("**It has been aligned, and the result awaits your decision.**")
    screens.link("agreement", "See the result", run=waiting[0].run_id)
else:
    steps = "".join(f"\n{place}. {step}" for place, step in enumerate(found.budget.steps, 1))
    st.markdown(f"**{found.budget.sentence}**\n{steps}")
    with st.container(horizontal=True):
        if found.ready:
            screens.link("align", "Go to Align")
        elif not judge.live and not judge.why_skipped:
            screens.link("judges", "Create the judge")
        screens.link("label", f"Label {noun}s", primary=bool(judge.live) and not found.ready)

if evidence.teach or evidence.held_out:
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown("**How many.** Half teach the judge; the other half only measure it.")
        show(counts_chart(evidence, noun), "The labels on each side, against the goal", "counts")
    with right:
        st.markdown("**Which answers.** A judge needs both passes and failures.")
        show(balance_chart(evidence, found.shares), "The share of each answer on each side", "balance")

if all(check.key != "unscored" for check in found.checks):  # Else it is shown beside its button.
    show_job(find_job(scoring_key))
is_busy = show_job(find_job(copying_key))
met = [check for check in found.checks if check.status is ReadinessStatus.MET]
if unmet := [check for check in found.checks if check not in met]:
    with st.container(border=True):
        for check in sorted(unmet, key=lambda check: check.status is not ReadinessStatus.BLOCKS):
            show_check(check)
if found.ignored:
    st.subheader("Labels that would be ignored", anchor=False)
    with st.container(border=True):
        for ignored in found.ignored:
            show_check(describe(ignored), ignored)
else:
    finding = "None has a wrong name, source or value."
    met.append(ReadinessCheck("ignored", "No labels are ignored", ReadinessStatus.MET, finding))
if met:
    with st.expander(f"{counted(len(met), 'check')} passed"):
        for check in met:
            show_check(check)
if evidence.withheld:
    st.caption(f"Not taught, since they repeat a held-out request: {counted(len(evidence.withheld), noun)}.")

"""Settling an open question from the screen: one button, then a count-down that goes on by itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from alignment.aligning.alignments import Alignment, finished_record, load_alignment
from alignment.domain.unit_nouns import unit_noun
from alignment.jobs import find_job, start_job
from alignment.judge_management.archive import archived_names
from alignment.judges.usage import Cap
from alignment.judging.judges import JudgeState
from alignment.labeling.pace import duration
from alignment.review import adopting
from alignment.review.figures import Figures
from alignment.review.minutes import Act
from alignment.review.settling import SettlingOutcome, ended, job_key, more_labels, review_figures, settle
from alignment.review.settling_cost import cap_left, forecast_settle
from alignment.review.settling_lists import OpenList, last_step, open_list, stop_settling
from alignment.stats.comparison import Finding
from alignment.stats.false_passes import ToleranceStatus
from alignment.stats.settling import MOST_BETWEEN_LOOKS, Goal
from alignment.stats.wording import counted, no_worse_sentence
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.align.options import offer_run
from alignment.ui.jobs import show_job
from alignment.ui.session import choice, choose
from alignment.ui.spending_cap import cap_input
from alignment.ui.text import plain
from alignment.ui.widgets import bound, change

_QUESTIONS = {
    Goal.BETTER: "Is it better?",
    Goal.NO_WORSE: "Is it no worse?",
    Goal.GOOD_ENOUGH: "Is it within the false-pass limit?",
}
_STOPPED_SHORT = set(SettlingOutcome) - {SettlingOutcome.LABELING, SettlingOutcome.SETTLED}
_HOW = (
    "Where both judges give the same verdict, a label says little about which is better. So both are run on "
    f"unlabelled traces, and your experts get up to {MOST_BETWEEN_LOOKS} at a time, drawn by chance and "
    "mostly from where the two differ. They see no verdict. Every figure is weighted back to your whole "
    "traffic, and it stops as soon as the answer is clear."
)


def show_settling(
    store: Store, judge: JudgeState, run_id: str, on_start: Callable[[], object] | None = None
) -> bool:
    """Show where settling stands, or offer it. Return whether it takes care of the newer labels."""
    alignment, figures = load_alignment(store, run_id), review_figures(store, judge, run_id)
    if alignment.candidate.model != alignment.original.model and (found := alignment.comparison.no_worse):
        tell = st.success if found.standing is ToleranceStatus.MET else st.info
        tell(
            plain(f"It runs on another model. {no_worse_sentence(found, 'It')}"), icon=":material/swap_horiz:"
        )
    if show_job(find_job(job_key(store, judge.name))):
        return True
    if (
        (sent := open_list(store, judge))
        and sent.run_id == run_id
        and judge.name not in archived_names(store)
    ):
        _count_down(
            store, judge, sent, more_labels(alignment, figures, sent.until), figures.review.seconds_a_trace
        )
        return True
    if goals := _open_goals(store, alignment, figures):
        _offer(store, judge, alignment, figures, goals, on_start)
    return False


def _open_goals(store: Store, alignment: Alignment, figures: Figures) -> list[Goal]:
    record, goals = finished_record(store, alignment.run_id), []
    decision = adopting.last_decision(record)
    if not adopting.adopted_as(store, record) and not (decision and decision.act is not Act.LABEL_MORE):
        is_moved = alignment.candidate.model != alignment.original.model
        if is_moved or alignment.comparison.finding is Finding.INCONCLUSIVE:
            goals = [Goal.NO_WORSE, Goal.BETTER] if is_moved else [Goal.BETTER, Goal.NO_WORSE]
    if figures.review.tolerable and figures.scale.negatives:
        goals.append(Goal.GOOD_ENOUGH)
    return [goal for goal in goals if not ended(alignment, figures, goal)]


def _offer(
    store: Store,
    judge: JudgeState,
    alignment: Alignment,
    figures: Figures,
    goals: list[Goal],
    on_start: Callable[[], object] | None,
) -> None:
    run_id, goal = alignment.run_id, next((each for each in goals if each == choice("until")), goals[0])

    def work(store: Store, **options: Any) -> None:
        if on_start and goal is not Goal.GOOD_ENOUGH:
            on_start()
        settle(store, **options)

    with st.container():
        last = last_step(store, judge.name, run_id)
        if last and last.tags["until"] == goal and last.tags.get("outcome") in _STOPPED_SHORT:
            st.info(plain(last.tags["sentence"]), icon=":material/info:")
        elif goal is not Goal.BETTER:  # The headline has that one's.
            needed = _still_needed(more_labels(alignment, figures, goal), figures.review.seconds_a_trace)
            st.markdown(f"**{_QUESTIONS[goal]}** Not yet clear. {needed}")
        row = st.container(horizontal=True, vertical_alignment="center", key="settling")
        button = row.container()
        with (
            row.popover("How it works, and options", type="tertiary", key="settling_options"),
            st.container(width=560),
        ):
            st.markdown(_HOW)
            if len(goals) > 1:
                field = bound("until", goal, lambda other: choose("until", other.value))
                st.radio(
                    "Question to settle", goals, format_func=_QUESTIONS.__getitem__, horizontal=True, **field
                )
            cap = cap_input(store, judge.name)
        with button:
            chosen, key = {"run_id": run_id, "until": goal}, job_key(store, judge.name)
            leads = alignment.comparison.finding is Finding.INCONCLUSIVE and not alignment.waiting
            offer_run(store, judge, cap, "Settle it", forecast_settle, work, chosen, primary=leads, key=key)


def _still_needed(more: int | None, seconds: float | None) -> str:
    if not more:
        return ""
    time = f", or {duration(more * seconds)}," if seconds else ""
    return f"About {more:,} more labels in all{time} will likely settle it."


@st.fragment(run_every=2)
def _count_down(
    store: Store, judge: JudgeState, shown: OpenList, more: int | None, seconds: float | None
) -> None:
    sent = open_list(store, judge)
    if not sent or sent.step.run_id != shown.step.run_id:
        st.rerun()
    last = last_step(store, judge.name, sent.run_id) or sent.step
    cap = cap_left(sent.step)

    def look(cap: Cap) -> None:
        work = partial(settle, store, sent.run_id, until=sent.until, cap=cap)
        start_job(job_key(store, judge.name), lambda progress: work(progress=progress))
        st.rerun()

    # A step that failed is not tried again until someone asks.
    if cap and not sent.left and last.run_id == sent.step.run_id:
        look(cap)
    with st.container(border=True):
        needed = ""
        if more and sent.until is not Goal.BETTER:  # The headline has that one's.
            needed = _still_needed(sent.left + max(more - sent.size, 0), seconds)
        size = counted(sent.size, unit_noun(judge.reads))
        st.markdown(f"**Settling: {sent.left:,} of {size} left to label.** {needed}")
        st.progress(1 - sent.left / max(sent.size, 1))
        st.caption(
            f"{plain(sent.step.tags['sentence'])} The list comes first on everyone's Label screen. "
            "Once it is labelled, the figures here update, and another goes out if it is needed."
        )
        with st.container(horizontal=True):
            if sent.left:
                screens.link("label", "Label them", judge=judge.name)
            if cap and sent.left < sent.size and st.button("Update the figures now"):
                look(cap)
            if st.button("Stop settling", type="tertiary"):
                change(stop_settling, store, judge.name, sent.run_id)
        if not sent.left and (not cap or "error" in last.tags):
            st.caption("To go on with another cap, stop settling and start it again. No label is lost.")

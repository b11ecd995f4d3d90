"""The Agreement screen's tabs. The browser switches them, and a click in one redraws only that one."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from alignment.aligning.resuming import stopped_cap
from alignment.aligning.tolerances import set_margin, set_tolerable_rate
from alignment.domain.unit_nouns import unit_noun
from alignment.judging.judges import JudgeState
from alignment.judging.noise import MAX_TRACES, USUAL_RUNS, measure_noise
from alignment.judging.scoring import score
from alignment.progress import Progress
from alignment.review.figures import Figures
from alignment.review.meetings import lesson_of
from alignment.review.pass_rate import app_pass_rate, is_quick, read_verdicts, reading_verdicts
from alignment.review.version_history import history
from alignment.stats.wording import no_worse_sentence
from alignment.store.connection import Store
from alignment.ui.jobs import follow, offer_job, show_job
from alignment.ui.review import sections
from alignment.ui.review.blocks import TraceGroup
from alignment.ui.review.drawing import Opener, show_section
from alignment.ui.review.learned import learned
from alignment.ui.text import plain
from alignment.ui.traces.linked import open_pick
from alignment.ui.widgets import change


def show_details(store: Store, judge: JudgeState, figures: Figures) -> None:
    review = figures.review
    lesson = lesson_of(store, judge, review)

    def opener(pick: TraceGroup, key: str) -> None:
        open_pick(review, pick)

    def good_enough() -> None:
        found = app_pass_rate(store, judge, review.source)
        show_section(sections.good_enough(figures, found), "good_enough")
        if judge.scale.negatives:
            _ask_tolerance(store, judge, review.tolerable)
        if figures.comparison and (no_worse := figures.comparison.no_worse):
            with st.expander("Is it no worse than the original? That is enough for a cheaper judge"):
                st.markdown(plain(no_worse_sentence(no_worse, review.subject)))
                _ask_margin(store, judge, no_worse.margin)
        if (job := reading_verdicts(store, judge, review.source)) and job.is_running:
            follow(job, can_cancel=False)
        elif job and job.error:
            show_job(job)
        elif found and found.labelled.n and not job and not is_quick(store):
            if st.button("Count the verdicts on all traces"):
                change(read_verdicts, store, judge, review.source)
        elif found and found.labelled.n and not found.judged and judge.live:
            work = partial(_score_all, store, judge.name)
            offer_job("Score all traces", ("score_all", store, judge.name), work)

    def mistakes() -> None:
        show_section(sections.mistakes(figures), "mistakes", opener)
        if figures.cuts:
            with st.expander("By tag, app version, reply length or time", key="slices"):
                show_slices(figures, opener)

    def details() -> None:
        if figures.counted:
            show_section(sections.all_figures(figures), "all_figures")
        show_section(sections.raters(figures), "raters")
        if len(versions := history(store, judge)) > 1:
            show_section(sections.versions(versions), "versions")
        show_section(sections.trust(figures), "trust")
        _offer_noise(store, judge)

    tabs: dict[str, Callable[[], None]] = {
        "Mistakes": mistakes,
        "What it learned": lambda: show_section(learned(store, lesson), "learned", opener),
        "Good enough?": good_enough,
        "Details": details,
    }
    hidden = {"What it learned"} if lesson is None else set()
    if not figures.counted:
        hidden |= {"Mistakes", "Good enough?"}
    shown = [title for title in tabs if title not in hidden]
    for title, tab in zip(shown, st.tabs(shown), strict=True):
        with tab:
            _show_tab(tabs[title])


def show_slices(figures: Figures, opener: Opener) -> None:
    if not figures.cuts:
        st.info("There are no slices, since tag, app version, length and time are the same throughout.")
        return
    titles = [cut.title for cut in figures.cuts]
    title = st.selectbox("Slice by", titles, width=280)
    show_section(sections.sliced(figures, title), f"slices_{titles.index(title)}", opener)


@st.fragment
def _show_tab(draw: Callable[[], None]) -> None:
    draw()


def _score_all(store: Store, name: str, progress: Progress) -> None:
    score(store, name, all_traces=True, cap=stopped_cap(store, name), progress=progress)


def _ask_tolerance(store: Store, judge: JudgeState, tolerable: float | None) -> None:
    now = 100 * tolerable if tolerable else None
    given = _number_form("Limit on false passes, in %", now, 1.0, "Set the limit", judge.name)
    if given is not None and 0 < given < 100:
        change(set_tolerable_rate, store, judge.name, given / 100)
    elif given is not None:
        st.error("Give a percentage above 0 and below 100.")


def _ask_margin(store: Store, judge: JudgeState, margin: float) -> None:
    given = _number_form("Kappa that it may lose", margin, 0.01, "Set the margin", judge.name)
    if given is not None:
        change(set_margin, store, judge, given)


def _number_form(label: str, value: float | None, step: float, button: str, key: str) -> float | None:
    """Return the number once the button is pressed, with 0 for an empty field."""
    with st.form(f"{button}_{key}", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        given = st.number_input(label, value=value, step=step, format="%g", width=240)
        return (given or 0) if st.form_submit_button(button) else None


def _offer_noise(store: Store, judge: JudgeState) -> None:
    if judge.live:
        noun = unit_noun(judge.reads)
        offer_job(
            f"Measure the noise: run the live judge {USUAL_RUNS} times on up to {MAX_TRACES} {noun}s",
            ("noise", store, judge.name),
            lambda progress: measure_noise(store, judge.name, progress=progress),
        )

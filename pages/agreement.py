"""How well a judge agrees with the labels: an alignment's two judges, or any stored verdicts."""

from functools import partial

import streamlit as st

from alignment.aligning.alignments import alignment_records
from alignment.aligning.resuming import stopped_cap
from alignment.judges.provider_errors import is_too_long
from alignment.judging.judges import evidence_for
from alignment.judging.scoring import score
from alignment.review.current_alignment import review_chosen
from alignment.review.figures import figures_of
from alignment.review.meetings import brief, lesson_of
from alignment.review.review import Review, labelled_sources
from alignment.review.scoring_new_labels import score_later
from alignment.stats.wording import counted, moment
from alignment.ui import screens
from alignment.ui.align.history import show_against_parent
from alignment.ui.jobs import offer_job
from alignment.ui.review.deciding import show_decision
from alignment.ui.review.details import show_details
from alignment.ui.review.downloads import offer_report
from alignment.ui.review.drawing import add_styles, show_finding, show_overview, show_subject
from alignment.ui.review.settling import show_settling
from alignment.ui.session import current_store, judge_header
from alignment.ui.widgets import select

store, judge = current_store(), judge_header("Agreement")
add_styles()
records = alignment_records(store)
alignments = {
    record.run_id: record for record in records if record.subject == judge.name and record.is_finished
}
sources = {source.name: source for source in labelled_sources(store, judge, evidence_for(store, judge))}


def chosen_review() -> Review:
    """Return the review that the URL names, ignoring what was chosen for another judge."""
    run_id, source, against = (st.query_params.get(name) for name in ("run", "source", "against"))
    if any(record.run_id == run_id and record.subject != judge.name for record in records):
        run_id = None
    if source not in sources:
        source = None
    is_comparable = source and against in sources.keys() - {source}
    return review_chosen(store, judge, run_id, source, against if is_comparable else None)


def title_of(name: str) -> str:
    if record := alignments.get(name):
        return f"Alignment of {moment(record.time_ms)} ({record.tags['optimizer']}, {name[:6]})"
    return sources[name].title + " (live)" * sources[name].is_live


def show(name: str, against: str | None) -> None:
    for key in ("run", "source", "against"):
        st.query_params.pop(key, None)
    st.query_params["run" if name in alignments else "source"] = name
    if against:
        st.query_params["against"] = against


def offer_choices(review: Review) -> None:
    titles = {name: title_of(name) for name in (*alignments, *reversed(sources))}
    if len(titles) < 2 or (shown := review.run_id or review.source) is None:
        return
    with st.popover("Compare", icon=":material/compare_arrows:"), st.container(width=400):
        select("Show", titles, shown, partial(show, against=None), f"show_{judge.name}_{shown}")
        if review.source and (others := {name: titles[name] for name in sources if name != shown}):
            against = st.query_params["against"] if review.is_paired else None
            select(
                "Against", others, against, partial(show, shown), f"against_{judge.name}_{shown}", index=None
            )


def offer_scoring(review: Review) -> None:
    """Draw one button that brings the figures up to date, where labels lack verdicts."""
    if run_id := review.run_id:
        failed = (row for row in review.rows if row.error and not is_too_long(row.error))
        if unscored := {row.trace_id for row in (*review.newer, *failed)}:
            newer = counted(len(review.newer), "newer label")
            offer_job(
                f"Score the {newer}"
                if review.newer
                else f"Try the {len(unscored):,} without a verdict again",
                ("later", store, run_id),
                lambda progress: score_later(
                    store, run_id, unscored, progress, stopped_cap(store, judge.name)
                ),
                primary=bool(review.newer),
            )
    elif judge.live:
        scored = {trace_id for source in sources.values() if source.is_live for trace_id in source.verdicts}
        if lacking := sum(not (row.trace_id in scored or row.error) for row in (*review.rows, *review.newer)):
            offer_job(
                f"Run version {judge.live.number} on {counted(lacking, f'labelled {review.noun}')}",
                ("score", store, judge.name),
                lambda progress: score(
                    store, judge.name, cap=stopped_cap(store, judge.name), progress=progress
                ),
                primary=True,
            )


review = chosen_review()
figures = figures_of(review)
if review.run_id:
    show_against_parent(store, review.run_id)
show_finding(figures)
if not (review.rows or review.uncounted or review.newer):
    with st.container(horizontal=True):
        screens.link("label", f"Label {review.noun}s")
        screens.link("data", "Import labels", primary=False)
    st.stop()

with st.container(horizontal=True, vertical_alignment="center"):
    show_subject(figures)
    offer_choices(review)
    offer_report(store, judge, lambda: brief(store, judge, review))
if not (review.run_id and show_settling(store, judge, review.run_id)):
    offer_scoring(review)
show_overview(figures)

if review.run_id:
    # Once it is decided, another review would be the default, and the answer would not be seen.
    show_decision(store, judge, review.run_id, can_act=True, on_decided=partial(show, review.run_id, None))
elif judge.live:
    if lesson := lesson_of(store, judge, review):
        show_decision(store, judge, lesson, can_act=True)
elif not review.names:
    screens.link("judges", "Create the judge")

show_details(store, judge, figures)

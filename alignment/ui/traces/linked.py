"""Traces that Agreement links to. They keep the verdicts that its figures were made from."""

import streamlit as st

from alignment.aligning.alignments import later_rows
from alignment.browsing.rows import SignedVerdict, TraceRow, short_code
from alignment.browsing.search import Verdicts
from alignment.judging.judges import JudgeState
from alignment.review.current_alignment import review_chosen
from alignment.review.review import Review
from alignment.review.scoring_new_labels import score_later
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.jobs import offer_job
from alignment.ui.review.blocks import TraceGroup

_CHOICE = ("run", "source", "against")


def open_pick(review: Review, pick: TraceGroup) -> None:
    """Leave for the Traces screen, with only these traces in its table."""
    against = st.query_params.get("against") if review.is_paired else None
    chosen = {"run": review.run_id} if review.run_id else {"source": review.source, "against": against}
    query = {
        "judge": review.question.judge,
        **{name: value for name, value in chosen.items() if value},
        "title": pick.title,
        "codes": ".".join(short_code(row.trace_id) for row in pick.rows),
    }
    st.switch_page(screens.script("traces"), query_params=query)


def linked_review(store: Store, judge: JudgeState) -> Review | None:
    chosen = [st.query_params.get(name) for name in _CHOICE]
    return review_chosen(store, judge, *chosen) if any(chosen) else None


def verdicts_of(store: Store, review: Review) -> Verdicts:
    later = later_rows(store, review.run_id) if review.run_id and review.is_paired else {}
    verdicts = {}
    for row in (*review.rows, *review.uncounted, *review.newer):
        other = later.get(row.trace_id, row)
        both = (row.original or other.original, row.aligned or other.aligned)
        named = zip(review.names, both[2 - len(review.names) :], strict=True)
        verdicts[row.trace_id] = [
            SignedVerdict(name, each.value, each.rationale) for name, each in named if each
        ]
    return verdicts


def offer_scoring(store: Store, review: Review, rows: list[TraceRow]) -> None:
    """Offer to run the candidate on the rows that it was taught, which aligning does not score."""
    answered = {row.trace_id: answers for row in rows if (answers := row.answers.get(review.question.judge))}
    lacking = {key for key, answers in answered.items() if answers.labels and len(answers.verdicts) < 2}
    if lacking and review.is_paired and (run_id := review.run_id):
        offer_job(
            f"Run the aligned judge on these {len(lacking):,}",
            ("later", store, run_id, "traces"),
            lambda progress: score_later(store, run_id, lacking, progress),
        )

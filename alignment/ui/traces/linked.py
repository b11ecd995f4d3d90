"""Traces that Agreement links to. They keep the verdicts that its figures were made from."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import streamlit as st

from alignment.aligning.alignments import later_rows
from alignment.aligning.rows import Row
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
    verdicts = {}
    for row in with_later_verdicts(store, review, (*review.rows, *review.uncounted, *review.newer)):
        both = (row.original, row.aligned)
        named = zip(review.names, both[2 - len(review.names) :], strict=True)
        verdicts[row.trace_id] = [
            SignedVerdict(name, each.value, each.rationale) for name, each in named if each
        ]
    return verdicts


def offer_scoring(store: Store, review: Review, rows: list[TraceRow]) -> None:
    answered = {row.trace_id: answers for row in rows if (answers := row.answers.get(review.question.judge))}
    lacking = {key for key, answers in answered.items() if answers.labels and len(answers.verdicts) < 2}
    offer_aligned_verdicts(store, review, lacking, "traces")


def offer_aligned_verdicts(store: Store, review: Review, trace_ids: Collection[str], key: str) -> None:
    """Offer to run the candidate on traces that it was taught, which aligning does not score."""
    if trace_ids and review.is_paired and (run_id := review.run_id):
        offer_job(
            f"Run the aligned judge on these {len(trace_ids):,}",
            ("later", store, run_id, key),
            lambda progress: score_later(store, run_id, trace_ids, progress),
        )


def with_later_verdicts(store: Store, review: Review, rows: Iterable[Row]) -> Iterator[Row]:
    """Yield each row with the verdicts that were asked for after its alignment finished."""
    later = later_rows(store, review.run_id) if review.run_id and review.is_paired else {}
    for row in rows:
        other = later.get(row.trace_id, row)
        yield replace(row, original=row.original or other.original, aligned=row.aligned or other.aligned)

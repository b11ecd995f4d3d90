"""Stepping through traces, each with its labels and verdicts."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import streamlit as st

from alignment.errors import SamepageError
from alignment.labels.flags import Flag
from alignment.store.connection import Store
from alignment.ui.evaluation.add_to_dataset import add_button
from alignment.ui.jobs import offer_job
from alignment.ui.review import READER_JS, REVIEW_CSS
from alignment.ui.review.answers import answers_html
from alignment.ui.review.blocks import Pick, paragraph
from alignment.ui.trace_view import TRACE_CSS, TRACE_JS, trace_html
from alignment.workflows.desk.labeling import opened
from alignment.workflows.judging.judges import JudgeState
from alignment.workflows.review.agenda import is_held_out, most_telling
from alignment.workflows.review.later import later_rows, score_later
from alignment.workflows.review.openings import note_opening, open_trace
from alignment.workflows.review.review import Review
from alignment.workflows.teaching.alignments import Row


@dataclass(frozen=True)
class TraceReader:
    """`rulings` draws above a trace, given it, its list, whether its verdicts show, and a key."""

    store: Store
    judge: JudgeState
    review: Review
    can_act: bool
    flags: Sequence[Flag] = ()
    rulings: Callable[[Row, Sequence[Row], bool, str], None] | None = None

    def open(self, pick: Pick, key: str) -> None:
        with st.container(border=True):
            self.show(most_telling(pick.rows, self.review.question.scale), key)

    def show(self, rows: Sequence[Row], key: str, *, blind: bool = False) -> None:
        """With `blind`, a held-out trace's verdicts stay hidden until someone asks for them."""
        place = min(st.session_state.get(f"{key}_place", 0), len(rows) - 1)
        near = {
            at: self._with_later_verdicts(rows[at])
            for at in range(place - 1, place + 2)
            if 0 <= at < len(rows)
        }
        row = near[place]
        buttons = {f"{key}_Previous_trace": place - 1, f"{key}_Next_trace": place + 1}

        def is_hidden(row: Row) -> bool:
            return blind and is_held_out(row) and bool(self.review.names)

        def move(to: int) -> None:
            if not is_hidden(near[to]):  # The browser shows it already, even if this rerun is cut short.
                self._note_opening(near[to])
            st.session_state[f"{key}_place"] = to

        with st.container(horizontal=True, vertical_alignment="center"):
            for title, (button, to) in zip(("Previous trace", "Next trace"), buttons.items(), strict=True):
                st.button(title, key=button, disabled=to not in near, on_click=move, args=(to,))
            side = ":orange-badge[Held out]" if is_held_out(row) else ":gray-badge[Teach side]"
            st.markdown(f"**{place + 1:,} of {len(rows):,}** {side}", width="stretch")
            is_open = not is_hidden(row) or st.toggle("Show the verdicts", key=f"{key}_reveal_{row.trace_id}")
            if is_open:
                self._offer_scoring(row, rows, key)
            if self.can_act:
                add_button(self.store, row.trace_id, key=key)
        if self.rulings:
            self.rulings(row, rows, is_open, key)
        if is_open:
            self._note_opening(row)
        kept = st.session_state.get(f"{key}_read_{self.judge.name}", {})
        read = {each.trace_id: kept.get(each.trace_id) or self._read(each) for each in near.values()}
        st.session_state[f"{key}_read_{self.judge.name}"] = read
        pages = {
            at: self._page(each, read[each.trace_id], is_open if at == place else not is_hidden(each))
            for at, each in near.items()
        }
        _show_pages(pages[place], {button: pages.get(to) for button, to in buttons.items()}, key)

    def _read(self, row: Row) -> str:
        try:
            *earlier, case = open_trace(self.store, self.judge, row, with_verdicts=False)
        except SamepageError as error:
            return f'<div role="alert">{paragraph(str(error))}</div>'
        return trace_html(case, self.judge.reads, earlier)

    def _page(self, row: Row, trace: str, with_verdicts: bool) -> str:
        question = paragraph(self.review.question.text, "r-question")
        answers = answers_html(self.review, row, self.flags, with_verdicts=with_verdicts)
        return f'{trace}<aside class="review">{question}{answers}</aside>'

    def _note_opening(self, row: Row) -> None:
        noted = st.session_state.setdefault(f"openings_{self.judge.name}", set())
        if (row.original or row.aligned) and row.trace_id not in noted:
            # The trace may have been deleted since it was read.
            with suppress(SamepageError), opened(self.store, row.trace_id) as trace:
                note_opening(self.store, self.judge, trace)
            noted.add(row.trace_id)

    def _with_later_verdicts(self, row: Row) -> Row:
        if not (self.review.run_id and self.review.is_paired):
            return row
        later = later_rows(self.store, self.review.run_id).get(row.trace_id, row)
        return replace(row, original=row.original or later.original, aligned=row.aligned or later.aligned)

    def _offer_scoring(self, row: Row, rows: Sequence[Row], key: str) -> None:
        """Aligning does not run the candidate on what it was taught."""
        store, run_id = self.store, self.review.run_id
        if not (self.can_act and run_id and self.review.is_paired and row.labels) or row.aligned:
            return
        lacking = {each.trace_id for each in rows if not each.aligned}
        offer_job(
            f"Run the aligned judge on these {len(lacking):,}",
            ("later", store, run_id, key),
            lambda progress: score_later(store, run_id, lacking, progress),
        )


def _show_pages(html: str, behind_buttons: Mapping[str, str | None], key: str) -> None:
    """What each button leads to is sent ahead, by the button's key, so that a click need not wait."""
    reader = st.components.v2.component(
        "samepage_reader",
        html='<div class="r-reader"></div>',
        css=TRACE_CSS + REVIEW_CSS,
        js=TRACE_JS + READER_JS,
    )
    # Each answer differs from the last, so the browser comes back into step even after a click that was lost.
    reader(data={"html": html, "behind_buttons": behind_buttons, "answer": time.time()}, key=f"{key}_trace")

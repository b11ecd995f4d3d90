"""Stepping through traces, each with its labels and verdicts."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from alignment.aligning.retired_labels import groups_at_stake, retire_draw
from alignment.aligning.rows import Row
from alignment.domain.flags import Flag
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.labeling.saving import opened
from alignment.review.agenda import is_held_out, most_telling
from alignment.review.review import Review
from alignment.review.unblinding import flag_unblinding, open_trace
from alignment.store.connection import Store
from alignment.ui.evaluation.add_to_dataset import add_button
from alignment.ui.pager import button_key, pager
from alignment.ui.review import READER_JS, REVIEW_CSS
from alignment.ui.review.blocks import TraceGroup, paragraph
from alignment.ui.review.labels_and_verdicts import answers_html
from alignment.ui.trace_view import TRACE_CSS, TRACE_JS, trace_html
from alignment.ui.traces.linked import offer_aligned_verdicts, with_later_verdicts

PLACE_PARAM = "place"
_COST = (
    "Once you look, any edit that you make later needs fresh held-out labels, because it could be written "
    "to fit these. Versions and candidates that exist now keep theirs."
)


@dataclass(frozen=True)
class TraceReader:
    """A view of a review's traces, one at a time.

    `rulings` draws above a trace, given the toolbar, the row, its list, whether its verdicts show, and a key.
    """

    store: Store
    judge: JudgeState
    review: Review
    can_act: bool
    flags: Sequence[Flag] = ()
    rulings: Callable[[DeltaGenerator, Row, Sequence[Row], bool, str], None] | None = None

    def open(self, pick: TraceGroup, key: str) -> None:
        with st.container(border=True):
            rows = most_telling(pick.rows, self.review.question.scale)
            self.show(sorted(rows, key=is_held_out), key)

    def show(self, rows: Sequence[Row], key: str, *, blind: bool = False, in_url: bool = False) -> None:
        """Show one of the rows, and the way to the others. With `in_url`, a reload keeps the place.

        A held-out trace that would retire its draw is shown only once someone asks. With `blind` the trace
        itself is shown at once, since its list says nothing of its verdicts, and only those wait.
        """
        at_stake = groups_at_stake(self.store, self.judge) if any(map(is_held_out, rows)) else frozenset()

        def would_retire(row: Row) -> bool:
            return bool(row.original or row.aligned) and row.group in at_stake

        def is_hidden(row: Row) -> bool:
            return (is_held_out(row) and bool(self.review.names)) if blind else would_retire(row)

        def record_move(to: int) -> None:
            # The browser shows it already, even if this rerun is cut short.
            if not is_hidden(row := self._with_later_verdicts(rows[to])):
                self._record_unblinding(row)

        with (toolbar := st.container(horizontal=True, vertical_alignment="center")):
            param = PLACE_PARAM if in_url else None
            [place] = pager(len(rows), key, noun=self.review.noun, param=param, on_move=record_move)
            around = range(max(place - 1, 0), min(place + 2, len(rows)))
            near = {at: self._with_later_verdicts(rows[at]) for at in around}
            row = near[place]
            side = ":blue-badge[Held out]" if is_held_out(row) else ":gray-badge[Teach side]"
            st.markdown(side if self.can_act else "", width="stretch")
            is_open = not is_hidden(row) or (
                blind and st.toggle("Show the verdicts", key=f"{key}_reveal_{row.trace_id}")
            )
        if not (is_open or blind):
            self._offer_opening(row, key)
            return
        if not is_open and would_retire(row):
            st.caption(f"Showing its verdicts has a cost. {_COST}")
        if self.rulings:
            self.rulings(toolbar, row, rows, is_open, key)
        if is_open:
            self._record_unblinding(row)
        earlier = st.session_state.get(f"{key}_read_{self.judge.name}", {})
        read = {each.trace_id: earlier.get(each.trace_id) or self._read(each) for each in near.values()}
        st.session_state[f"{key}_read_{self.judge.name}"] = read
        pages = {
            at: self._page(each, read[each.trace_id], is_open if at == place else not is_hidden(each))
            for at, each in near.items()
            if blind or not is_hidden(each)
        }
        behind_buttons = {button_key(key, to > place): pages.get(to) for to in (place - 1, place + 1)}
        _show_pages(pages[place], behind_buttons, key)
        if self.can_act:
            with st.container(horizontal=True, vertical_alignment="center"):
                add_button(self.store, row.trace_id, key=key)
                if is_open and row.labels and not row.aligned:
                    lacking = {each.trace_id for each in rows if not each.aligned}
                    offer_aligned_verdicts(self.store, self.review, lacking, key)

    def _offer_opening(self, row: Row, key: str) -> None:
        st.info(f"This trace is held out to test the judge. {_COST}", icon=":material/lock:")
        st.button("Open held-out traces", key=f"{key}_open", on_click=self._record_unblinding, args=(row,))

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

    def _record_unblinding(self, row: Row) -> None:
        recorded = st.session_state.setdefault(f"openings_{self.judge.name}", set())
        if not (row.original or row.aligned):
            return
        retire_draw(self.store, self.judge, [row.group])
        if row.trace_id not in recorded:
            # The trace may have been deleted since it was read.
            with suppress(SamepageError), opened(self.store, row.trace_id) as trace:
                flag_unblinding(self.store, self.judge, trace)
            recorded.add(row.trace_id)

    def _with_later_verdicts(self, row: Row) -> Row:
        return next(with_later_verdicts(self.store, self.review, [row]))


def _show_pages(html: str, behind_buttons: Mapping[str, str | None], key: str) -> None:
    """Draw a trace. What each button leads to is sent ahead, by its key, so that a click need not wait."""
    reader = st.components.v2.component(
        "samepage_reader",
        html='<div class="r-reader"></div>',
        css=TRACE_CSS + REVIEW_CSS,
        js=TRACE_JS + READER_JS,
    )
    # Each answer differs from the last, so the browser comes back into step even after a click that was lost.
    reader(data={"html": html, "behind_buttons": behind_buttons, "answer": time.time()}, key=f"{key}_trace")

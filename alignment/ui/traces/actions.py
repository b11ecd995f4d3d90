"""What can be done with the selected rows."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from alignment.browsing import row_actions
from alignment.browsing.rows import TraceRow
from alignment.data.exporting import FORMATS
from alignment.domain.dataset import RecordKind
from alignment.domain.sides import Side
from alignment.domain.unit_nouns import unit_noun
from alignment.evaluation.datasets import dataset_names
from alignment.judging.judges import JudgeState
from alignment.labeling.saving import answered_traces
from alignment.labeling.team import tallies
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui.evaluation.add_to_dataset import chosen_dataset
from alignment.ui.widgets import attempt

_DONE = "traces_actions_done"


def show_actions(store: Store, judge: JudgeState, rows: Sequence[TraceRow]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if not rows:  # A button's height, so that the first tick does not move the table.
            hint = "Tick rows to send them to the experts, add them to a dataset or export them."
            st.container(height=40, border=False, vertical_alignment="center").caption(hint)
            return
        st.markdown(f"**{len(rows):,} selected**", width="content")
        if st.button("Send to experts", icon=":material/edit_note:"):
            _attempt(partial(_send, store, judge, rows))
        for title, draw in (
            ("Add to a dataset", _show_adding),
            ("Withdraw labels", _show_withdrawing),
            ("Export", _show_export),
        ):
            with st.popover(title, key=f"{title}_{st.session_state.get(_DONE)}"):
                draw(store, judge, rows)


def _attempt(action: Callable[[], str]) -> None:
    attempt("traces", action)
    st.session_state[_DONE] = st.session_state.get(_DONE, 0) + 1  # A new key closes the popover.
    st.rerun()


def _send(store: Store, judge: JudgeState, rows: Sequence[TraceRow]) -> str:
    sent = row_actions.send_to_experts(store, judge, rows, by_verdict="ids" in st.query_params)
    why = "they are held out and wait their random turn, are pinned as examples, or lack what the judge reads"
    has_held_out = sent > sum(row.side is Side.TEACH for row in rows)
    return (
        f"{counted(sent, unit_noun(judge.reads))} will come first on every expert’s Label screen."
        + f" The others were not sent: {why}." * (sent < len(rows))
        + " Held-out ones that get their first label this way do not test the judge." * has_held_out
    )


def _show_adding(store: Store, judge: JudgeState, rows: Sequence[TraceRow]) -> None:
    names = list(dict.fromkeys([chosen_dataset(store), *dataset_names(store)]))
    name = st.selectbox("Dataset", names, accept_new_options=True, help="Type a name to start a new one.")
    kind = st.selectbox("As", list(RecordKind), 1, format_func=lambda each: each.caption)

    def add() -> str:
        added = row_actions.add_rows_to_dataset(store, name or "", rows, kind or RecordKind.KNOWN_FAILURE)
        rest = " The others were there already, or have no request." * (added < len(rows))
        return f"Added {counted(added, 'record')} to “{name}”.{rest}"

    if st.button(f"Add {counted(len(rows), unit_noun(judge.reads))}", type="primary"):
        _attempt(add)


def _show_withdrawing(store: Store, judge: JudgeState, rows: Sequence[TraceRow]) -> None:
    raters = [each.rater for each in tallies(answered_traces(store, judge.name), judge.question)]
    offered, filtered = ["", *raters], st.query_params.get("by", "")
    start = offered.index(filtered) if filtered in offered else 0
    rater = st.selectbox("Whose", offered, start, lambda each: each or "Everyone’s")
    st.caption(
        "They stay in each trace’s history. A held-out label that was opened keeps its place in the figures."
    )
    if st.button(f"Withdraw on {counted(len(rows), unit_noun(judge.reads))}", type="primary"):
        _attempt(
            lambda: f"Withdrew {counted(row_actions.withdraw_labels(store, judge, rows, rater), 'label')}."
        )


def _show_export(store: Store, judge: JudgeState, rows: Sequence[TraceRow]) -> None:
    for extension, title in FORMATS.items():
        data = partial(row_actions.export_rows, store, rows, extension)
        st.download_button(title, data, f"traces.{extension}", on_click="ignore", icon=":material/download:")
    if any(row.is_hidden for row in rows):
        st.caption("Held-out traces come without their labels and verdicts.")

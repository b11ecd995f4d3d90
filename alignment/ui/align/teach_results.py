"""The teach traces that a prompt fixed, broke or still gets wrong, each with the reasons of both sides."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import streamlit as st

from alignment.aligning.rows import Row
from alignment.aligning.teach_comparison import FLATTERS, TeachComparison
from alignment.aligning.workbench import Excerpt, asked_again, excerpts_of, send_back
from alignment.domain.label import Label
from alignment.domain.scale import Scale, Value
from alignment.domain.unit_nouns import unit_noun
from alignment.judging.judges import JudgeState
from alignment.review.unblinding import open_trace
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui.pager import pager
from alignment.ui.text import plain
from alignment.ui.trace_view.component import show_trace
from alignment.ui.widgets import attempt, show_outcome, showing_failure

PAGE_SIZE = 12
_HEIGHT = 430
_REASON_CHARS = 600
_COLOURS = {"Broken": "red", "Fixed": "green", "Still wrong": "orange", "Wrong": "orange", "Error": "gray"}


def show_arriving(found: TeachComparison, excerpts: Mapping[str, Excerpt]) -> None:
    """Show the rows of a run that is still going."""
    st.markdown(f"**So far: {found.sentence}**")
    with st.container(height=_HEIGHT):
        for kind, row in _flattened(_by_kind(found))[:PAGE_SIZE]:
            st.markdown(_describe(found.scale, kind, row, excerpts.get(row.trace_id)))


def show_comparison(store: Store, judge: JudgeState, found: TeachComparison) -> None:
    """Show what a finished run fixed and broke, and offer to send doubtful labels back to the experts."""
    st.markdown(f"**{found.sentence}**  \n{plain(found.figures_sentence)}")
    st.caption(FLATTERS)
    kinds, key = _by_kind(found), f"{found.definition.digest}_{found.parent.digest}"
    if len(kinds) > 1:
        titles = {kind: f"{kind} {len(rows):,}" for kind, rows in kinds.items()}
        only = st.pills(
            "Show only",
            titles,
            format_func=titles.__getitem__,
            key=f"only_{key}",
            label_visibility="collapsed",
        )
        kinds = {only: kinds[only]} if only in kinds else kinds
    waiting = asked_again(store, judge)
    if rows := _flattened(kinds):
        page = [rows[at] for at in pager(len(rows), f"rows_{key}_{'_'.join(kinds)}", size=PAGE_SIZE)]
        excerpts = excerpts_of(store, tuple(row.trace_id for _, row in page))
        # Each page has a key of its own, so that it starts scrolled to the top.
        with st.container(height=_HEIGHT, key=f"page_{page[0][1].trace_id}"):
            for kind, row in page:
                st.markdown(_describe(judge.scale, kind, row, excerpts.get(row.trace_id)))
                with st.container(horizontal=True):
                    _offer_trace(store, judge, row, "bench")
                    if row.trace_id in waiting:
                        st.markdown(":blue-badge[With the experts again]")
                    elif kind not in ("Fixed", "Error"):
                        again, button = _sending_back(store, judge, [row]), f"again_{row.trace_id}"
                        st.button("Ask the experts again", button, on_click=again, type="tertiary")
    if disputed := [row for row in found.disputed if row.trace_id not in waiting]:
        st.button(
            f"Send {counted(len(disputed), 'disputed label')} back to the experts",
            icon=":material/forward_to_inbox:",
            help="The judge is sure of another answer. The experts see the trace again, and not its verdict.",
            on_click=_sending_back(store, judge, disputed),
        )
    show_outcome("sent_back")


def show_labelled(store: Store, judge: JudgeState, rows: Sequence[Row], key: str, badge: str = "") -> None:
    """Show each row's labels with their reasons, beside a button that opens its trace."""
    for at in pager(len(rows), key, size=PAGE_SIZE):
        with st.container(horizontal=True, vertical_alignment="center"):
            labels = "  \n".join(_label_line(judge.scale, label) for label in rows[at].labels)
            st.markdown(f"{badge} {labels}", width="stretch")
            _offer_trace(store, judge, rows[at], key)


def _label_line(scale: Scale, label: Label) -> str:
    return _answer_line(scale, label.value, label.rater, _short(label.rationale))


def _answer_line(scale: Scale, value: Value, who: str, reason: str) -> str:
    return f"**{plain(scale.caption(value))}**, by {plain(who)}: {plain(reason) or 'no reason given.'}"


def _offer_trace(store: Store, judge: JudgeState, row: Row, key: str) -> None:
    if st.button(
        "Read the trace", key=f"read_{key}_{row.trace_id}", type="tertiary", icon=":material/article:"
    ):
        _read(store, judge, row)


@st.dialog("A teach trace", width="large")
def _read(store: Store, judge: JudgeState, row: Row) -> None:
    with showing_failure():
        *earlier, case = open_trace(store, judge, row, with_verdicts=False)
        for label in row.labels:
            st.markdown(_answer_line(judge.scale, label.value, label.rater, label.rationale))
        if verdict := row.aligned:
            st.markdown(_answer_line(judge.scale, verdict.value, "the judge", verdict.rationale))
        show_trace(case, judge.reads, key="taught_trace", earlier=earlier)


def _sending_back(store: Store, judge: JudgeState, rows: Sequence[Row]) -> Callable[[], None]:
    def send() -> str:
        sent = counted(send_back(store, judge, [row.trace_id for row in rows]), unit_noun(judge.reads))
        return f"Sent {sent} to the front of the Label screen."

    return partial(attempt, "sent_back", send)


def _by_kind(found: TeachComparison) -> dict[str, list[Row]]:
    wrong = "Wrong" if found.parent.digest == found.definition.digest else "Still wrong"
    kinds = {"Broken": found.broken, "Fixed": found.fixed, wrong: found.still_wrong, "Error": found.errors}
    return {kind: rows for kind, rows in kinds.items() if rows}


def _flattened(kinds: Mapping[str, list[Row]]) -> list[tuple[str, Row]]:
    return [(kind, row) for kind, rows in kinds.items() for row in rows]


def _describe(scale: Scale, kind: str, row: Row, excerpt: Excerpt | None) -> str:
    lines = [f":{_COLOURS[kind]}-badge[{kind}] {plain(excerpt.request if excerpt else row.trace_id)}"]
    lines += [f":gray[Reply: {plain(excerpt.reply)}]"] if excerpt and excerpt.reply else []
    lines += [_label_line(scale, label) for label in row.labels]
    if row.error:
        lines.append(plain(row.error))
    elif verdict := row.aligned:
        lines.append(_answer_line(scale, verdict.value, "the judge", _short(verdict.rationale)))
    return "  \n".join(lines)


def _short(text: str) -> str:
    """Shorten a rationale in the middle, since a score stands at its end."""
    half = _REASON_CHARS // 2
    return text if len(text) <= _REASON_CHARS else f"{text[:half]} … {text[-half:]}"

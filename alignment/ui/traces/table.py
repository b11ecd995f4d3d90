"""The table, with the open trace beside it. A click or a key redraws only these and the actions."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import streamlit as st

from alignment.browsing.rows import TraceAnswers, TraceRow
from alignment.domain.label import Label
from alignment.domain.open_question import every_part
from alignment.domain.scale import Scale, Value
from alignment.domain.sides import Side
from alignment.judging.judges import NO_JUDGE, JudgeState
from alignment.labeling.saving import opened
from alignment.labeling.tasks import cases_shown
from alignment.review.unblinding import flag_unblinding
from alignment.stats.wording import moment
from alignment.store.connection import Store
from alignment.ui.text import flag_title, plain, shown_name
from alignment.ui.trace_view.component import show_trace
from alignment.ui.traces.actions import show_actions
from alignment.ui.widgets import showing_failure

_JS, _CSS = (
    files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("table.js", "table.css")
)
_HTML = '<div class="table"><table aria-label="Traces"><thead></thead><tbody></tbody></table></div>'
_KEY = "trace_table"
_OPENED = "trace"


@st.fragment
def show_table(store: Store, judge: JudgeState, rows: Sequence[TraceRow], more: int | None) -> None:
    """Draw the rows, and the open one beside them. `more` is the number that "Show more" asks for."""
    by_id = {row.trace_id: row for row in rows}
    chosen = st.session_state.get(_KEY, {}).get("choice") or {}
    wanted = (chosen.get("opened"), st.query_params.get(_OPENED), rows[0].trace_id)
    current = next(by_id[each] for each in wanted if each in by_id)
    if chosen.get("opened") in by_id and st.query_params.get(_OPENED) != current.trace_id:
        st.query_params[_OPENED] = current.trace_id
    ticked = set(chosen.get("picked", ()))
    picked = [row for row in rows if row.trace_id in ticked]
    show_actions(store, judge, picked)
    has_verdicts = any(answers.verdicts for row in rows for answers in row.answers.values())
    columns = ["Note"] if judge == NO_JUDGE else ["Label", "Verdict"] if has_verdicts else ["Label"]
    left, right = st.columns([6, 5], gap="medium")
    with left:
        # Registered at each use, because the registry belongs to the running app and not to this module.
        table = st.components.v2.component("samepage_traces", html=_HTML, css=_CSS, js=_JS)
        data = {
            "columns": columns,
            "rows": [_cells(row, judge, len(columns)) for row in rows],
            "opened": current.trace_id,
            "picked": [row.trace_id for row in picked],
        }
        table(data=data, key=_KEY, on_choice_change=lambda: None)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("Keys: **J** next, **K** previous, **X** select.")
            if more and st.button("Show more", type="tertiary"):
                st.query_params["rows"] = str(more)
                st.rerun()
    with right, showing_failure():
        _show_row(store, judge, current)


def _cells(row: TraceRow, judge: JudgeState, columns: int) -> dict[str, Any]:
    answers, scale = row.answers.get(judge.name, TraceAnswers()), judge.scale
    raters = ", ".join(f"{label.rater}: {scale.caption(label.value)}" for label in answers.labels)
    if judge == NO_JUDGE:
        raters = " ".join(label.rationale for label in answers.labels)
    elif len(answers.labels) == 1:
        raters = answers.labels[0].rater
    label = _answer(scale, answers.consensus, raters, "Tie" if answers.labels else "")
    verdict = _answer(scale, answers.verdict, answers.verdicts[-1].by if answers.verdicts else "")
    if judge == NO_JUDGE and answers.consensus is not None:
        label["text"] = str(answers.consensus).capitalize()
    version = row.trace.app_version
    return {
        "id": row.trace_id,
        "request": row.request,
        "reply": row.reply,
        "hidden": row.is_hidden,
        "answers": [label, verdict][:columns],
        "time": moment(row.trace.time_ms),
        "tags": ", ".join(dict.fromkeys(filter(None, [version, *row.tags.values()])))[:200],
    }


def _answer(scale: Scale, value: Value | None, detail: str, missing: str = "") -> dict[str, Any]:
    return {
        "text": missing if value is None else scale.caption(value),
        "detail": detail[:200],
        "negative": value is not None and scale.is_negative(value),
    }


def _show_row(store: Store, judge: JudgeState, row: TraceRow) -> None:
    answers = row.answers.get(judge.name, TraceAnswers())
    with opened(store, row.trace_id) as trace:
        *earlier, case = cases_shown(store, trace, judge.reads, judge.name)
        if answers.labels and answers.verdicts:  # A label that changes from here on is no longer blind.
            flag_unblinding(store, judge, trace)
    side = ":blue-badge[Held out]" if row.side is Side.HELD_OUT else ":gray-badge[Teach side]"
    tags = (f":gray-badge[{plain(f'{name}: {value}'[:80])}]" for name, value in list(row.tags.items())[:8])
    st.markdown(" ".join([side, f":gray-badge[{plain(moment(row.trace.time_ms))}]", *tags]))
    caption = judge.scale.caption
    statements = [
        *((_author(each), caption(each.value), each.rationale) for each in answers.labels),
        *((each.rater, flag_title(each), each.rationale) for each in answers.flags),
        *((f"The judge ({each.by})", caption(each.value), each.rationale) for each in answers.verdicts),
    ]
    if statements:
        with st.container(border=True):
            st.markdown(
                "  \n".join(f"**{plain(who)}: {plain(what)}.** {plain(why)}" for who, what, why in statements)
            )
    show_trace(
        case, every_part(case) if judge == NO_JUDGE else judge.reads, key="open_trace", earlier=earlier
    )


def _author(label: Label) -> str:
    return "Settled by " * label.is_adjudication + shown_name(label)

"""What the tabs share: choosing a run, its figures, and one record with its scores and the stage to fix."""

from collections.abc import Sequence

import streamlit as st

from alignment.domain.case import Case, Part
from alignment.domain.open_question import every_part
from alignment.domain.results import Column, Evaluation, ResultRow, Run
from alignment.evaluation.stages import Diagnosis, Stage
from alignment.evaluation.summary import open_record
from alignment.stats.wording import moment
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_conversation
from alignment.ui.charts import style
from alignment.ui.charts.intervals import Mark, bar_chart
from alignment.ui.text import plain
from alignment.ui.trace_view.component import show_trace
from alignment.ui.url_widgets import url_select

_EVIDENCE_CHARS = 600
_STAGES = {
    Stage.RETRIEVAL: "Fix retrieval",
    Stage.GENERATION: "Fix generation",
    Stage.TOOL: "Fix a tool",
    Stage.UNCLEAR: "The trace does not tell which stage failed",
}


def run_titles(runs: Sequence[Run]) -> dict[str, str]:
    return {run.run_id: f"{run.name} · {moment(run.time_ms)} · {run.run_id[:6]}" for run in runs}


def usual_baseline(runs: Sequence[Run], after: Run) -> Run:
    """Return the run before it on the same data, or else the nearest thing to that."""
    others = [run for run in runs if run != after]
    return min(
        others,
        key=lambda run: (
            not run.shares_data_with(after),
            run.version != after.version,
            run.time_ms > after.time_ms,
        ),
    )


def pick_run(label: str, name: str, runs: Sequence[Run], default: Run) -> Run:
    """Ask for one of the runs. The choice is kept in the URL under `name`."""
    chosen = url_select(label, name, run_titles(runs), default.run_id)
    return next(run for run in runs if run.run_id == chosen)


def scorer_title(column: Column) -> str:
    return f"{column.name} v{column.version}" if column.version else column.name


def show_rates(marks: Sequence[Mark], key: str) -> None:
    if marks:
        chart = bar_chart(marks, as_percent=True, height=80 + 38 * len(marks))
        style.show(chart, "Each scorer's pass rate, with its 95% interval", key)


def figure_line(name: str, *parts: str, badge: str = "") -> str:
    """Return Markdown for one line of figures. Unlike a table's row, it wraps on a phone."""
    first, *details = filter(None, parts)
    detail = f":gray[· {plain(' · '.join(details))}]" if details else ""
    return f"{badge} **{plain(name)}:** {plain(first)} {detail}".strip()


def show_diagnosis(found: Diagnosis) -> None:
    text = f"**{_STAGES[found.stage]}.** {plain(found.reason)}"
    if found.evidence:
        source = f"The step **{plain(found.span)}** gave" if found.span else "Evidence"
        cut = "…" * (len(found.evidence) > _EVIDENCE_CHARS)
        text += f"\n\n{source}: {plain(found.evidence[:_EVIDENCE_CHARS])}{cut}"
    (st.info if found.stage is Stage.UNCLEAR else st.warning)(text, icon=":material/troubleshoot:")


def show_record(
    store: Store, evaluation: Evaluation, row: ResultRow, key: str, only: str | None = None
) -> None:
    """Show a record's scores and its trace. With `only`, that scorer's answer is the one shown."""
    shown = {name: score for name, score in row.scores.items() if only in (None, name)}
    for name, score in shown.items():
        colour = "orange" if score.error else "red" if score.failed else "gray"
        answer = "error" if score.error else score.text
        st.markdown(f":{colour}-badge[{plain(f'{name}: {answer}')}] {plain(score.error or score.rationale)}")
    if not (case := open_record(store, row, shown)):
        st.caption("This trace was deleted.")
        return
    if row.conversation and any(c.is_of_conversations and c.name in shown for c in evaluation.columns):
        *earlier, last = [*map(case_of, load_conversation(store, row.conversation))] or [case]
        show_trace(last, {Part.CONVERSATION}, key=key, earlier=earlier)
    else:
        show_case(case, key)


def show_case(case: Case, key: str) -> None:
    show_trace(case, every_part(case) | ({Part.EXPECTATIONS} if case.expectations else set()), key=key)

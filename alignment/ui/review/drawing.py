"""Sections on a Streamlit page."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from alignment.review.caveats import alerts, effort_sentence
from alignment.review.figures import Figures
from alignment.stats.wording import answer_and_evidence, counted
from alignment.ui.charts.style import show
from alignment.ui.review import REVIEW_CSS
from alignment.ui.review.blocks import Chart, Section, TraceGroup, paragraph
from alignment.ui.review.sections import overview
from alignment.ui.sign_in import require_person
from alignment.ui.text import plain

Opener = Callable[[TraceGroup, str], None]

_FOR_EXPERTS = {
    "Kappa: agreement": "Agreement",
    "Kappa gain": "Agreement beyond luck changed by",
    "Kappa": "Agreement beyond luck",
    "kappa": "agreement beyond luck",
}


def for_reader(sentence: str) -> str:
    """Return one of our own sentences in the reader's words: an expert is not shown the word kappa."""
    for term, plain_words in () if require_person().is_owner else _FOR_EXPERTS.items():
        sentence = sentence.replace(term, plain_words)
    return sentence


def add_styles() -> None:
    st.html(f"<style>{REVIEW_CSS}</style>")


def show_html(html: str) -> None:
    if html:
        st.html(f'<div class="review">{html}</div>')


def show_finding(figures: Figures) -> None:
    answer, evidence = answer_and_evidence(figures.headline)
    st.subheader(plain(for_reader(answer)), anchor=False)
    if evidence:
        show_html(paragraph(f"{for_reader(evidence)} {effort_sentence(figures) or ''}", "r-evidence"))


def show_subject(figures: Figures) -> None:
    badge = " :violet-badge[Model-labelled]" if figures.is_model_labelled else ""
    st.markdown(plain(figures.review.question.text) + badge, width="stretch")


def show_overview(figures: Figures, *, most_charts: int = 2) -> None:
    for remark in figures.review.remarks:
        st.info(plain(for_reader(remark)), icon=":material/info:")
    if charts := overview(figures).charts[:most_charts]:
        for place, column in enumerate(st.columns(len(charts), border=True)):
            with column.container(gap=None):
                _show_chart(charts[place], f"overview_{place}", None)
    if found := alerts(figures):
        st.warning("  \n".join(plain(for_reader(each)) for each in found), icon=":material/warning:")


def show_section(section: Section, key: str, opener: Opener | None = None) -> None:
    """Draw a section. With an `opener`, a click on a chart or a choice under it opens those traces."""
    show_html(paragraph(for_reader(section.lead), "r-lead"))
    clickable = [pick for chart in section.charts for pick in chart.picks.values()]
    picks = {pick.title: pick for pick in (*section.picks, *clickable) if pick.rows}
    chosen = f"{key}_pick"
    columns = st.columns(len(section.charts), gap="large") if len(section.charts) > 1 else [st.container()]
    for place, (column, chart) in enumerate(zip(columns, section.charts, strict=False)):
        with column:
            _show_chart(chart, f"{key}_{place}", partial(_choose, chart, chosen) if opener else None)
    if not clickable:
        show_html(section.detail)
    if opener and picks:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            if first := section.first:
                st.button(
                    f"Read the {counted(len(first.rows), 'teach-side mistake')}",
                    icon=":material/menu_book:",
                    help="These are free to read: they never test a judge that you edit.",
                    key=f"{key}_first",
                    on_click=lambda: st.session_state.update({chosen: first.title}),
                )
            title = st.selectbox(
                "Open traces",
                list(picks),
                index=None,
                format_func=lambda title: f"{title} · {len(picks[title].rows):,}",
                placeholder="Click the chart, or choose here" if clickable else "Choose which",
                key=chosen,
                width=560,
            )
        if title:
            opener(picks[title], f"{key}_{list(picks).index(title)}")
    if clickable:  # What a click opens stays next to the chart.
        show_html(section.detail)


def _choose(chart: Chart, key: str, place: int) -> None:
    st.session_state[key] = pick.title if (pick := chart.picks.get(place)) else None


def _show_chart(chart: Chart, key: str, on_pick: Callable[[int], None] | None) -> None:
    title = for_reader(chart.title)
    st.markdown(f"**{plain(title)}**")
    show(chart.figure, title, key, on_pick if chart.picks else None)
    if chart.caption:
        st.caption(plain(chart.caption))

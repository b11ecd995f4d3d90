"""The Team screen's picture of who has labelled what."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go
import streamlit as st
from plotly.colors import qualitative, sample_colorscale

from alignment.domain.evidence import Labelled
from alignment.domain.label import rater_key
from alignment.domain.scale import Kind, Scale
from alignment.labeling.team import RaterTally
from alignment.stats.raters import rater_pairs, ratings_of, reliability
from alignment.stats.wording import number, raters_sentence, share
from alignment.ui.charts.style import show
from alignment.ui.palette import EXPERTS, NEGATIVE, NEUTRAL
from alignment.ui.text import plain, shown_name


def show_raters(tallies: Sequence[RaterTally], scale: Scale, labelled: Sequence[Labelled], noun: str) -> None:
    """Draw how far the raters agree with each other, then each one's answers, then the tables."""
    ratings, groups = [ratings_of(item.labels) for item in labelled], [item.group for item in labelled]
    st.markdown(plain(raters_sentence(reliability(scale, ratings, groups), noun)))
    show(_mix_chart(tallies, scale), "Each rater's answers. The table below has the same figures.", "raters")
    tables = st.expander("Each rater’s figures, and how well each two agree")
    rows = [
        {
            "Rater": shown_name(tally),
            "Labels": tally.labels,
            **{f"“{scale.caption(value)}”": tally.mix[value] for value in scale.values},
            "Can’t tell": tally.cant_tell,
            "To discuss": tally.discuss,
            "Median seconds": tally.seconds,
        }
        for tally in tallies
    ]
    tables.dataframe(rows, hide_index=True, placeholder="–", alt="Each rater's answers and pace")
    names = {rater_key(label.rater): label.rater for item in labelled for label in item.labels}
    pairs = [
        {
            "Raters": f"{names[pair.first]} and {names[pair.second]}",
            "Same answer (95% interval)": share(pair.matches, noun),
            "Kappa (95% interval)": number(pair.kappa),
        }
        for pair in sorted(rater_pairs(scale, ratings, groups), key=lambda pair: -pair.matches.n)
    ]
    if pairs:
        tables.dataframe(pairs, hide_index=True, alt="How well each two raters agree")


def _mix_chart(tallies: Sequence[RaterTally], scale: Scale) -> go.Figure:
    parts = [
        (scale.caption(value), [tally.mix[value] for tally in tallies], colour)
        for value, colour in zip(scale.values, _colours(scale), strict=False)
    ] or [("Labels", [tally.labels for tally in tallies], EXPERTS)]
    if any(tally.cant_tell for tally in tallies):
        parts.append(("Can’t tell", [tally.cant_tell for tally in tallies], NEUTRAL))
    names = [escape(shown_name(tally), quote=False) for tally in tallies]
    figure = go.Figure()
    for caption, counts, colour in parts:
        text = [count or "" for count in counts]
        figure.add_bar(name=escape(caption, quote=False), y=names, x=counts, marker_color=colour, text=text)
    return figure.update_traces(orientation="h", textposition="inside", textangle=0).update_layout(
        barmode="stack",
        height=70 + 44 * len(tallies),
        showlegend=True,
        legend_traceorder="normal",
        xaxis_visible=False,
        yaxis={"autorange": "reversed", "type": "category"},
    )


def _colours(scale: Scale) -> list[str]:
    if scale.kind is Kind.PASS_FAIL:
        return [EXPERTS, NEGATIVE]
    if scale.kind is Kind.GRADES:
        return list(sample_colorscale("Cividis", len(scale.values)))
    return list(qualitative.Safe * 3)

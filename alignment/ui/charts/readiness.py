"""Label counts and balance, as pictures."""

import html
import math
from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from alignment.domain.evidence import Evidence
from alignment.domain.readiness import GOOD_HELD_OUT, GOOD_TEACH, count_values
from alignment.domain.scale import Value
from alignment.ui import palette

_SIDES = ["Teach", "Held out"]


def counts_chart(evidence: Evidence, noun: str) -> go.Figure:
    counts, goals = [len(evidence.teach), len(evidence.held_out)], [GOOD_TEACH, GOOD_HELD_OUT]
    bars = go.Bar(
        x=counts, y=_SIDES, orientation="h", text=counts, marker_color=palette.EXPERTS, name="Labelled"
    )
    mark = {"symbol": "line-ns", "size": 56, "line": {"width": 3, "color": palette.NEUTRAL}}
    figure = go.Figure([bars, go.Scatter(x=goals, y=_SIDES, mode="markers", marker=mark, name="Enough")])
    figure.update_xaxes(range=[0, 1.1 * max(*counts, *goals)], title=f"{noun.capitalize()}s")
    return _laid_out(figure)


def balance_chart(evidence: Evidence, shares: Sequence[Mapping[Value, float]]) -> go.Figure:
    """Return a chart of each answer's `shares` of the two sides, with the numbers of labels behind them."""
    scale = evidence.question.scale
    sides = [evidence.teach, evidence.held_out]
    if not scale.values:
        values = [item.value for side in sides for item in side]
        return go.Figure(go.Histogram(x=values, marker_color=palette.EXPERTS)).update_layout(height=240)
    counts = [count_values(side, scale) for side in sides]
    figure = go.Figure()
    for value in scale.values:
        alike = [other for other in scale.values if scale.is_negative(other) == scale.is_negative(value)]
        figure.add_bar(
            x=[side[value] for side in shares],
            y=_SIDES,
            orientation="h",
            name=html.escape(scale.caption(value)),
            text=[_count_text(side, value, part[value]) for side, part in zip(counts, shares, strict=True)],
            textposition="inside",
            textangle=0,
            marker_color=palette.NEGATIVE if scale.is_negative(value) else palette.EXPERTS,
            marker_opacity=1 - 0.65 * alike.index(value) / len(alike),
            marker_line={"width": 1, "color": "white"},
        )
    figure.update_xaxes(range=[0, 100], ticksuffix="%", title="Share of the side's labels")
    return _laid_out(figure.update_layout(barmode="stack", barnorm="percent", legend_traceorder="normal"))


def _count_text(counts: Mapping[Value, int], value: Value, share: float) -> str:
    if not counts[value]:
        return ""
    total = sum(counts.values())
    return f"{counts[value]:,} of {total:,}" + ", weighted" * (not math.isclose(share, counts[value] / total))


def _laid_out(figure: go.Figure) -> go.Figure:
    return figure.update_layout(height=240, yaxis_autorange="reversed", showlegend=True)

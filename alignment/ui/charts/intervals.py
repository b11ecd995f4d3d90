"""Figures with their intervals, as bars and as a line over versions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import plotly.graph_objects as go

from alignment.stats.estimate import Estimate
from alignment.stats.wording import UNDEFINED, number, percent
from alignment.ui import palette
from alignment.ui.charts.style import GRID, escaped

_VALUE_PIXELS, _LETTER_PIXELS = 56, 7


@dataclass(frozen=True)
class Mark:
    """A figure to plot. Marks with one `row` stand together, and `series` names a colour in the legend."""

    row: str
    estimate: Estimate | None
    n: int
    colour: str
    series: str = ""


def bar_chart(marks: Sequence[Mark], *, as_percent: bool, height: int) -> go.Figure:
    """Return bars that each end in their value and n. A click on one gives the number of its row."""
    rows = list(dict.fromkeys(mark.row for mark in marks))
    series = list(dict.fromkeys(mark.series for mark in marks))
    thickness = (0.72 if len(series) > 1 else 0.5) / len(series)
    bars, texts = [], []
    for place, name in enumerate(series):
        own = [mark for mark in marks if mark.series == name]
        shift = (place - (len(series) - 1) / 2) * thickness
        heights = [rows.index(mark.row) + shift for mark in own]
        bars.append(
            go.Bar(
                x=[mark.estimate and mark.estimate.value for mark in own],
                y=heights,
                width=0.88 * thickness,
                orientation="h",
                name=escaped(name),
                marker={"color": [mark.colour for mark in own], "cornerradius": 4},
                error_x=whiskers([mark.estimate for mark in own]),
                customdata=[rows.index(mark.row) for mark in own],
                hovertext=[_in_full(mark, as_percent) for mark in own],
                hoverinfo="text",
            )
        )
        texts += [_end_text(mark, y, as_percent) for mark, y in zip(own, heights, strict=True)]
    lowest = _lowest([mark.estimate for mark in marks])
    ticks = [tick / 2 for tick in range(-2, 3) if tick / 2 >= lowest]
    return go.Figure(
        bars,
        {
            "height": height,
            "barmode": "overlay",
            "showlegend": len(series) > 1,
            "legend": {"itemclick": False, "itemdoubleclick": False},
            "annotations": texts,
            # In pixels, so that the text after a full bar fits however narrow the chart is.
            "margin": {
                "r": _VALUE_PIXELS + _LETTER_PIXELS * max(len(f"n = {mark.n:,}") for mark in marks),
                "t": 8,
            },
            "xaxis": {
                "range": [lowest - 0.01, 1.01],
                "tickvals": ticks,
                "tickangle": 0,
                "tickformat": ".0%" if as_percent else "~g",
                "showgrid": True,
                "zerolinecolor": GRID,
            },
            "yaxis": {
                "range": [len(rows) - 0.5, -0.5],
                "tickvals": list(range(len(rows))),
                "ticktext": [escaped(row, 28) + " " for row in rows],
                "showgrid": False,
                "zeroline": False,
            },
        },
    )


def line_chart(marks: Sequence[Mark], joined: Sequence[bool]) -> go.Figure:
    """Return a chart of kappa from left to right, with a line through the marks that are `joined`."""
    places, estimates = list(range(len(marks))), [mark.estimate for mark in marks]
    values = [each and each.value for each in estimates]
    line = go.Scatter(
        x=places,
        y=[value if is_joined else None for value, is_joined in zip(values, joined, strict=True)],
        mode="lines",
        line={"color": palette.ALIGNED, "width": 3},
        connectgaps=True,
        hoverinfo="skip",
    )
    points = go.Scatter(
        x=places,
        y=values,
        mode="markers",
        marker={"size": 18, "color": [mark.colour for mark in marks]},
        error_y=whiskers(estimates),
        hovertext=[_in_full(mark, as_percent=False) for mark in marks],
        hoverinfo="text",
    )
    names = [f"{escaped(mark.row, 20)}<br>n = {mark.n:,}" for mark in marks]
    xaxis = {"tickvals": places, "ticktext": names, "range": [-0.5, len(marks) - 0.5], "zeroline": False}
    return go.Figure([line, points], kappa_layout(estimates, xaxis))


def kappa_layout(kappas: Sequence[Estimate | None], xaxis: Mapping[str, object]) -> dict[str, object]:
    """Return the layout of a chart with kappa up the side, and room for every interval."""
    yaxis = {"title": "Kappa", "range": [_lowest(kappas) - 0.03, 1.08], "zerolinecolor": GRID}
    return {"height": 340, "showlegend": False, "xaxis": xaxis, "yaxis": yaxis}


def _lowest(estimates: Sequence[Estimate | None]) -> float:
    return min([0, *(each.low for each in estimates if each)])


def whiskers(estimates: Sequence[Estimate | None]) -> dict[str, object]:
    above = [each and each.high - each.value for each in estimates]
    below = [each and each.value - each.low for each in estimates]
    return {"type": "data", "thickness": 2, "width": 5, "array": above, "arrayminus": below}


def _in_full(mark: Mark, as_percent: bool) -> str:
    return f"{(percent if as_percent else number)(mark.estimate)}, n = {mark.n:,}"


def _end_text(mark: Mark, y: float, as_percent: bool) -> dict[str, object]:
    value = f"{mark.estimate.value:{'.0%' if as_percent else '.2f'}}" if mark.estimate else UNDEFINED
    return {
        "x": max(mark.estimate.high, 0) if mark.estimate else 0,
        "y": y,
        "text": f'<b>{value}</b> <span style="font-size:14px">n = {mark.n:,}</span>',
        "font": {"size": 17},
        "xanchor": "left",
        "xshift": 6,
        "showarrow": False,
    }

"""What more effort brings: agreement against money, time and labels, and failure modes against notes."""

from collections.abc import Callable, Sequence

import plotly.graph_objects as go

from alignment.aligning.learning_curve import CurvePoint
from alignment.aligning.try_several import ContestEntry
from alignment.stats.wording import number
from alignment.ui import palette
from alignment.ui.charts.intervals import kappa_layout, whiskers
from alignment.ui.charts.style import GRID, escaped

_SHAPES = ("circle", "square", "diamond", "triangle-up", "x", "star", "triangle-down", "cross", "pentagon")


def contest_chart(
    entries: Sequence[ContestEntry], x_of: Callable[[ContestEntry], float | None], x_title: str
) -> go.Figure:
    """Return a chart of kappa against `x_of`, with a shape for each model and each entry's number."""
    models = list(dict.fromkeys(entry.model for entry in entries))
    marks = [
        go.Scatter(
            x=[x_of(entry)],
            y=[entry.kappa.value],
            mode="markers+text",
            text=f" {place} ",
            textposition="middle right" if entry.optimizer else "middle left",
            marker={
                "size": 14 if entry.optimizer else 20,  # Where aligning changed nothing, both still show.
                "symbol": _SHAPES[models.index(entry.model)],
                "color": palette.ALIGNED if entry.optimizer else palette.ORIGINAL,
            },
            error_y=whiskers([entry.kappa]),
            hovertext=f"{escaped(entry.title, 60)}: {number(entry.kappa)}, n = {entry.n:,}",
            hoverinfo="text",
            cliponaxis=False,
        )
        for place, entry in enumerate(entries, 1)
        if entry.kappa and x_of(entry) is not None
    ]
    xaxis = {"title": x_title, "rangemode": "tozero", "zerolinecolor": GRID}
    return go.Figure(marks, kappa_layout([each.kappa for each in entries], xaxis))


def curve_chart(points: Sequence[CurvePoint]) -> go.Figure:
    sizes, kappas = [point.labels for point in points], [point.kappa for point in points]
    line = go.Scatter(
        x=sizes,
        y=[point.kappa and point.kappa.value for point in points],
        mode="lines+markers",
        line={"color": palette.ALIGNED, "width": 3},
        marker={"size": 16, "color": [palette.ALIGNED if p.labels else palette.ORIGINAL for p in points]},
        error_y=whiskers(kappas),
        hovertext=[f"{number(point.kappa)}, n = {point.n:,}" for point in points],
        hoverinfo="text",
    )
    ends = [-0.04 * max(sizes), 1.04 * max(sizes)]
    xaxis = {"title": "Labels taught", "tickvals": sizes, "range": ends, "zerolinecolor": GRID}
    return go.Figure(line, kappa_layout(kappas, xaxis))


def modes_chart(found: Sequence[int]) -> go.Figure:
    """Return the curve of failure modes found, note by note."""
    line = go.Scatter(y=[0, *found], mode="lines", line={"shape": "hv", "color": palette.EXPERTS, "width": 3})
    return go.Figure(line).update_layout(
        height=200,
        margin={"t": 8},
        xaxis={"title": "Notes, in the order written", "dtick": max(len(found) // 5, 1)},
        yaxis={"title": "Failure modes", "rangemode": "tozero", "dtick": max(max(found) // 5, 1)},
    )

"""Agreement against what it costs: in money, in time and in labels."""

from collections.abc import Callable, Sequence

import plotly.graph_objects as go

from alignment.aligning.learning_curve import CurvePoint
from alignment.aligning.try_several import ContestEntry
from alignment.stats.estimate import Estimate
from alignment.stats.wording import number
from alignment.ui import palette
from alignment.ui.charts.intervals import Mark, whiskers
from alignment.ui.charts.style import GRID, escaped

_SHAPES = ("circle", "square", "diamond", "triangle-up", "x", "star", "triangle-down", "cross", "pentagon")


def contest_chart(
    entries: Sequence[ContestEntry], x_of: Callable[[ContestEntry], float | None], x_title: str
) -> go.Figure:
    """A shape for each model. Each mark bears its entry's number."""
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
            error_y=whiskers([Mark("", entry.kappa, entry.n, "")]),
            hovertext=f"{escaped(entry.title, 60)}: {number(entry.kappa)}, n = {entry.n:,}",
            hoverinfo="text",
            cliponaxis=False,
        )
        for place, entry in enumerate(entries, 1)
        if entry.kappa and x_of(entry) is not None
    ]
    return go.Figure(marks, _layout(x_title, [entry.kappa for entry in entries]))


def curve_chart(points: Sequence[CurvePoint]) -> go.Figure:
    line = go.Scatter(
        x=[point.labels for point in points],
        y=[point.kappa and point.kappa.value for point in points],
        mode="lines+markers",
        line={"color": palette.ALIGNED, "width": 3},
        marker={"size": 16, "color": [palette.ALIGNED if p.labels else palette.ORIGINAL for p in points]},
        error_y=whiskers([Mark("", point.kappa, point.n, "") for point in points]),
        hovertext=[f"{number(point.kappa)}, n = {point.n:,}" for point in points],
        hoverinfo="text",
    )
    figure = go.Figure(line, _layout("Labels taught", [point.kappa for point in points]))
    sizes = [point.labels for point in points]
    return figure.update_xaxes(tickvals=sizes, range=[-0.04 * max(sizes), 1.04 * max(sizes)])


def _layout(x_title: str, kappas: Sequence[Estimate | None]) -> dict[str, object]:
    lowest = min(0, *(kappa.low if kappa else 0 for kappa in kappas))
    return {
        "height": 340,
        "showlegend": False,
        "xaxis": {"title": x_title, "rangemode": "tozero", "zerolinecolor": GRID},
        "yaxis": {"title": "Kappa", "range": [lowest - 0.03, 1.08], "zerolinecolor": GRID},
    }

"""A judge's answers against the labels, trace by trace."""

from collections.abc import Sequence
from itertools import product
from textwrap import wrap

import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from alignment.domain.scale import Scale
from alignment.ui import palette
from alignment.ui.charts.style import GRID, escaped

_CELL = 0.94


def confusion_chart(
    scale: Scale, counts: Sequence[Sequence[float]], titles: tuple[str, str], colour: str
) -> go.Figure:
    """Return the confusion matrix, whose rows and columns are named by `titles`.

    A click gives a cell's number, counted along the rows.
    The cells are bars, because Streamlit reports no clicks on a heatmap.
    """
    size, width = len(counts), len(counts[0])
    cells = list(product(range(size), range(width)))
    names = [*(_name(scale.caption(value), size) for value in scale.values), "Other"][:width]

    def shade(label: int, verdict: int) -> str:
        red, green, blue = hex_to_rgb(colour if label == verdict else palette.NEUTRAL)
        share = counts[label][verdict] / max(1, sum(counts[label]))
        return f"rgba({red}, {green}, {blue}, {0.07 + 0.6 * share:.2f})"

    shown = [(label, verdict) for label, verdict in cells if size <= 10 or counts[label][verdict]]
    bars = go.Bar(
        x=[verdict for _, verdict in shown],
        y=[_CELL] * len(shown),
        base=[label - _CELL / 2 for label, _ in shown],
        width=1 - (1 - _CELL) / 2,
        marker={"color": [shade(*cell) for cell in shown], "cornerradius": 6},
        customdata=[label * width + verdict for label, verdict in shown],
        hovertext=[f"Labelled {names[label]}, judged {names[verdict]}" for label, verdict in shown],
        hoverinfo="text",
        unselected={"marker": {"opacity": 0.6}},
    )
    # Text of its own, since Plotly would take a see-through bar for a dark one and write white on it.
    numbers = go.Scatter(
        x=[verdict for _, verdict in shown],
        y=[label for label, _ in shown],
        text=[f"{counts[label][verdict]:,.1f}".removesuffix(".0") for label, verdict in shown],
        textfont={"size": max(12, 34 - 3 * size)},
        mode="text",
        hoverinfo="skip",
    )
    axis = {"tickvals": list(range(width)), "ticktext": names, "showgrid": False, "zeroline": False}
    layout = {
        "height": min(160 + 50 * size, 900),
        "barmode": "overlay",
        "showlegend": False,
        "xaxis": {**axis, "title": escaped(titles[1]), "range": [-0.5, width - 0.5]},
        "yaxis": {**axis, "title": escaped(titles[0]), "range": [size - 0.5, -0.5], "ticksuffix": " "},
    }
    return go.Figure([bars, numbers], layout)


def _name(answer: str, answers: int) -> str:
    """Return an answer's name, on two lines if there is room: long answers often differ only at the end."""
    if len(answer) <= 18 or answers > 4:
        return escaped(answer, 18)
    first, *rest = wrap(answer, 18)
    return f"{escaped(first)}<br>{escaped(' '.join(rest), 18)}"


def scatter_chart(pairs: Sequence[tuple[float, float]], titles: tuple[str, str], colour: str) -> go.Figure:
    """Return a chart of numeric verdicts against their labels. A perfect judge lies on the line."""
    labels, verdicts = zip(*pairs, strict=True)
    ends = [min(*labels, *verdicts), max(*labels, *verdicts)]
    line = go.Scatter(x=ends, y=ends, mode="lines", line={"color": GRID}, hoverinfo="skip")
    points = go.Scatter(
        x=labels, y=verdicts, mode="markers", marker={"color": colour, "opacity": 0.6}, name=""
    )
    layout = {"xaxis": {"title": escaped(titles[0])}, "yaxis": {"title": escaped(titles[1])}}
    return go.Figure([line, points], {"height": 340, "showlegend": False, **layout})

"""The failure modes' counts, and the curve of new ones."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from alignment.ui.charts.style import escaped
from alignment.ui.palette import EXPERTS, NEGATIVE, NEUTRAL


def counts_chart(counts: Mapping[str, int], ungrouped: int) -> go.Figure:
    bars = [(name, count, NEGATIVE) for name, count in counts.items()]
    bars += [("Not grouped yet", ungrouped, NEUTRAL)] * bool(ungrouped)
    names, values, colours = zip(*bars, strict=True)
    places = list(range(len(bars)))
    bar = go.Bar(x=values, y=places, orientation="h", marker_color=colours, text=values, hoverinfo="skip")
    bar.update(textposition="outside", cliponaxis=False)
    return go.Figure(bar).update_layout(
        height=max(240, 40 + 44 * len(bars)),
        margin={"t": 8},
        xaxis={"title": "Traces", "showticklabels": False, "showgrid": False},
        yaxis={
            "autorange": "reversed",
            "showgrid": False,
            "tickvals": places,
            "ticktext": [escaped(n, 28) for n in names],
        },
    )


def curve_chart(found: Sequence[int]) -> go.Figure:
    line = go.Scatter(y=[0, *found], mode="lines", line={"shape": "hv", "color": EXPERTS, "width": 3})
    return go.Figure(line).update_layout(
        height=240,
        margin={"t": 8},
        xaxis={"title": "Notes, in the order written", "dtick": max(len(found) // 5, 1)},
        yaxis={"title": "Failure modes", "rangemode": "tozero", "dtick": max(max(found) // 5, 1)},
    )

"""The curve of failure modes found, note by note."""

from collections.abc import Sequence

import plotly.graph_objects as go

from alignment.ui.palette import EXPERTS


def curve_chart(found: Sequence[int]) -> go.Figure:
    line = go.Scatter(y=[0, *found], mode="lines", line={"shape": "hv", "color": EXPERTS, "width": 3})
    return go.Figure(line).update_layout(
        height=200,
        margin={"t": 8},
        xaxis={"title": "Notes, in the order written", "dtick": max(len(found) // 5, 1)},
        yaxis={"title": "Failure modes", "rangemode": "tozero", "dtick": max(max(found) // 5, 1)},
    )

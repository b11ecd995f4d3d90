"""False passes against false fails, as the cut of a judge's score moves."""

import plotly.graph_objects as go

from alignment.aligning.errors_by_score_cut import CutErrors
from alignment.ui import palette
from alignment.ui.charts.style import GRID


def cut_chart(errors: CutErrors, chosen: int) -> go.Figure:
    """Return a chart with a point for each outcome. Its `customdata` is the middle cut that gives it."""
    alike: dict[tuple[int, int], list[int]] = {}
    for cut in errors.allowed:
        alike.setdefault(errors.counts(cut), []).append(cut)

    def points(cuts: list[int], name: str, mode: str, color: str, size: int) -> go.Scatter:
        counts = list(map(errors.counts, cuts))
        return go.Scatter(
            x=[fails / len(errors.passed) for _, fails in counts],
            y=[passes / len(errors.failed) for passes, _ in counts],
            customdata=cuts,
            hovertext=[
                f"Cut {c}: false passes {p:,}, false fails {f:,}"
                for c, (p, f) in zip(cuts, counts, strict=True)
            ],
            hoverinfo="text",
            name=name,
            mode=mode,
            marker={"size": size, "color": color},
            line={"color": color},
            unselected={"marker": {"opacity": 1}},
            cliponaxis=False,
        )

    now = errors.cuts[errors.place]
    middles = [cuts[len(cuts) // 2] for cuts in alike.values()]
    marks = [
        points(middles, "Other cuts", "lines+markers", palette.NEUTRAL, 10),
        points([now], f"Now: {now}", "markers", palette.ORIGINAL, 24),
        *([points([chosen], f"Moved: {chosen}", "markers", palette.ALIGNED, 16)] if chosen != now else []),
    ]
    axis = {"tickformat": ".0%", "range": [-0.04, 1.04], "zerolinecolor": GRID}
    xaxis = axis | {"title": f"False fails, of {len(errors.passed):,} passes"}
    yaxis = axis | {"title": f"False passes, of {len(errors.failed):,} failures"}
    return go.Figure(marks, {"height": 360, "xaxis": xaxis, "yaxis": yaxis})

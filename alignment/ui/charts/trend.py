"""The pass rate over time, and the wait for its verdicts."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby, pairwise

import plotly.graph_objects as go

from alignment.stats.estimate import Estimate
from alignment.stats.wording import percent
from alignment.ui import palette
from alignment.workflows.monitoring.trend import Point, Trend

_SERIES = (("As the judge says", palette.ALIGNED), ("Corrected for its errors", palette.EXPERTS))
_FEWEST_FOR_A_BAND = 3
_UNITS = (("Hours", 3600), ("Minutes", 60), ("Seconds", 1))


def rate_chart(trend: Trend) -> go.Figure:
    """No line joins two versions: their raw rates are not comparable."""
    figure, lows = go.Figure(), []
    for place, (version, own) in enumerate(groupby(_by_version(trend.points), key=lambda p: p.version)):
        points = list(own)
        if place:
            start = points[0].time
            figure.add_shape(type="line", x0=start, x1=start, y0=0, y1=1, yref="paper", line_dash="dash")
            figure.update_shapes(line_color=palette.NEUTRAL)
            figure.add_annotation(
                x=start, y=0, yref="paper", text=f" Version {version}", xanchor="left", showarrow=False
            )
        for series, estimates in enumerate(
            ([p.judged.estimate for p in points], [p.corrected for p in points])
        ):
            if known := [(p, e) for p, e in zip(points, estimates, strict=True) if e]:
                _add_line(figure, known, *_SERIES[series])
                lows += [estimate.low for _, estimate in known]
    if trend.baseline:
        shares = trend.baseline.judged, trend.baseline.labelled
        for who, share, (_, colour) in zip(("judge", "labels"), shares, _SERIES, strict=True):
            if share.rate.n:
                name = f"Before release: {who} (n = {share.rate.n:,})"
                figure.add_hline(
                    share.value, line={"color": colour, "dash": "dot"}, name=name, showlegend=True
                )
                lows.append(share.value)
    lowest = max(min(lows, default=0) - 0.05, -0.02)
    yaxis = {"title": "Pass rate", "tickformat": ".0%", "range": [lowest, 1.02], "zeroline": False}
    return figure.update_layout(height=400, yaxis=yaxis, xaxis=_time_axis(trend), showlegend=True)


def lag_chart(trend: Trend) -> go.Figure:
    waits = [(point.time, point.lag_seconds) for point in trend.points if point.lag_seconds is not None]
    longest = max((seconds for _, seconds in waits), default=0)
    unit, size = next((each for each in _UNITS if longest >= 2 * each[1]), _UNITS[-1])
    line = go.Scatter(
        x=[time for time, _ in waits],
        y=[seconds / size for _, seconds in waits],
        mode="lines+markers",
        line={"color": palette.NEUTRAL},
        hovertemplate=f"%{{y:.1f}} {unit.lower()}<extra></extra>",
    )
    yaxis = {"rangemode": "tozero", "title": unit, "zeroline": False}
    return go.Figure(line, {"height": 180, "yaxis": yaxis, "xaxis": _time_axis(trend)})


def _by_version(points: Sequence[Point]) -> list[Point]:
    return sorted(points, key=lambda point: (point.version, point.time))


def _time_axis(trend: Trend) -> dict[str, object]:
    times = sorted({point.time for point in trend.points})
    margin = min((later - earlier for earlier, later in pairwise(times)), default=timedelta(hours=4)) / 2
    return {"type": "date", "range": [times[0] - margin, times[-1] + margin], "showgrid": False}


def _add_line(figure: go.Figure, known: Sequence[tuple[Point, Estimate]], name: str, colour: str) -> None:
    times, estimates = [point.time for point, _ in known], [estimate for _, estimate in known]
    has_band = len(known) >= _FEWEST_FOR_A_BAND
    width = 6 if colour == palette.ALIGNED else 2  # Where the two agree, both still show.
    is_first = all(line.name != name for line in figure.data)
    if has_band:
        figure.add_scatter(
            x=times + times[::-1],
            y=[each.high for each in estimates] + [each.low for each in estimates[::-1]],
            mode="none",
            fill="toself",
            fillcolor=colour,
            opacity=0.16,
            hoverinfo="skip",
            legendgroup=name,
            showlegend=False,
        )
    figure.add_scatter(
        x=times,
        y=[each.value for each in estimates],
        mode="lines+markers",
        name=name,
        legendgroup=name,
        showlegend=is_first,
        line={"color": colour, "width": width},
        marker={"size": 2 * width + 2},
        error_y={
            "visible": not has_band,
            "array": [each.high - each.value for each in estimates],
            "arrayminus": [each.value - each.low for each in estimates],
        },
        hovertext=[f"{percent(e)}, n = {p.judged.n:,}; errors: {p.errors:,}" for p, e in known],
        hoverinfo="text+x",
    )

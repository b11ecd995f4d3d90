"""The pass rate over time, and the app's errors beside it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from statistics import median

import plotly.graph_objects as go

from alignment.monitoring.trend import Trend
from alignment.stats.estimate import Estimate, Rate
from alignment.stats.wording import percent
from alignment.ui import palette
from alignment.ui.charts.intervals import whiskers

_SERIES = (("As the judge says", palette.ALIGNED), ("Corrected for its errors", palette.EXPERTS))
_FEWEST_FOR_A_BAND = 3
_WIDEST_CORRECTION = 0.75  # Wider intervals say next to nothing, and their band would fill the chart.


def has_useful_correction(trend: Trend) -> bool:
    """Tell whether the corrected rate is usually sure enough to show."""
    widths = [point.corrected.high - point.corrected.low for point in trend.points if point.corrected]
    return bool(widths) and median(widths) <= _WIDEST_CORRECTION


def rate_chart(trend: Trend) -> go.Figure:
    """Chart the raw and corrected pass rate. No line joins two versions, whose raw rates differ."""
    figure, lows, shows_correction = go.Figure(), [], has_useful_correction(trend)
    in_order = sorted(trend.points, key=lambda point: (point.version, point.time))
    for place, (version, own) in enumerate(groupby(in_order, key=lambda p: p.version)):
        points = list(own)
        if place:
            start = points[0].time
            figure.add_shape(type="line", x0=start, x1=start, y0=0, y1=1, yref="paper", line_dash="dash")
            figure.update_shapes(line_color=palette.NEUTRAL)
            figure.add_annotation(
                x=start, y=0, yref="paper", text=f" Version {version}", xanchor="left", showarrow=False
            )
        corrected = [p.corrected if shows_correction else None for p in points]
        for series, estimates in enumerate(([p.judged.estimate for p in points], corrected)):
            if figures := [(p.time, p.judged, e) for p, e in zip(points, estimates, strict=True) if e]:
                _add_line(figure, figures, *_SERIES[series])
                lows += [estimate.low for *_, estimate in figures]
    if trend.baseline and (share := trend.baseline.judged).rate.n:
        name, line = f"Before release (n = {share.rate.n:,})", {"color": palette.ALIGNED, "dash": "dot"}
        figure.add_hline(share.value, line=line, name=name, showlegend=True)
        lows.append(share.value)
    lowest = max(min(lows, default=0) - 0.05, -0.02)
    yaxis = {"title": "Pass rate", "tickformat": ".0%", "range": [lowest, 1.02], "zeroline": False}
    return figure.update_layout(height=340, yaxis=yaxis, xaxis=_time_axis(trend), showlegend=True)


def errors_chart(trend: Trend) -> go.Figure:
    figure = go.Figure()
    figures = [(time, rate, rate.estimate) for time, rate in trend.app_errors.items() if rate.estimate]
    _add_line(figure, figures, "Ended in an error", palette.NEUTRAL)
    yaxis = {"title": "The app’s errors", "tickformat": ".0%", "rangemode": "tozero", "zeroline": False}
    return figure.update_layout(height=200, yaxis=yaxis, xaxis=_time_axis(trend), showlegend=False)


def _time_axis(trend: Trend) -> dict[str, object]:
    times = sorted({point.time for point in trend.points} | trend.app_errors.keys())
    margin = min((later - earlier for earlier, later in pairwise(times)), default=timedelta(hours=4)) / 2
    return {"type": "date", "range": [times[0] - margin, times[-1] + margin], "showgrid": False}


def _add_line(
    figure: go.Figure, figures: Sequence[tuple[datetime, Rate, Estimate]], name: str, colour: str
) -> None:
    times, estimates = [time for time, *_ in figures], [estimate for *_, estimate in figures]
    has_band = len(figures) >= _FEWEST_FOR_A_BAND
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
        error_y=whiskers(estimates) | {"visible": not has_band},
        hovertext=[f"{percent(e)}, n = {rate.n:,}" for _, rate, e in figures],
        hoverinfo="text+x",
    )

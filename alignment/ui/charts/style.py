"""One look for every chart: large type for a projector, and colours that suit light and dark alike."""

import html
from collections.abc import Callable

import plotly.graph_objects as go

FONT_SIZE = 16
GRID = "rgba(138, 150, 163, 0.25)"
CLEAR = "rgba(0, 0, 0, 0)"
CONFIG = {"displayModeBar": False}
# Plotly has no colour that follows the theme. Its greys vanish on a dark page, and in a matrix's cells.
_THEME_COLOURS = """<style>
.js-plotly-plot .errorbar path { stroke: currentColor !important; }
.js-plotly-plot .textpoint text { fill: currentColor !important; fill-opacity: 1 !important; }
</style>"""


def escaped(text: object, width: int = 40) -> str:
    """Return users' text, shortened and safe for Plotly, which reads HTML, `%{...}` and `$...$`."""
    short = " ".join(str(text).split())
    short = short if len(short) <= width else short[: width - 1] + "…"
    return html.escape(short, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def styled(figure: go.Figure) -> go.Figure:
    """Give the figure the common look. The text's colour is left to the page's theme."""
    if figure.layout.paper_bgcolor == CLEAR:  # A chart that is kept between redraws is styled only once.
        return figure
    font = {"size": FONT_SIZE}
    axis = {
        "tickfont": font,
        "title": {"font": font},
        "gridcolor": GRID,
        "automargin": True,
        "fixedrange": True,
    }
    return figure.update_layout(
        template="none",
        font=font,
        hoverlabel={"font": font},
        legend={"font": font, "orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        margin={"l": 8, "r": 8, "t": 36, "b": 8} | figure.layout.margin.to_plotly_json(),
        paper_bgcolor=CLEAR,
        plot_bgcolor=CLEAR,
        xaxis=axis,
        yaxis=axis,
    )


def show(figure: go.Figure, alt: str, key: str, on_pick: Callable[[int], None] | None = None) -> None:
    """Draw a chart on the page. Text from users must have gone through `escaped`.

    `on_pick` gets the `customdata` of a bar that was clicked.
    """
    import streamlit as st

    def picked() -> None:
        if on_pick and (points := st.session_state[key].selection.points):
            on_pick(points[-1]["customdata"])

    st.html(_THEME_COLOURS)
    st.plotly_chart(
        styled(figure),
        alt=alt,
        key=key,
        config=CONFIG,
        on_select=picked if on_pick else "ignore",
        selection_mode="points",
    )

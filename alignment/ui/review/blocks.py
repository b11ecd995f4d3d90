"""What a section is made of. Everything here escapes the text that it is given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

import plotly.graph_objects as go

from alignment.aligning.rows import Row


@dataclass(frozen=True)
class TraceGroup:
    """Traces that can be opened together, such as those of one matrix cell."""

    title: str
    rows: Sequence[Row]


@dataclass(frozen=True)
class Chart:
    """A chart with its title and caption. `picks` are what a click on each bar opens."""

    title: str
    figure: go.Figure
    caption: str = ""
    picks: Mapping[int, TraceGroup] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    """One part of a review: the answer in a sentence, the pictures, then the detail as HTML.

    `picks` add to those of the charts. `first` is the one to read before all others.
    """

    lead: str
    charts: Sequence[Chart] = ()
    detail: str = ""
    picks: Sequence[TraceGroup] = ()
    first: TraceGroup | None = None


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(
        f'<tr><th scope="row">{escape(first)}</th>{"".join(f"<td>{escape(cell)}</td>" for cell in rest)}</tr>'
        for first, *rest in rows
    )
    head = "".join(f'<th scope="col">{escape(name)}</th>' for name in header)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if body else ""


def bullets(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f"<ul>{items}</ul>" if items else ""


def paragraph(text: str, kind: str = "r-text") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""

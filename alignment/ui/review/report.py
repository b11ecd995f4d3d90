"""The report: one HTML file that needs no network."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from alignment.aligning.alignments import finished_record
from alignment.aligning.rows import Row
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.review.agenda import is_held_out
from alignment.review.caveats import alerts, effort_sentence
from alignment.review.figures import Figures, figures_of
from alignment.review.meetings import Briefing, Meeting
from alignment.review.minutes import minutes_of
from alignment.review.unblinding import open_trace
from alignment.stats.wording import moment
from alignment.store.connection import Store
from alignment.ui.charts.style import CONFIG, styled
from alignment.ui.review import REVIEW_CSS, sections
from alignment.ui.review.blocks import Chart, Section, bullets, paragraph
from alignment.ui.review.labels_and_verdicts import answers_html, minute_line
from alignment.ui.review.learned import learned
from alignment.ui.trace_view import TRACE_CSS, trace_html

TRACES_OF_EACH_KIND = 5
_WIDTH = 700
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; media-src data:"
)
_CSS = files(__package__).joinpath("report.css").read_text(encoding="utf-8")


def report_html(
    store: Store, judge: JudgeState, briefing: Briefing, meeting: Meeting | None = None, *, figures_only: bool
) -> str:
    """Return the report as HTML.

    `figures_only` leaves out all that could quote a trace: tags, reasons, notes, errors and the prompt.
    """
    figures, title = figures_of(briefing.review), f"Agreement of “{judge.name}”"
    about = f"{store.experiment_name} · {moment(briefing.time_ms)}"
    parts = [
        f"<h1>{escape(title)}</h1>",
        paragraph(briefing.review.question.text),
        paragraph(about + " · Model-labelled" * figures.is_model_labelled, "r-soft"),
        paragraph(f"{figures.headline} {effort_sentence(figures) or ''}", "r-finding"),
        *map(paragraph, () if figures_only else briefing.review.remarks),
        _charts(sections.overview(figures).charts),
    ]
    if found := alerts(figures, may_quote=not figures_only):
        parts.append(f'<div class="r-alerts">{bullets(found)}</div>')
    records = [finished_record(store, run_id)] if (run_id := briefing.review.run_id) else []
    minutes = [
        minute for record in records + ([meeting.record] if meeting else []) for minute in minutes_of(record)
    ]
    if minutes:
        parts += [
            "<h2>Decisions</h2>",
            bullets(minute_line(m, with_text=not figures_only, with_id=True) for m in minutes),
        ]
    if meeting:
        parts += ["<h2>Since the last meeting</h2>", bullets(briefing.changes)]
    parts += _figures(figures, briefing, figures_only)
    if not figures_only:
        if briefing.lesson:
            parts.append(_section("What the judge learned", learned(store, briefing.lesson)))
        parts += _agenda(store, judge, briefing)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><title>{escape(title)}</title>'
        f"<style>{REVIEW_CSS}{TRACE_CSS}{_CSS}</style><script>{get_plotlyjs()}</script></head>"
        f'<body><main class="review">{"".join(parts)}</main></body></html>'
    )


def _figures(figures: Figures, briefing: Briefing, figures_only: bool) -> Iterator[str]:
    yield _section("The raters", sections.raters(figures))
    if figures.counted:
        yield _section("Good enough?", sections.good_enough(figures, briefing.pass_rate))
        yield _section("Mistakes", sections.mistakes(figures), side_by_side=len(figures.scale.values) <= 5)
        yield _section("All figures", sections.all_figures(figures))
    for cut in figures.cuts:
        if not (figures_only and cut.is_tag):
            yield _section(f"Slices: {cut.title}", sections.sliced(figures, cut.title))
    if len(briefing.history) > 1:
        yield _section("Versions", sections.versions(briefing.history))
    yield _section("Fine print", sections.trust(figures))


def _section(title: str, section: Section, *, side_by_side: bool = False) -> str:
    charts = _charts(section.charts, len(section.charts) if side_by_side else 1)
    return f"<h2>{escape(title)}</h2>{paragraph(section.lead, 'r-lead')}{charts}{section.detail}"


def _charts(charts: Sequence[Chart], across: int = 1) -> str:
    def drawn(chart: Chart) -> str:
        figure = go.Figure(styled(chart.figure)).update_layout(width=_WIDTH // across, font_color="#17212B")
        plot = figure.to_html(full_html=False, include_plotlyjs=False, config=CONFIG)
        caption = paragraph(chart.caption, "r-soft")
        return f"<figure><figcaption>{escape(chart.title)}</figcaption>{plot}{caption}</figure>"

    return f'<div class="r-charts">{"".join(map(drawn, charts))}</div>'


def _agenda(store: Store, judge: JudgeState, briefing: Briefing) -> Iterator[str]:
    """Yield the agenda's first traces. Held-out verdicts stay out, so they can measure later candidates."""
    agenda = briefing.agenda
    lists = {
        "Flagged by raters": agenda.flagged,
        "Where raters disagree": agenda.disputed,
        "The judge's mistakes on the teach side": agenda.teach_mistakes,
    }
    for title, rows in lists.items():
        if rows:
            yield f"<h2>{title}</h2>"
        for place, row in enumerate(rows[:TRACES_OF_EACH_KIND], 1):
            yield f"<h3>{place} of {len(rows):,}: {escape(row.trace_id)}</h3>"
            yield _trace(store, judge, briefing, row)


def _trace(store: Store, judge: JudgeState, briefing: Briefing, row: Row) -> str:
    try:
        *earlier, case = open_trace(store, judge, row, with_verdicts=not is_held_out(row))
    except SamepageError as error:
        return paragraph(str(error))
    answers = answers_html(briefing.review, row, briefing.agenda.flags, with_verdicts=not is_held_out(row))
    return answers + trace_html(case, judge.reads, earlier)

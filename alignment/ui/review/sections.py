"""A review's figures as sections. They are cached, since building a chart takes longer than a redraw may."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from alignment.aligning.rows import Row, is_broken, is_fixed
from alignment.domain.scale import Value
from alignment.review import caveats
from alignment.review.agenda import is_held_out, is_mistake
from alignment.review.figures import Figures
from alignment.review.pass_rate import AppPassRate
from alignment.review.review import Review
from alignment.review.version_history import Measured
from alignment.stats import wording
from alignment.stats.agreement import Agreement
from alignment.stats.alt_test import MIN_TRACES
from alignment.stats.false_passes import limit_interval
from alignment.stats.raters import TENTATIVE_ALPHA
from alignment.stats.rows import is_ordered
from alignment.stats.wording import counted, number, percent, share
from alignment.ui import palette
from alignment.ui.charts.intervals import Mark, bar_chart, line_chart
from alignment.ui.charts.matrix import confusion_chart, scatter_chart
from alignment.ui.review.blocks import Chart, Section, TraceGroup, bullets, paragraph, table

_CACHED = 32
_TOP_HEIGHT = 240
_MOST_PAIRS = 30


def colours(review: Review) -> tuple[str, ...]:
    return (palette.ORIGINAL, palette.ALIGNED) if review.is_paired else (palette.ALIGNED,) * len(review.names)


def labels_title(figures: Figures) -> str:
    return "Model-labelled" if figures.is_model_labelled else "Experts"


@lru_cache(_CACHED)
def overview(figures: Figures) -> Section:
    judges = _judges(figures) if figures.counted else []
    kappas = [Mark(name, judge.kappa, judge.n, colour) for name, judge, colour in judges]
    caption = "0 is guessing and 1 is perfect. Whiskers are 95% intervals."
    if figures.comparison and figures.comparison.confidence > 0.95:
        caption += " The gain's interval is wider, to allow for repeated looks."
    if (raters := figures.raters).n:
        kappas.append(Mark(labels_title(figures), raters.alpha, raters.n, palette.EXPERTS))
        caption += f" “{labels_title(figures)}” is how well the raters agree with each other (alpha)."
    charts = []
    if kappas:
        figure = bar_chart(kappas, as_percent=False, height=_TOP_HEIGHT)
        charts.append(Chart("Kappa: agreement beyond luck", figure, caption))
    if judges and figures.scale.values:
        charts.append(_rates_chart(figures))
    return Section(figures.headline, charts)


@lru_cache(_CACHED)
def mistakes(figures: Figures) -> Section:
    wrong = figures.where(is_mistake)
    picks = [TraceGroup(f"Where {figures.review.subject} differs from the label", wrong)]
    lead = f"{figures.review.subject} differs from the label on {len(wrong):,} of {len(figures.counted):,}."
    if found := figures.comparison:
        fixed = counted(found.fixed, figures.review.noun)
        lead = f"{figures.review.subject} fixed {fixed} and broke {found.broken:,}."
        picks += [
            TraceGroup("Fixed", figures.where(is_fixed)),
            TraceGroup("Broken", figures.where(is_broken)),
        ]
    every = (*figures.review.rows, *figures.review.uncounted)
    free = TraceGroup(
        "Teach-side mistakes", [row for row in every if is_mistake(row) and not is_held_out(row)]
    )
    charts = [_matrix(figures, place) for place in range(len(figures.judges))]
    return Section(lead, charts, picks=[free, *picks], first=free if free.rows else None)


@lru_cache(_CACHED)
def all_figures(figures: Figures) -> Section:
    scale, rate = figures.scale, partial(share, noun=figures.review.noun)
    lines: list[tuple[str, Callable[[Agreement], str]]] = [
        ("Kappa, weighted" if is_ordered(scale) else "Kappa", lambda judge: number(judge.kappa)),
        ("Agreement", lambda judge: percent(judge.accuracy)),
        ("Always the commonest answer", lambda judge: rate(judge.baseline)),
    ]
    if scale.negatives:
        lines += [
            ("False passes", lambda j: rate(j.false_pass)),
            ("False fails", lambda j: rate(j.false_fail)),
        ]
    if is_ordered(scale):
        lines += [
            ("Mean error", lambda judge: number(judge.mean_error)),
            ("Rank correlation", lambda judge: number(judge.rank_correlation)),
        ]
    rows = [[title, *map(cell, figures.judges)] for title, cell in lines]
    for place, name in enumerate(map(scale.caption, scale.values)):
        rows.append([f"Recall of “{name}”", *(rate(judge.recall[place]) for judge in figures.judges)])
        rows.append([f"Precision of “{name}”", *(rate(judge.precision[place]) for judge in figures.judges)])
    detail = table(["Figure", *figures.review.names], rows)
    if (found := figures.comparison) and found.mcnemar_p is not None:
        detail += paragraph(f"McNemar's exact p is {found.mcnemar_p:.2g}. It decides nothing here.", "r-soft")
    return Section(f"Every figure, on {counted(len(figures.counted), figures.review.noun)}.", detail=detail)


@lru_cache(_CACHED)
def good_enough(figures: Figures, pass_rate: AppPassRate | None) -> Section:
    test, shared = figures.alt_test(), counted(MIN_TRACES, figures.review.noun)
    stand_in = (
        caveats.stand_in_sentence(figures, test)
        if test
        else f"To learn whether it can stand in for a rater, have several label the same {shared}."
    )
    detail = bullets([*([caveats.pass_rate_sentence(pass_rate)] if pass_rate else []), stand_in])
    contests = (
        [c.rater, share(c.advantage), "Yes" if c.won else "No"] for c in (test.contests if test else ())
    )
    detail += table(["Rater", "The judge did at least as well", "It kept up with them"], contests)
    charts = []
    # Without a limit to draw, this would only repeat the overview.
    if figures.scale.negatives and (limit := figures.review.tolerable):
        marks = [
            Mark(name, limit_interval(judge.false_pass), judge.false_pass.n, colour)
            for name, judge, colour in _judges(figures)
        ]
        figure = bar_chart(marks, as_percent=True, height=90 + 55 * len(marks))
        figure.update_layout(margin_t=28)  # Room for the line's name.
        figure.add_vline(limit, line={"color": palette.NEGATIVE, "dash": "dash"})
        figure.add_annotation(x=limit, y=1, yref="paper", yanchor="bottom", text="Limit", showarrow=False)
        caption = "Whiskers are the 99% intervals on which the limit is judged."
        charts.append(Chart("False passes: failures that the judge lets through", figure, caption))
    return Section(caveats.tolerance_sentence(figures), charts, detail)


@lru_cache(_CACHED)
def raters(figures: Figures) -> Section:
    lead = wording.raters_sentence(figures.raters, figures.review.noun)
    if not figures.raters.n:
        return Section(lead, detail=paragraph("To find out, ask a second rater to label some of the same."))
    pairs = sorted(figures.rater_pairs, key=lambda pair: -pair.matches.n)
    rows = ([f"{p.first} and {p.second}", share(p.matches), number(p.kappa)] for p in pairs[:_MOST_PAIRS])
    more = f" The {_MOST_PAIRS} pairs with most in common are shown." * (len(pairs) > _MOST_PAIRS)
    custom = f"By custom, an alpha of 0.8 is good and {TENTATIVE_ALPHA} is the least to rely on.{more}"
    return Section(lead, detail=table(["Raters", "Agreement", "Kappa"], rows) + paragraph(custom, "r-soft"))


@lru_cache(_CACHED)
def sliced(figures: Figures, cut: str) -> Section:
    parts, review = figures.slices[cut], figures.review
    marks = [
        Mark(part.title, judge.accuracy, judge.n, colour, name)
        for part in parts
        for name, judge, colour in zip(review.names, part.judges, colours(review), strict=True)
    ]
    picks = {place: TraceGroup(f"{cut}: {part.title}", part.rows) for place, part in enumerate(parts)}
    figure = bar_chart(marks, as_percent=True, height=90 + 30 * len(marks) + 12 * len(parts))
    rows = (
        [part.title + " (worse)" * part.lost, f"{len(part.rows):,}", *(number(j.kappa) for j in part.judges)]
        for part in parts
    )
    detail = table([cut, "n", *(f"Kappa, {name}" for name in review.names)], rows)
    if cut == "Reply length":
        detail += paragraph(caveats.length_sentence(figures))
    if lost := [f"“{part.title}”" for part in parts if part.lost]:
        lead = f"{review.subject} is clearly worse on {' and '.join(lost)}."
    else:
        lowest = min(parts, key=lambda part: accuracy.value if (accuracy := part.judges[-1].accuracy) else 1)
        lead = "No slice is clearly worse. " * review.is_paired + (
            f"Agreement is lowest on “{lowest.title}”: {percent(lowest.judges[-1].accuracy)} "
            f"of {counted(len(lowest.rows), review.noun)}."
        )
    return Section(lead, [Chart(f"Agreement by slice ({cut})", figure, picks=picks)], detail)


@lru_cache(_CACHED)
def versions(history: tuple[Measured, ...]) -> Section:
    if not any(each.n for each in history):
        return Section("No version has verdicts to compare with the labels yet.")
    marks = [
        Mark(each.title, each.kappa, each.n, palette.ALIGNED if each.is_version else palette.NEUTRAL)
        for each in history
    ]
    chart = Chart("Kappa of each judge", line_chart(marks, [each.is_version for each in history]))
    rows = (
        [each.title, f"{each.n:,}", f"{each.missing:,}", percent(each.accuracy), number(each.kappa)]
        for each in history
    )
    lead = "Every judge of this name, on the labels that none of them was taught."
    return Section(
        lead, [chart] * (len(history) > 1), table(["Judge", "n", "No verdict", "Agreement", "Kappa"], rows)
    )


@lru_cache(_CACHED)
def trust(figures: Figures) -> Section:
    return Section("What these figures rest on.", detail=bullets(caveats.caveats(figures)))


def _judges(figures: Figures) -> list[tuple[str, Agreement, str]]:
    return list(zip(figures.review.names, figures.judges, colours(figures.review), strict=True))


def _rates_chart(figures: Figures) -> Chart:
    marks = []
    for name, judge, colour in _judges(figures):
        marks.append(Mark("Agreement", judge.accuracy, judge.n, colour, name))
        if figures.scale.negatives:
            for title, rate in (("False passes", judge.false_pass), ("False fails", judge.false_fail)):
                marks.append(Mark(title, rate.estimate, rate.n, colour, name))
    if not figures.scale.negatives:
        baseline = figures.judges[0].baseline
        marks = [replace(mark, row=mark.series, series="") for mark in marks]
        marks.append(Mark("Commonest answer", baseline.estimate, baseline.n, palette.NEUTRAL))
    title = "Agreement, and the two kinds of mistake" if figures.scale.negatives else "Exact agreement"
    return Chart(
        title, bar_chart(marks, as_percent=True, height=_TOP_HEIGHT), caveats.baseline_sentence(figures)
    )


def _matrix(figures: Figures, place: int) -> Chart:
    (name, judge, colour), scale = _judges(figures)[place], figures.scale
    cells: defaultdict[tuple[Value, Value], list[Row]] = defaultdict(list)
    for row in figures.counted:
        verdict = row.aligned if place == len(figures.judges) - 1 else row.original
        if verdict and row.value is not None:
            cells[row.value, verdict.value].append(row)
    titles = labels_title(figures), "Judge"
    if not scale.values:
        pairs = [(float(label), float(verdict)) for label, verdict in cells]
        return Chart(name, scatter_chart(pairs, titles, colour))
    picks: dict[int, TraceGroup] = {}
    for (label, answer), rows in cells.items():
        column, verdict_text = len(scale.values), "something else"
        if answer in scale.values:
            column, verdict_text = scale.values.index(answer), f"“{scale.caption(answer)}”"
        cell = scale.values.index(label) * len(judge.confusion[0]) + column
        earlier = picks[cell].rows if cell in picks else ()
        picks[cell] = TraceGroup(
            f"Labelled “{scale.caption(label)}”, and {name} said {verdict_text}", [*earlier, *rows]
        )
    caption = (
        f"Weighted: the counts that as many random {figures.review.noun}s would give." * figures.is_weighted
    )
    return Chart(
        name,
        confusion_chart(scale, judge.confusion, titles, colour),
        caption,
        picks=dict(sorted(picks.items())),
    )

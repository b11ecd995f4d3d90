"""One trace's labels and verdicts, side by side, and the lines of a meeting's minutes."""

from collections.abc import Sequence
from html import escape

from alignment.aligning.rows import Row
from alignment.domain.flags import Flag
from alignment.review.minutes import CAPTIONS, Act, Minute
from alignment.review.review import Review
from alignment.stats.wording import moment
from alignment.ui import palette
from alignment.ui.review.blocks import paragraph
from alignment.ui.review.sections import colours
from alignment.ui.text import flag_title

_RULINGS = (Act.JUDGE_WRONG, Act.LABEL_WRONG, Act.GUIDANCE_UNCLEAR)


def answers_html(review: Review, row: Row, flags: Sequence[Flag], *, with_verdicts: bool) -> str:
    """Return a card for the labels on this row, and one for each judge's verdict."""
    scale, is_split = review.question.scale, len({label.value for label in row.labels}) > 1
    by_rater = [
        (
            label.rater + " (settled)" * label.is_adjudication,
            f"{scale.caption(label.value)}. {label.rationale}"
            if is_split or not label.rationale
            else label.rationale,
        )
        for label in row.labels
    ]
    by_rater += [(f.rater, f"{flag_title(f)}. {f.rationale}") for f in flags if f.trace_id == row.trace_id]
    reasons = "".join(f'<p class="r-text"><b>{escape(who)}:</b> {escape(text)}</p>' for who, text in by_rater)
    title = "Model-labelled" if any(label.is_model_labelled for label in row.labels) else "Experts"
    answer = ("Tied" if row.labels else "No label") if row.value is None else scale.caption(row.value)
    cards = [_card(title, answer, reasons, palette.EXPERTS)]
    verdicts = (row.original, row.aligned) if review.is_paired else (row.aligned,)
    if not with_verdicts and review.names:
        why = paragraph("So that you can settle it blind.", "r-soft")
        cards.append(_card("Verdicts", "Hidden", why, palette.NEUTRAL))
    for name, verdict, colour in zip(
        review.names, verdicts if with_verdicts else (), colours(review), strict=False
    ):
        if verdict:
            cards.append(_card(name, scale.caption(verdict.value), paragraph(verdict.rationale), colour))
        elif row.error:
            cards.append(_card(name, "No verdict", paragraph(row.error, "r-soft"), colour))
        else:
            cards.append(paragraph(f"{name}: not run on this one.", "r-soft"))
    return f'<div class="r-cards">{"".join(cards)}</div>'


def minute_line(
    minute: Minute, *, with_text: bool = True, with_trace: bool = True, with_id: bool = False
) -> str:
    """Return one entry of the minutes as a sentence."""
    version = f" as version {minute.about}" if minute.act in (Act.ADOPT, Act.ROLL_BACK) else ""
    line = f"{CAPTIONS[minute.act]}{version} ({minute.by}, {moment(minute.time_ms)})."
    quoted = (
        f"On “{minute.preview}”{f' ({minute.about})' * with_id}." if minute.preview and with_text else None
    )
    trace = (quoted or f"Trace {minute.about}.") * (with_trace and minute.act in _RULINGS)
    return " ".join(filter(None, (line, minute.text * with_text, trace)))


def _card(title: str, answer: str, body: str, colour: str) -> str:
    head = f'<div class="r-head">{paragraph(title, "r-soft")}{paragraph(answer, "r-answer")}</div>'
    reasons = f'<div class="r-said" tabindex="0">{body}</div>'
    return f'<div class="r-card" style="--r-colour:{colour}">{head}{reasons}</div>'

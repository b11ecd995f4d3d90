"""What an alignment taught the judge: its guidelines, the labels behind them, and its new prompt."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from html import escape

from alignment.aligning.alignments import stored_alignment
from alignment.aligning.prompts import read_prompt
from alignment.aligning.rows import Row
from alignment.domain.scale import Scale
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui.review.blocks import Section, TraceGroup, bullets, paragraph

_REASONS_SHOWN = 5


def learned(store: Store, run_id: str | None) -> Section:
    """Return the section on what this alignment taught the judge."""
    if run_id is None:
        return Section("No alignment made this judge, so it has learned nothing from the labels.")
    alignment = stored_alignment(store, run_id)
    prompt, scale = read_prompt(store, alignment.judge, run_id), alignment.question.scale
    items, picks = [], []
    for place, guideline in enumerate(prompt.guidelines if alignment.changed else (), 1):
        rows = prompt.rows_behind(guideline)
        items.append(f"<li><p><b>{escape(guideline.text)}</b></p>{_labels_behind(rows, scale)}</li>")
        picks.append(TraceGroup(f"Behind guideline {place}", rows))
    picks.append(
        TraceGroup("Its examples", [prompt.rows[e] for e in alignment.example_ids if e in prompt.rows])
    )
    detail = f"<ol>{''.join(items)}</ol>" if items else ""
    old, new = alignment.original.instructions, alignment.candidate.instructions
    if old == new:
        detail += paragraph("Its prompt is unchanged.")
    else:
        detail += paragraph(f"Its prompt, against that of version {alignment.original_version}:")
        detail += _difference(old, new)
    return Section(alignment.summary, detail=detail, picks=picks)


def _difference(old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    lines = []
    for change, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        is_same = change == "equal"
        lines += [("span" if is_same else "del", line) for line in before[start:end]]
        lines += [] if is_same else [("ins", line) for line in after[new_start:new_end]]
    return f'<div class="r-diff">{"".join(f"<{tag}>{escape(line)}</{tag}>" for tag, line in lines)}</div>'


def _labels_behind(rows: Sequence[Row], scale: Scale) -> str:
    reasons = [
        f"{scale.caption(label.value)}, by {label.rater}: {label.rationale or 'no reason given.'}"
        for row in rows
        for label in row.labels
        if label.value == row.value
    ]
    if more := reasons[_REASONS_SHOWN:]:
        reasons[_REASONS_SHOWN:] = [f"And {counted(len(more), 'more label')}."]
    return f'<div class="r-soft">{bullets(reasons)}</div>'

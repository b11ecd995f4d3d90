"""The rows behind a review's figures, as a spreadsheet. It holds no trace text and no rationales."""

from datetime import UTC, datetime

from alignment.aligning.finding import values_of
from alignment.aligning.retired_labels import retire_draw
from alignment.aligning.rows import Row, has_model_labels
from alignment.domain.label import own_answers
from alignment.files.spreadsheets import spreadsheet
from alignment.judging.judges import JudgeState
from alignment.review.agenda import is_held_out
from alignment.review.figures import figures_of
from alignment.review.review import Review
from alignment.stats.raters import Ratings
from alignment.store.connection import Store


def rows_sheet(store: Store, judge: JudgeState, review: Review, extension: str) -> bytes:
    """Return the rows as a "csv" or "xlsx" file. Those that are `counted` enter the figures by `weight`.

    It tells which held-out traces a judge got wrong, so it retires their draw for later edits.
    """
    retire_draw(store, judge, {row.group for row in review.rows if row.original or row.aligned})
    counted = figures_of(review).weights
    ratings = [own_answers(row.labels) for row in review.rows]
    raters = sorted({rater for trace in ratings for rater in trace})
    header = ["trace_id", "group", "side", "time", "counted", "model_labelled", "consensus", "before_opening"]
    header += [f"verdict: {name}" for name in review.names]
    header += [*(f"label: {rater}" for rater in raters), "weight"]
    groups = {group: place for place, group in enumerate(sorted({row.group for row in review.rows}), 1)}

    def cells(row: Row, answers: Ratings) -> list[object]:
        verdicts = (row.original, row.aligned)[2 - len(review.names) :]
        return [
            row.trace_id,
            groups[row.group],
            "held out" if is_held_out(row) else "teach",
            datetime.fromtimestamp(row.time_ms / 1000, UTC).isoformat(timespec="seconds"),
            row.trace_id in counted,
            has_model_labels([row]),
            row.value,
            row.before_opening,
            *values_of(verdicts),
            *map(answers.get, raters),
            counted.get(row.trace_id),
        ]

    return spreadsheet(extension, header, map(cells, review.rows, ratings))

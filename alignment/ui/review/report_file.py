"""Writing the report to a file, for the command and the Python API."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from alignment.errors import SamepageError
from alignment.judging.judges import JudgeOrName, find_judge
from alignment.review import meetings
from alignment.review.current_alignment import review_chosen
from alignment.review.figures import figures_of
from alignment.review.pass_rate import list_ahead
from alignment.review.spreadsheet import rows_sheet
from alignment.store.connection import Store


@dataclass(frozen=True)
class Reported:
    """The files that `report` wrote, and the finding that leads them."""

    path: Path
    rows: Path | None
    headline: str


def report(
    store: Store,
    name: JudgeOrName,
    path: str | PathLike[str] | None = None,
    *,
    rows: str | PathLike[str] | None = None,
    figures_only: bool = False,
    run_id: str | None = None,
    meeting_id: str | None = None,
    source: str | None = None,
    against: str | None = None,
) -> Reported:
    """Write one HTML file from stored verdicts, by default on what the Agreement screen opens on."""
    from alignment.ui.review.report import report_html

    if sum(map(bool, (run_id, meeting_id, source or against))) > 1:
        raise SamepageError("Choose one of an alignment's run, a meeting and a source.")
    sheet = Path(rows) if rows else None
    if sheet and sheet.suffix.lower() not in (".csv", ".xlsx"):
        raise SamepageError(f"The rows go into a .csv or .xlsx file, not '{sheet.name}'.")
    store = store.fresh()
    judge = find_judge(store, name)
    meeting = meetings.load_meeting(store, judge.name, meeting_id) if meeting_id else None
    if meeting:
        briefing = meeting.briefing
    else:
        list_ahead(store, judge)
        briefing = meetings.brief(store, judge, review_chosen(store, judge, run_id, source, against))
    written = Path(path or re.sub(r'[\x00-\x1f/\\:*?"<>|.]', "_", judge.name) + "-report.html")
    written.write_text(report_html(store, judge, briefing, meeting, figures_only=figures_only), "utf-8")
    if sheet:
        sheet.write_bytes(rows_sheet(store, judge, briefing.review, sheet.suffix[1:].lower()))
    return Reported(written, sheet, figures_of(briefing.review).headline)

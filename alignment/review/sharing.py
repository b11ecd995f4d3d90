"""Sharing a meeting with the experts, who otherwise never see a verdict or another's label."""

from alignment.aligning.retired_labels import retire_draw
from alignment.judging.judges import find_judge
from alignment.progress import Progress, silent
from alignment.review.meetings import MEETING, load_meeting
from alignment.review.unblinding import flag_unblinding
from alignment.store import index, runs
from alignment.store.connection import Store
from alignment.store.runs import Record

_SHARED = "shared"


def share_meeting(store: Store, name: str, meeting_id: str, progress: Progress = silent) -> None:
    """Let experts read the meeting. Its verdicts count as opened from now on, whether or not anyone looks."""
    store = store.fresh()
    judge, meeting = find_judge(store, name), load_meeting(store, name, meeting_id)
    review = meeting.briefing.review
    shown = {row.trace_id: row.group for row in (*review.rows, *review.newer) if row.original or row.aligned}
    retire_draw(store, judge, shown.values())
    traces = [trace for trace in index.trace_infos(store, name) if trace.trace_id in shown]
    for done, trace in enumerate(traces):
        progress("Marking its traces as seen", done, len(traces))
        flag_unblinding(store, judge, trace)
    runs.update(store, meeting.record, {_SHARED: "true"})


def stop_sharing(store: Store, name: str, meeting_id: str) -> None:
    runs.update(store, load_meeting(store.fresh(), name, meeting_id).record, {_SHARED: "false"})


def shared_meetings(store: Store) -> list[Record]:
    """Return the runs of the meetings that experts may read, the newest first."""
    return [record for record in runs.find(store, MEETING) if record.tags.get(_SHARED) == "true"]

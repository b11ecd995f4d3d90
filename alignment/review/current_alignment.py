"""Which of a judge's alignments matters now. Home, Agreement, the meeting and the report all ask here."""

from alignment.aligning.alignments import Alignment, finished_records, load_alignment
from alignment.judging.judges import JudgeState
from alignment.review.minutes import Act, minutes_of
from alignment.review.review import Review, review_alignment, review_verdicts
from alignment.stats.comparison import Finding
from alignment.store import registry
from alignment.store.connection import Store
from alignment.store.runs import Record

_ORDER = (Finding.BETTER, Finding.INCONCLUSIVE, Finding.WORSE)


def alignments_of_live(store: Store, judge: JudgeState) -> list[Record]:
    """Return the finished alignments with the live version as one of their judges, the newest first."""
    live = judge.live.definition.digest if judge.live else None
    return [
        record
        for record in finished_records(store, judge.name)
        if live in (record.tags["original"], record.tags["candidate"])
    ]


def waiting_candidates(store: Store, judge: JudgeState) -> list[Alignment]:
    """Return the candidates that could replace the live version and await a decision, on today's labels.

    Those found better lead, and among equals the newest.
    """
    runs_of: dict[str, list[Record]] = {}
    for record in alignments_of_live(store, judge):
        if judge.live and record.tags["candidate"] != judge.live.definition.digest:
            runs_of.setdefault(record.tags["candidate"], []).append(record)
    was_live = {version.definition.digest for version in registry.versions(store, judge.name)}
    waiting = [
        load_alignment(store, records[0].run_id)
        for candidate, records in runs_of.items()
        if _is_undecided(records, was_live=candidate in was_live)
    ]
    return sorted(waiting, key=lambda each: _ORDER.index(each.comparison.finding))


def review_chosen(
    store: Store, judge: JudgeState, run_id: str | None, source: str | None, against: str | None
) -> Review:
    """Review what is named, else a waiting candidate, else the live version.

    The live version is shown in its alignment until it has labels that this alignment does not measure.
    """
    if run_id:
        return review_alignment(store, judge, run_id)
    if not (source or against) and (waiting := waiting_candidates(store, judge)):
        return review_alignment(store, judge, waiting[0].run_id)
    verdicts = review_verdicts(store, judge, source, against)
    if source or against or not (records := alignments_of_live(store, judge)):
        return verdicts
    made_it = (r for r in records if judge.live and r.tags["original"] != judge.live.definition.digest)
    aligned = review_alignment(store, judge, next(made_it, records[0]).run_id)
    measured = {row.trace_id for row in (*aligned.rows, *aligned.uncounted)}
    others = (row for row in verdicts.rows if row.trace_id not in measured)
    has_more = aligned.newer or any(
        row.aligned or (row.value is not None and not row.error) for row in others
    )
    return verdicts if has_more else aligned


def _is_undecided(records: list[Record], *, was_live: bool) -> bool:
    """`records` are the runs that gave one candidate, the newest first. A new run reopens the decision."""
    minutes = [minute for record in records for minute in minutes_of(record)]
    if since := [minute for minute in minutes if minute.time_ms > records[0].time_ms]:
        return max(since, key=lambda minute: minute.id).act is Act.LABEL_MORE
    return bool(minutes) or not was_live

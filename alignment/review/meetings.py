"""Meetings. One is stored when it starts, so that its link shows the same figures ever after."""

from dataclasses import dataclass

from alignment.aligning.alignments import finished_records
from alignment.clock import now_ms
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState, evidence_for, find_judge
from alignment.review.agenda import Agenda, draw_up_agenda
from alignment.review.current_alignment import waiting_candidates
from alignment.review.figures import figures_of
from alignment.review.minutes import CAPTIONS, Act, Minute, draft_minute, minutes_of, store_minute
from alignment.review.pass_rate import AppPassRate, app_pass_rate, list_ahead
from alignment.review.review import Review, review_alignment, review_verdicts
from alignment.review.version_history import Measured, history
from alignment.stats.wording import counted, moment, number
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

MEETING = "meeting"


@dataclass(frozen=True)
class Briefing:
    """All that a meeting or a report shows. `lesson` is the alignment that made the judge under review."""

    time_ms: int
    review: Review
    agenda: Agenda
    pass_rate: AppPassRate | None
    history: tuple[Measured, ...]
    lesson: str | None
    live_version: int | None
    labelled: int
    changes: tuple[str, ...]


@dataclass(frozen=True)
class Meeting:
    record: Record
    briefing: Briefing

    @property
    def id(self) -> str:
        return self.record.run_id


def review_due(store: Store, judge: JudgeState) -> Review:
    """Review a candidate that awaits a decision, else the judge as it is."""
    waiting = waiting_candidates(store, judge)
    return review_alignment(store, judge, waiting[0].run_id) if waiting else review_verdicts(store, judge)


def lesson_of(store: Store, judge: JudgeState, review: Review) -> str | None:
    if review.run_id or judge.live is None or review.source != f"v{judge.live.number}":
        return review.run_id
    live = judge.live.definition.digest
    records = finished_records(store, judge.name)
    return next((r.run_id for r in records if r.tags["candidate"] == live != r.tags["original"]), None)


def brief(store: Store, judge: JudgeState, review: Review) -> Briefing:
    labelled = len(evidence_for(store, judge).labelled)
    return Briefing(
        time_ms=now_ms(),
        review=review,
        agenda=draw_up_agenda(store, judge, review),
        pass_rate=app_pass_rate(store, judge, review.source),
        history=history(store, judge),
        lesson=lesson_of(store, judge, review),
        live_version=judge.live.number if judge.live else None,
        labelled=labelled,
        changes=changes(store, judge, labelled),
    )


def start_meeting(store: Store, name: str) -> Meeting:
    store = store.fresh()
    judge = find_judge(store, name)
    list_ahead(store, judge)
    briefing = brief(store, judge, review_due(store, judge))
    return Meeting(runs.save(store, MEETING, name, f"Meeting on {name}", briefing), briefing)


def meeting_records(store: Store, name: str) -> list[Record]:
    """Return the runs of the judge's meetings, the newest first."""
    return [record for record in runs.find(store, MEETING, name) if record.is_finished]


def load_meeting(store: Store, name: str, meeting_id: str) -> Meeting:
    record = next((record for record in meeting_records(store, name) if record.run_id == meeting_id), None)
    if record is None:
        raise SamepageError(f"The judge '{name}' has no meeting {meeting_id}.")
    return Meeting(record, runs.read(store, record, f"{MEETING}.json", Briefing))


def changes(store: Store, judge: JudgeState, labelled: int) -> tuple[str, ...]:
    """Say what has happened since the last meeting."""
    noun = unit_noun(judge.reads)
    if not (earlier := meeting_records(store, judge.name)):
        return (f"This is the first meeting, with {counted(labelled, f'labelled {noun}')}.",)
    last = load_meeting(store, judge.name, earlier[0].run_id).briefing
    found = [f"It was on {moment(last.time_ms)}."]
    if labelled != last.labelled:
        found.append(f"{labelled - last.labelled:+,} labelled {noun}s, now {labelled:,}.")
    if (then := figures_of(last.review)).counted:
        measured = f"{number(then.judges[-1].kappa)} on {counted(len(then.counted), noun)}"
        found.append(f"{last.review.subject} then had kappa {measured}.")
    if judge.live and judge.live.number != last.live_version:
        found.append(f"Version {judge.live.number} went live.")
    if judge.question.version != last.review.question.version:
        found.append(f"The guidance is now at version {judge.question.version}.")
    records = finished_records(store, judge.name)
    if aligned := sum(record.time_ms > last.time_ms for record in records):
        found.append(f"The judge was aligned {counted(aligned, 'time')}.")
    decided = (minute for record in records for minute in minutes_of(record) if minute.time_ms > last.time_ms)
    found += [f"{CAPTIONS[m.act]} by {m.by}." for m in sorted(decided, key=lambda minute: minute.id)]
    return tuple(found)


def add_action(store: Store, meeting: Meeting, text: str, by: str | None) -> Minute:
    if not (minute := draft_minute(Act.ACTION, by, text)).text:
        raise SamepageError("Write what is to be done, and by whom.")
    return store_minute(store, meeting.record, minute)


def close_action(store: Store, meeting: Meeting, action: Minute, by: str | None) -> None:
    store_minute(store, meeting.record, draft_minute(Act.ACTION_DONE, by, action.text, action.id))


def open_actions(store: Store, name: str, meeting: Meeting | None = None) -> list[Minute]:
    """Return the actions that no meeting has closed, up to and including this one."""
    records = [r for r in meeting_records(store, name) if not meeting or r.time_ms <= meeting.record.time_ms]
    minutes = [minute for record in reversed(records) for minute in minutes_of(record)]
    done = {minute.about for minute in minutes if minute.act is Act.ACTION_DONE}
    return [minute for minute in minutes if minute.act is Act.ACTION and minute.id not in done]

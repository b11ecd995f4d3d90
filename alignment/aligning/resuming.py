"""Alignments and scoring that another process began: still running there, or interrupted."""

from functools import partial

from alignment.aligning import aligning
from alignment.aligning.alignment_runs import CONTEST, CURVE
from alignment.aligning.sampling import SETTLING
from alignment.jobs import Job, start_job
from alignment.judges.usage import NO_CAP, Cap
from alignment.judging.answers_in_runs import SCORING
from alignment.judging.lineage import ALIGNMENT
from alignment.judging.scoring import score
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

_DOING = {ALIGNMENT: "Aligning", SCORING: "Scoring with"}


def left_running(store: Store) -> list[Record]:
    """One that was followed by the same job for the same judge is old news, and is left out."""
    newest = {
        (kind, record.subject, record.tags.get("traces")): record
        for kind in _DOING
        for record in reversed(runs.find(store, kind))
    }
    return [each for each in newest.values() if each.status == "RUNNING" and not runs.is_running_here(each)]


def stopped_cap(store: Store, name: str) -> Cap:
    """Return the cap of the judge's last job that did not finish, and has not been started again since."""
    kinds = ALIGNMENT, CONTEST, CURVE, SCORING, SETTLING
    last = (each for kind in kinds for each in runs.find(store, kind, name)[:1])
    stopped = sorted((each for each in last if not each.is_finished), key=lambda each: -each.time_ms)
    caps = (aligning.request_of(r).cap if aligning.REQUEST in r.tags else runs.cap_of(r) for r in stopped)
    return next((cap for cap in caps if cap != NO_CAP), NO_CAP)


def stopped_request(store: Store, name: str) -> aligning.Request | None:
    """Return the options of the judge's last alignment, if it did not finish."""
    last = next(iter(runs.find(store, ALIGNMENT, name)), None)
    return aligning.request_of(last) if last and not last.is_finished and can_resume(last) else None


def doing(record: Record) -> str:
    return _DOING[record.kind]


def can_resume(record: Record) -> bool:
    """An alignment that came from an edit or a contest is started again where it was made."""
    return record.kind == SCORING or aligning.REQUEST in record.tags


def resume(store: Store, record: Record) -> Job:
    """Start the same job with the same options. What it had paid for is reused."""
    dismiss(store, record)
    name = record.subject
    if record.kind == SCORING:
        everything = record.tags["traces"] == "all"
        work = partial(score, store, name, all_traces=everything, cap=runs.cap_of(record))
        key = "score_all" if everything else "score", store, name
        return start_job(key, lambda progress: work(progress=progress))
    align = partial(aligning.align, store, name, **vars(aligning.request_of(record)))
    return start_job(aligning.job_key(store, name), lambda progress: align(progress=progress))


def dismiss(store: Store, record: Record) -> None:
    runs.update(store, record, {"error": "It was interrupted."}, status="KILLED")

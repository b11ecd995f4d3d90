"""Deciding on a candidate. Only adopting it, and rolling that back, change the live judge."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from alignment.aligning.alignments import (
    Alignment,
    finished_record,
    is_between,
    load_alignment,
    stored_alignment,
)
from alignment.domain.case import Part
from alignment.domain.conversation import as_labelled
from alignment.domain.digest import digest
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judging.judges import JudgeState
from alignment.judging.verdicts import stored_verdicts, write_verdict
from alignment.monitoring.settings import follow_version
from alignment.review.minutes import MINUTE_JSON, Act, Minute, draft_minute, minutes_of, store_minute
from alignment.review.settling_lists import stop_settling
from alignment.stats.comparison import Finding, finding_of
from alignment.store import registry, runs
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.locks import work_lock
from alignment.store.questions import save_question, saved_questions
from alignment.store.registry import Version
from alignment.store.runs import Record
from alignment.store.traces import load_traces, trace_info_of

# The tag that holds a decision's minute from before its version is registered until the minute is stored.
_PENDING = "pending_minute"


def adopt(store: Store, run_id: str, *, by: str | None = None, why: str = "") -> int:
    """Register the candidate, once however often this is called, and return its version."""
    store, minute = store.fresh(), draft_minute(Act.ADOPT, by, why)
    alignment = load_alignment(store, run_id)
    with work_lock(store):
        record = finished_record(store, run_id)
        live, number = registry.live_versions(store).get(alignment.judge), adopted_as(store, record)
        if number and live and not is_between(alignment, live) and _holds(store, record, number):
            return number
        if problem := why_not_adoptable(alignment, live):
            raise SamepageError(problem)
        assert live
        if number and number == adopted_version(record):
            _after_adoption(store, alignment, live)
            return number
        if number and (pending := _pending_minute(store, record)) and pending.act is Act.ADOPT:
            minute = pending
        if needs_a_reason(alignment) and not minute.text:
            raise SamepageError("This candidate measured worse than the original. Say why you adopt it.")
        if alignment.original.builtin and alignment.judge not in saved_questions(store):
            save_question(store, alignment.question)  # So far it has come from the built-in.
        candidate = replace(alignment.candidate, aggregations=live.definition.aggregations)
        with _going_live(store, record, minute, candidate) as version:
            _after_adoption(store, alignment, version)
        stop_settling(store, alignment.judge, run_id)
        return version.number


def decline(store: Store, run_id: str, act: Act, *, by: str | None = None, why: str = "") -> Minute:
    """Reject the candidate, or put it off until there are more labels. It can still be adopted later."""
    if act not in (Act.REJECT, Act.LABEL_MORE):
        raise SamepageError(f"Decide on '{Act.REJECT}' or '{Act.LABEL_MORE}', not '{act}'.")
    store, minute = store.fresh(), draft_minute(Act(act), by, why)
    with work_lock(store):
        record = _with_pending_minute(store, run_id)
        if number := adopted_as(store, record):
            raise SamepageError(f"This candidate was adopted as version {number}. Roll it back instead.")
        if minute.act is Act.REJECT:
            stop_settling(store, record.subject, run_id)
        return store_minute(store, record, minute)


def roll_back(store: Store, run_id: str, *, by: str | None = None, why: str = "") -> int:
    """Register again the definition that an adoption replaced, once, and return its new version."""
    store, minute = store.fresh(), draft_minute(Act.ROLL_BACK, by, why)
    alignment = stored_alignment(store, run_id)
    with work_lock(store):
        record = _with_pending_minute(store, run_id)
        number, last = adopted_as(store, record), last_decision(record)
        if not number and last and last.act is Act.ROLL_BACK:
            follow_version(store, alignment.judge)
            return int(last.about)
        if not number and not adopted_version(record):
            raise SamepageError("This candidate was not adopted, so there is nothing to roll back.")
        versions = registry.versions(store, alignment.judge)
        if not versions or not is_between(alignment, versions[-1]):
            raise SamepageError(
                "This candidate is no longer the live version, so it cannot be rolled back. "
                "Restore an earlier version on the Judges screen, or with `samepage judges restore`."
            )
        # The registry's copy comes first, since an alignment by 0.2.0 did not keep the aggregations.
        copies = (
            v.definition for v in reversed(versions) if v.definition.digest == alignment.original.digest
        )
        with _going_live(store, record, minute, next(copies, alignment.original)) as version:
            follow_version(store, alignment.judge)
        return version.number


def adopted_as(store: Store, record: Record) -> int | None:
    """Return the version that the candidate was adopted as, or None if it was not, or has been undone.

    The registry decides wherever it can: a version may go live with no minute, such as by being restored.
    """
    original, candidate = record.tags.get("original"), record.tags.get("candidate")
    live = registry.live_versions(store).get(record.subject)
    if live and live.definition.digest == original:
        return None
    return live.number if live and live.definition.digest == candidate else adopted_version(record)


@contextmanager
def _going_live(store: Store, record: Record, minute: Minute, definition: Definition) -> Iterator[Version]:
    """Register it unless it is live, and minute that afterwards. MLflow cannot do both in one step."""
    live = registry.live_versions(store)[definition.name]
    try:
        if live.definition.digest != definition.digest:
            record = _with_pending_minute(store, record.run_id)
            pending = replace(minute, about=str(live.number + 1))
            runs.update(store, record, {_PENDING: MINUTE_JSON.dump_json(pending).decode()})
            live = registry.register(store, definition)
        yield live
        store_minute(store, record, replace(minute, about=str(live.number)))
    except KeyboardInterrupt:
        _with_pending_minute(store, record.run_id)
        raise


def _pending_minute(store: Store, record: Record) -> Minute | None:
    """Return the minute of a decision that was cut off after its version was registered."""
    if _PENDING not in record.tags:
        return None
    pending = MINUTE_JSON.validate_json(record.tags[_PENDING])
    side = "candidate" if pending.act is Act.ADOPT else "original"
    is_last = all(each.id < pending.id for each in minutes_of(record))
    return pending if is_last and _holds(store, record, int(pending.about), side) else None


def _with_pending_minute(store: Store, run_id: str) -> Record:
    record = finished_record(store, run_id)
    if pending := _pending_minute(store, record):
        store_minute(store, record, pending)
        return finished_record(store, run_id)
    return record


def _holds(store: Store, record: Record, number: int, side: str = "candidate") -> bool:
    """Tell whether this version is that judge of the alignment. A deleted judge's numbers are used again."""
    versions = registry.versions(store, record.subject)
    return any((each.number, each.definition.digest) == (number, record.tags[side]) for each in versions)


def last_decision(record: Record) -> Minute | None:
    return next(reversed(minutes_of(record)), None)


def adopted_version(record: Record) -> int | None:
    """Return the version in the last minute, if that adopts. `adopted_as` also asks the registry."""
    last = last_decision(record)
    return int(last.about) if last and last.act is Act.ADOPT else None


def needs_a_reason(alignment: Alignment) -> bool:
    return finding_of(alignment.comparison.kappa_gain) is Finding.WORSE


def why_not_adoptable(alignment: Alignment, live: Version | None) -> str | None:
    if not alignment.changed:
        return "This alignment left the judge as it was, so there is nothing to adopt."
    if live is None:
        return f"The judge '{alignment.judge}' was deleted after this alignment."
    if not is_between(alignment, live):
        return (
            f"Version {live.number} went live after this alignment started from version "
            f"{alignment.original_version}. Align again to build on it."
        )
    return None


def _after_adoption(store: Store, alignment: Alignment, version: Version) -> None:
    """Move monitoring to the version, and copy its verdicts to their traces. It is safe to repeat."""
    follow_version(store, alignment.judge)
    rows = {row.trace_id: row for row in alignment.rows}
    reads = version.definition.reads
    trace_infos = (trace_info_of(trace.info) for trace in load_traces(store, list(rows)))
    traces = [as_labelled(unit, alignment.judge) for unit in judged_units(store, trace_infos, reads)]
    stored = stored_verdicts(JudgeState(alignment.question, version), traces)
    for trace in traces:
        row = rows.get(trace.trace_id)
        # Expectations may have changed since, or a conversation grown, and the verdict was given on the old.
        if (
            row
            and row.aligned
            and trace.trace_id not in stored
            and row.inputs == trace.content.inputs
            and (Part.EXPECTATIONS not in reads or row.expectations == digest(trace.expectations))
        ):
            write_verdict(store, version, trace, row.aligned, was_taught=False)

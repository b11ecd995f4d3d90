"""The prompts that an edit can start from: drafts, candidates that can still be adopted, and the live one."""

from dataclasses import dataclass, field

from alignment.aligning.alignments import finished_records, stored_alignment
from alignment.judges.definition import Definition
from alignment.judging.drafts import ancestry, draft_records, find_draft
from alignment.judging.judges import JudgeState
from alignment.optimizers.interface import Rejected
from alignment.stats.wording import moment
from alignment.store.connection import Store

LIVE = "live"  # In place of a run's id.


@dataclass(frozen=True)
class Start:
    """A prompt to edit, with its `parent` or else itself. `run_id` is None for the live version."""

    run_id: str | None
    definition: Definition
    parent: Definition
    errors: dict[str, str] = field(default_factory=dict)


def start_titles(store: Store, judge: JudgeState) -> dict[str, str]:
    """Return their titles by run id, the newest first, with the live version's under `LIVE`."""
    live, drafts = judge.require_live(), draft_records(store, judge.name)
    titled = [
        (each, f"Draft {len(drafts) - at}, {moment(each.time_ms)}: agreed on {each.tags['agreed']}")
        for at, each in enumerate(drafts)
    ] + [
        (each, f"Candidate, {moment(each.time_ms)}: {each.tags['optimizer']} ({each.run_id[:6]})")
        for each in finished_records(store, judge.name)
        if each.tags["original"] == live.definition.digest != each.tags["candidate"]
    ]
    # Drafts of an earlier version are kept for comparing, but are no longer the first choice.
    titled.sort(key=lambda pair: -pair[0].time_ms)
    current = {r.run_id: title for r, title in titled if r.tags["original"] == live.definition.digest}
    earlier = {r.run_id: title for r, title in titled if r.run_id not in current}
    return current | {LIVE: f"Version {live.number} (live)"} | earlier


def find_start(store: Store, judge: JudgeState, chosen: str) -> Start:
    """Return the prompt of one of the keys of `start_titles`."""
    if chosen == LIVE:
        live = judge.require_live().definition
        return Start(None, live, live)
    if draft := find_draft(store, judge.name, chosen):
        parent = draft.parent
        if parent == draft.definition and draft.parent_id:  # It was only run again.
            parent = find_start(store, judge, draft.parent_id).parent
        return Start(chosen, draft.definition, parent, draft.errors)
    alignment = stored_alignment(store, chosen)
    return Start(chosen, alignment.candidate, alignment.original)


def rejected_for(store: Store, judge: JudgeState, start: Start) -> tuple[Rejected, ...]:
    """Return what the optimizer rejected in the alignment that `start` came from, or else in the last one."""
    live, line = judge.require_live().definition.digest, ancestry(store, judge.name, start.run_id)
    records = [
        record
        for record in finished_records(store, judge.name)
        if live in (record.tags["original"], record.tags["candidate"])
    ]
    records.sort(key=lambda record: record.run_id not in line)
    found = (stored_alignment(store, record.run_id).rejected for record in records)
    return next(filter(None, found), ())

"""Drafts: prompts that were run on the teach side alone. Each is a run, and none can be adopted as it is."""

from dataclasses import dataclass

from alignment.domain.verdict import Verdict
from alignment.errors import SamepageError
from alignment.judges.convert import StoredDefinition
from alignment.optimizers.interface import Guideline
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

DRAFT = "draft"
DRAFT_FILE = "draft.json"


@dataclass(frozen=True)
class PromptDraft:
    """An edited judge, with its own verdicts and its parent's by verdict key.

    `parent_id` is the run of the draft or alignment that it came from, or None for a version. `origin` is
    the version or candidate that its line of drafts began with. `errors` are by trace id.
    """

    run_id: str
    definition: StoredDefinition
    parent: StoredDefinition
    parent_id: str | None
    origin: StoredDefinition
    summary: str
    guidelines: tuple[Guideline, ...]
    verdicts: dict[str, Verdict]
    errors: dict[str, str]


def draft_records(store: Store, name: str) -> list[Record]:
    """Return the judge's finished drafts, the newest first."""
    return [record for record in runs.find(store, DRAFT, name) if record.is_finished]


def find_draft(store: Store, name: str, run_id: str | None) -> PromptDraft | None:
    """Return the judge's draft of this run, or None where the run is no draft."""
    record = next((each for each in runs.find(store, DRAFT) if each.run_id == run_id), None)
    if record and record.subject != name:
        raise SamepageError(f"Draft {run_id} is of the judge '{record.subject}', not '{name}'.")
    if record and not record.is_finished:
        raise SamepageError(f"Draft {run_id} did not finish. Run its edit again, which reuses its verdicts.")
    return runs.read(store, record, DRAFT_FILE, PromptDraft) if record else None


def ancestry(store: Store, name: str, run_id: str | None) -> list[str]:
    """Return this run and those that it was edited from, back to an alignment or to a version's draft."""
    line = []
    while run_id:
        line.append(run_id)
        run_id = draft.parent_id if (draft := find_draft(store, name, run_id)) else None
    return line

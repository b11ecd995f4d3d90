"""Pointing from a dataset's ideal replies to a scorer that reads them."""

from collections.abc import Sequence

from alignment.domain.case import Part
from alignment.domain.dataset import Example
from alignment.stats.wording import counted
from alignment.store import registry
from alignment.store.connection import Store


def judges_of_ideal_replies(store: Store) -> list[str]:
    """Return the names of the judges that are given a record's ideal reply."""
    reads = {name: live.definition.reads for name, live in registry.live_versions(store).items()}
    others = {Part.RULES, Part.TOOLS, Part.CONVERSATION}
    return [name for name, parts in reads.items() if Part.EXPECTATIONS in parts and others.isdisjoint(parts)]


def unread_ideal_replies(store: Store, records: Sequence[Example], judges: Sequence[str]) -> str:
    """Say which judge to add, if records have an ideal reply and none of `judges` reads it."""
    count = sum(bool(record.expectations.get("expected_response")) for record in records)
    if not count or set(readers := judges_of_ideal_replies(store)) & set(judges):
        return ""
    advice = (
        f"Add the judge {' or '.join(map(repr, readers))}, which does."
        if readers
        else "MLflow's built-in judge Correctness reads it. Add that on the Judges screen."
    )
    return f"No check reads the ideal reply of {counted(count, 'record')}. {advice}"

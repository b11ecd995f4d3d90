"""Which alignment made a version, and so which labels it learned from."""

from alignment.domain.taught_traces import Taught
from alignment.judges.definition import Definition
from alignment.store import index, runs
from alignment.store.cache import cached
from alignment.store.connection import Store
from alignment.store.traces import load_traces, trace_info_of

ALIGNMENT = "alignment"
UNTAUGHT_START = "untaught_start"  # The tag of an alignment that began from an earlier, untaught version.
TAUGHT_FILE = "taught.json"
_TAUGHT = "taught"  # A record for a version that has learned, though no alignment here made it.


def taught_to(store: Store, definition: Definition) -> Taught:
    """Return all that this version and its ancestors learned from."""
    made_it = [
        runs.read(store, record, TAUGHT_FILE, Taught)
        for kind in (ALIGNMENT, _TAUGHT)
        for record in runs.find(store, kind, definition.name)
        if record.is_finished
        and record.tags["candidate"] == definition.digest
        and definition.digest not in (record.tags.get("original"), record.tags.get(UNTAUGHT_START))
    ]
    found = Taught(
        frozenset().union(*(taught.trace_ids for taught in made_it)),
        frozenset().union(*(taught.groups for taught in made_it)),
        frozenset().union(*(taught.inputs for taught in made_it)),
        any(taught.whole_side for taught in made_it) if made_it else definition.has_learned,
    )
    if remembered := list(definition.remembered):
        traces = cached(
            store,
            ("remembered", definition.digest),
            lambda: [trace_info_of(trace.info) for trace in load_traces(store, remembered)],
        )
        return found.adding(index.records(store, traces))
    return found


def record_taught(store: Store, definition: Definition, taught: Taught) -> None:
    """Store what a version takes over from another's learning. Call it before registering the version."""
    if taught != Taught():
        title = f"What {definition.name} learned from"
        runs.save(store, _TAUGHT, definition.name, title, taught, {"candidate": definition.digest})

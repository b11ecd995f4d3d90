"""An experiment that is made for a command, and taken back if the command is refused."""

from collections.abc import Iterator
from contextlib import contextmanager

from alignment.errors import SamepageError
from alignment.store import registry
from alignment.store.connection import Store, connect
from alignment.store.traces import has_traces


@contextmanager
def found_or_made(uri: str | None, experiment: str | None, experiment_id: str | None) -> Iterator[Store]:
    """Open the experiment, or make it. A new one is deleted if the block is refused and left it empty."""
    try:
        store, is_new = connect(uri, experiment, experiment_id), False
    except SamepageError:
        store, is_new = connect(uri, experiment, experiment_id, create=True), True
    try:
        yield store
    except SamepageError:
        if is_new and not _is_used(store):
            # A deleted experiment keeps its name, which the corrected command will want.
            name = f"{store.experiment_name} (unused {store.experiment_id})"
            store.client.rename_experiment(store.experiment_id, name)
            store.client.delete_experiment(store.experiment_id)
        raise


def _is_used(store: Store) -> bool:
    runs = store.client.search_runs([store.experiment_id], max_results=1)
    return bool(runs or has_traces(store) or registry.live_versions(store))

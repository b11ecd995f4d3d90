"""Numbers that an owner sets for a judge. Each change is a run, and the newest holds."""

from dataclasses import dataclass

from alignment.store import runs
from alignment.store.connection import Store


@dataclass(frozen=True)
class JudgeSetting:
    """A number that an owner sets: its runs' `kind`, the `tag` that holds it, and their `title`."""

    kind: str
    tag: str
    title: str

    def read(self, store: Store, name: str) -> float | None:
        newest = next((record for record in runs.find(store, self.kind, name) if record.is_finished), None)
        return float(newest.tags[self.tag]) if newest else None

    def write(self, store: Store, name: str, value: float) -> None:
        record = runs.start(store, self.kind, name, f"{self.title}: {name}", {self.tag: repr(value)})
        runs.update(store, record, status="FINISHED")

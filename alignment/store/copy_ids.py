"""The ids that change in a copy, and putting the new ones wherever the old ones are written."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from alignment.store.cache import cached
from alignment.store.connection import Store

# On a copy: the ids that the experiment has had elsewhere, from which imported traces' ids were made.
EARLIER_IDS_TAG = "samepage.copy.experiments"
# The forms of MLflow's ids: a trace's in Unity Catalog, a UUID, and a trace's, dataset's, assessment's or
# run's.
# A group that is named after one keeps its name, which decides its side.
_ID = re.compile(
    r"(?<!inputs:)(?<!group:)(?<!conversation:)(?:"
    r"trace:/[\w.-]+/[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:tr-|[da]-)?[0-9a-f]{32}"
    r")"
)


@dataclass(frozen=True)
class NewIds:
    """The target's id for each of the source's that differs. No record need say where it has ids."""

    changed: dict[str, str] = field(default_factory=dict)

    def of(self, old: str) -> str:
        return self.changed.get(old, old)

    def in_text(self, text: str) -> str:
        return _ID.sub(lambda found: self._of_match(found[0]), text)

    def in_mapping(self, values: Mapping[str, str]) -> dict[str, str]:
        return {self.in_text(key): self.in_text(str(value)) for key, value in values.items()}

    def _of_match(self, text: str) -> str:
        """What looks like a prefix may be the end of a word before a run's id, as in `held-ID`."""
        return self.changed.get(text) or text[:-32] + self.of(text[-32:])


def earlier_experiment_ids(store: Store) -> list[str]:
    """Return the ids of the experiments that were copied into this one."""

    def load() -> list[str]:
        tags = store.client.get_experiment(store.experiment_id).tags
        return list(json.loads(tags.get(EARLIER_IDS_TAG, "[]")))

    return cached(store, "earlier ids", load)

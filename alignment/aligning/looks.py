"""The looks that have been taken at a candidate's gain. Each is kept, since later intervals allow for it."""

import json
from collections.abc import Sequence

from alignment.stats.looks import Look
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

_TAG = "looks"
_MOST_KEPT = 200  # What a tag holds. The first sets the pace of spending, and the last ones matter most.


def looks_in(record: Record) -> list[Look]:
    return [Look(*each) for each in json.loads(record.tags.get(_TAG, "[]"))]


def record_look(store: Store, record: Record, look: Look | None) -> None:
    """Keep this look with the alignment's run, unless it was on no more labels than the last."""
    taken: Sequence[Look] = looks_in(record)
    if look and not (taken and look.n <= taken[-1].n):
        kept = [*taken[:1], *taken[1:][2 - _MOST_KEPT :], look]
        runs.update(store, record, {_TAG: json.dumps([(each.n, round(each.error, 6)) for each in kept])})

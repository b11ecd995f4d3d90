"""The background reading of a large experiment leaves the processor to the screen that is being drawn."""

import time
from types import SimpleNamespace

from alignment.store import index_refresh
from tests.store.test_large import wait_for_refresh
from tests.support.labeling import add_numbered


def test_a_later_pass_gives_way_from_its_first_page(store, monkeypatch):
    add_numbered(store, 20)
    refresh, rests = index_refresh.index_refresh_of(store), []
    clock = SimpleNamespace(**{**vars(time), "sleep": lambda _: rests.append((refresh.passes, refresh.seen))})
    for name, value in (("PAGE", 4), ("SMALL", 6), ("time", clock)):
        monkeypatch.setattr(index_refresh, name, value)
    while refresh.passes < 2:
        refresh.look(max_age=0)
        wait_for_refresh()
    assert min(seen for passes, seen in rests if passes == 1) < 2 * index_refresh.PAGE

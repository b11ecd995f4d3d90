"""A bounded cache of traces' text, so that those at the front of the order are read from the store once."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from cachetools import LRUCache

from alignment.domain.case import Case
from alignment.labeling.teach_order import text_ends, text_of
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import load_traces

_MAX_CHARS = 20_000_000
_MAX_TEXTS = 4_000  # One choice of teach traces compares up to 1,400.
_MAX_PHRASES = 32


class _Cache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.cases = LRUCache[str, Case](_MAX_CHARS, size_of)
        self.texts = LRUCache[str, str](_MAX_TEXTS)
        self.matches = LRUCache[str, dict[str, bool]](_MAX_PHRASES)


def recent_cases(store: Store, trace_ids: Sequence[str]) -> dict[str, Case]:
    """Return the cases by id. Their expectations may be out of date, and a deleted one may be among them."""
    return {case.trace_id: case for case in each_recent_case(store, trace_ids)}


def each_recent_case(store: Store, trace_ids: Sequence[str]) -> Iterator[Case]:
    """Yield the `recent_cases` in any order, loading them as they are needed."""
    cache = store.state.part(_Cache)
    with cache.lock:
        found = {each: case for each in trace_ids if (case := cache.cases.get(each))}
    missing = [each for each in trace_ids if each not in found]
    while found:
        yield found.popitem()[1]
    for case in map(case_of, load_traces(store, missing)):
        # A trace with neither may still be waiting for its root span.
        if case.inputs is not None or case.outputs is not None:
            with cache.lock, suppress(ValueError):  # It is larger than the cache.
                cache.cases[case.trace_id] = case
        yield case


def forget_cases(store: Store, trace_ids: Iterable[str]) -> None:
    """Drop these traces' cases, as they are answered and will seldom be asked for again."""
    cache = store.state.part(_Cache)
    with cache.lock:
        for trace_id in trace_ids:
            cache.cases.pop(trace_id, None)


def short_texts(store: Store, trace_ids: Sequence[str]) -> dict[str, str]:
    """Return as much of each trace's text as the teach order compares."""
    cache = store.state.part(_Cache)
    with cache.lock:
        texts = {each: cache.texts[each] for each in trace_ids if each in cache.texts}
    unread = each_recent_case(store, [each for each in trace_ids if each not in texts])
    texts |= {case.trace_id: text_ends(text_of(case)) for case in unread}
    with cache.lock:
        cache.texts.update(texts)
    return texts


def mentioning(store: Store, trace_ids: Sequence[str], phrase: str) -> set[str]:
    """Return those of the traces that have the phrase in the request or the reply."""
    cache = store.state.part(_Cache)
    with cache.lock:
        matches = cache.matches.setdefault(phrase, {})
    unread = each_recent_case(store, [each for each in trace_ids if each not in matches])
    matches |= {case.trace_id: mentions(case, phrase) for case in unread}
    return set(filter(matches.get, trace_ids))


def mentions(case: Case, phrase: str) -> bool:
    return phrase.casefold() in text_of(case).casefold()


def size_of(case: Case) -> int:
    return len(repr(case))

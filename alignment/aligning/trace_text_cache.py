"""Remembering what was worked out from traces' text, which takes their spans, for a screen's next redraw."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from cachetools import LRUCache, cached

from alignment.store.connection import Store

P = ParamSpec("P")
T = TypeVar("T")


def cached_in_experiment(function: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """Keep the function's last results in the experiment's state, so that closing the store frees them."""

    def with_own_cache() -> Callable[..., T]:
        return cached(LRUCache(32), lock=threading.Lock())(function)

    @wraps(function)
    def call(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return store.state.part(with_own_cache)(store, *args, **kwargs)

    return call

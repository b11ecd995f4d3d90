"""The one object that holds what this process keeps for an experiment. MLflow has all of it, so it can go."""

import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast
from weakref import WeakSet

T = TypeVar("T")
P = ParamSpec("P")


class ExperimentState:
    """An experiment's cached reads, its trace index, each feature's own part, and their threads."""

    def __init__(self) -> None:
        self.is_closed = False
        self._lock = threading.RLock()
        self._parts: dict[object, Any] = {}
        self._threads: WeakSet[threading.Thread] = WeakSet()

    def part(self, kind: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return the experiment's one instance of this class, made from the arguments on first use."""
        if kind not in self._parts:
            with self._lock:
                if kind not in self._parts:
                    self._parts[kind] = kind(*args, **kwargs)
        return cast(T, self._parts[kind])

    def start_thread(self, name: str, work: Callable[[], object]) -> threading.Thread:
        """Run `work` in the background. Work that can last should end soon after `is_closed` is set."""
        thread = threading.Thread(target=work, name=f"samepage-{name}", daemon=True)
        with self._lock:
            thread.start()
            self._threads.add(thread)
        return thread

    def close(self) -> None:
        """Tell the threads to end, and wait for them."""
        with self._lock:
            self.is_closed, threads = True, list(self._threads)
        for thread in threads:
            thread.join()

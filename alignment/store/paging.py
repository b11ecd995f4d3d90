"""Reading all of a list that MLflow gives a page at a time."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from alignment.mlflow_internals.tracking import PagedList

T = TypeVar("T")


def each_page(page_at: Callable[[str | None], PagedList[T]]) -> Iterator[list[T]]:
    """Yield the pages. `page_at` gives the one for a token, or the first for None."""
    token = None
    while True:
        yield (page := page_at(token))
        if not (token := page.token):
            return


def every(page_at: Callable[[str | None], PagedList[T]]) -> Iterator[T]:
    """Yield the items of all the pages."""
    return chain.from_iterable(each_page(page_at))

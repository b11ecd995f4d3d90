"""Reading all of a list that MLflow gives a page at a time."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from alignment.mlflow_internals.tracking import PagedList

T = TypeVar("T")


def every(page_at: Callable[[str | None], PagedList[T]]) -> Iterator[T]:
    token = None
    while True:
        page = page_at(token)
        yield from page
        if not (token := page.token):
            return

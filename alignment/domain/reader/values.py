"""Reading JSON-like values of unknown shape. A record is a `dict`, which is far quicker to test for."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

_SIZED = (str, list, tuple, dict)


def word(value: Mapping[Any, Any], key: str) -> str:
    """Return the text under `key`, or "" where there is something else."""
    found = value.get(key)
    return found if isinstance(found, str) else ""


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, _SIZED) and not value)


def records(value: Any) -> list[Mapping[Any, Any]]:
    """Return the records in a list. Anything else has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list | tuple) else []


def children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []


def walk(value: Any) -> Iterator[Any]:
    """Yield the value and all that is in it, in order, without recursion, so that no nesting is too deep."""
    waiting = [value]
    while waiting:
        yield (item := waiting.pop())
        waiting += reversed(children(item))


def parsed(value: Any) -> Any:
    """Return the record or list that a string holds as JSON, else the value. Numbers keep their digits."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return json.loads(value, parse_float=str, object_pairs_hook=_record)
        except (ValueError, RecursionError):
            pass
    return value


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("A repeated key would hide a value.")
    return record

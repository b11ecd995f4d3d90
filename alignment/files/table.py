"""A file's records, whatever its format, and the paths that reach into them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from alignment.errors import SamepageError
from alignment.files.limits import check_value, check_width
from alignment.files.literals import python_literal
from alignment.files.roles import RECORDED, ROLE_BY_NAME, Role, Use, name_key

# NaN is how pandas writes a blank.
JSON = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))

TAUGHT_ENDING = ", taught on this trace"  # After the name of a column of verdicts, in our own spreadsheets.
PICKED_ENDING = ": picked by"  # After a judge's name there: how a trace came up, if not at random.
WEIGHT_ENDING = ": weight"

_COLUMNS_IN_MESSAGE = 30
_MAX_FIELDS_LISTED = 100  # A record with more fields than this is one column; a path still reaches inside it.


@dataclass(frozen=True, slots=True)
class FileRow:
    """One record, with the `place` where people find it in their file: "Row 5", "Line 5" or "Record 5"."""

    place: str
    fields: dict[str, Any]

    def get(self, path: str) -> Any:
        return self.fields[path] if path in self.fields else _reach(self.fields, path)


@dataclass(frozen=True)
class Signature:
    """The rater, judge or tag that a column stands for, and the metadata of its answers."""

    name: str
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """A file's rows. The last four fields are what its format states itself, as a tool's export does.

    `declared` are the columns' uses. `left_out` counts, by reason, the answers that no column holds.
    `cautions` are sentences on what the format cannot tell.
    """

    name: str
    rows: Sequence[FileRow]
    sheet: str | None = None
    sheets: tuple[str, ...] = ()
    declared: tuple[Use, ...] = ()
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)
    cautions: tuple[str, ...] = ()

    @cached_property
    def columns(self) -> list[str]:
        """The dotted paths of the fields, in the order of the file."""
        found: dict[str, None] = {}
        for row in self.rows:
            found.update(dict.fromkeys(_paths(row.fields)))
            check_width(len(found))
        parents = {path.rpartition(".")[0] for path in found}
        return [path for path in found if path not in parents or self.examples(path, 1, records=False)]

    def examples(self, column: str, count: int, *, records: bool = True) -> list[Any]:
        """Return the first values that are not blank."""
        values = (value for row in self.rows if not is_blank(value := row.get(column)))
        return list(islice((value for value in values if records or not isinstance(value, dict)), count))

    def find(self, name: str) -> str:
        """Return the column or path that a user means by `name`."""
        if name in self.columns:
            return name
        path = re.sub(r"\[(-?\d+)\]", r".\1", re.sub(r"\[\*?\]", "", name))
        alike = [column for column in self.columns if name_key(column) == name_key(path)]
        if not alike and self.examples(path, 1):
            return path
        alike = alike or [column for column in self.columns if name_key(leaf(column)) == name_key(path)]
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise SamepageError(
                f"'{name}' could be any of these columns: {quoted_names(alike)}. Name one in full."
            )
        raise SamepageError(f"The file has no column '{name}'. It has: {quoted_names(self.columns)}.")


def leaf(path: str) -> str:
    """Return the last name of a path. The dots of `gpt-3.5` and `No. of turns` are part of a name."""
    return re.split(r"\.(?=[^\W\d])", path)[-1]


def quoted_names(columns: Sequence[str]) -> str:
    """Return the names for a message, in quotation marks and cut short where they are many."""
    more = len(columns) - _COLUMNS_IN_MESSAGE
    names = ", ".join(f"'{column[:60]}'" for column in columns[:_COLUMNS_IN_MESSAGE])
    return f"{names} and {more} more" if more > 0 else names


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value in ([], {})


def unpacked(value: Any, readers: Sequence[Callable[[str], Any]] = (JSON.decode, python_literal)) -> Any:
    """Return the record or list that a cell holds as JSON, or as Python prints it. Else the value."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        for read in readers:
            with suppress(ValueError, RecursionError, SamepageError):
                check_value(inner := read(value), "")
                return inner
    return value


def _paths(fields: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, dict) and 0 < len(value) <= _MAX_FIELDS_LISTED and not _is_whole(name, prefix):
            yield from _paths(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def _is_whole(name: str, prefix: str) -> bool:
    # A record called `inputs` is one thing, not a column for each of its fields.
    role = ROLE_BY_NAME.get(name_key(name))
    is_content = role in (Role.INPUT, Role.OUTPUT, Role.CONTEXT, Role.EXPECTATION)
    return prefix in ENVELOPES and (is_content or name_key(name) in (*RECORDED, "tags"))


# Other tools wrap a record's own fields in these.
ENVELOPES = ("", "data.", "trace.", "fields.")


def _reach(value: Any, path: str) -> Any:
    """Follow a path. It goes through a list by a position, or else through each of its items."""
    value = unpacked(value)
    if isinstance(value, list):
        step, _, rest = path.partition(".")
        if not re.fullmatch(r"-?[0-9]{1,9}", step):
            found = [_reach(item, path) for item in value]
            return None if all(item is None for item in found) else found
        item = value[int(step)] if -len(value) <= int(step) < len(value) else None
        return _reach(item, rest) if rest else item
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    for dot in re.finditer(r"\.", path):  # A field's own name may hold dots.
        if path[: dot.start()] in value:
            return _reach(value[path[: dot.start()]], path[dot.end() :])
    return None

"""What a file may hold. Each limit is far above real use, and a file past one is refused at once."""

import math
import re
from typing import Any

from alignment.errors import SamepageError

MAX_FILE_MB = 500  # `server.maxUploadSize` in .streamlit/config.toml says the same.
MAX_FIELD_CHARS = 5_000_000
MAX_COLUMNS = 2_000
MAX_DEPTH = 30  # The protocol of an MLflow server carries no more.

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def check_size(size: int, what: str = "The file") -> None:
    if size > MAX_FILE_MB * 2**20:
        raise SamepageError(f"{what} is larger than {MAX_FILE_MB} MB. Split it, and import each part.")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SamepageError(f"The file has more than {MAX_COLUMNS:,} columns. Remove those you do not need.")


def check_value(value: Any, place: str, depth: int = 0) -> None:
    """Refuse what is too long or too deep, and what JSON can spell but no store can keep."""
    if isinstance(value, str):
        if len(value) > MAX_FIELD_CHARS:
            raise too_long(place)
        if not value.isascii() and _HALF_CHARACTER.search(value):
            raise SamepageError(f"{place} holds half of a character, such as an emoji that was cut in two.")
    elif isinstance(value, float) and not math.isfinite(value):
        raise SamepageError(f"{place} holds a number that is too large to store.")
    elif isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise too_deep(place)
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            check_value(part, place, depth + 1)


def check_for_server(value: Any, place: str) -> None:
    """Refuse whole numbers beyond 64 bits, which only a database that is opened directly takes."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise SamepageError(f"{place} holds a whole number too large for an MLflow server. Write it as text.")
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            check_for_server(part, place)


def too_long(place: str) -> SamepageError:
    return SamepageError(f"{place} has a field of more than {MAX_FIELD_CHARS:,} characters.")


def too_deep(place: str) -> SamepageError:
    return SamepageError(f"{place} is nested more than {MAX_DEPTH} levels deep.")

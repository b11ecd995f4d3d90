"""Opening a file of any format that we read."""

import io
from collections.abc import Collection
from pathlib import Path

from alignment.errors import SamepageError
from alignment.files.csv_and_excel import read_delimited, read_workbook
from alignment.files.json_records import read_json
from alignment.files.limits import check_size
from alignment.files.parquet import read_parquet
from alignment.files.table import Table
from alignment.files.tools import flattened

_DELIMITED = ("csv", "tsv", "tab", "txt")
WORKBOOK = ("xlsx", "xlsm")
_JSON = ("json", "jsonl", "ndjson")
EXTENSIONS = (*_DELIMITED, *WORKBOOK, *_JSON, "parquet")


def read_file(path: Path, sheet: str | None = None, expected: Collection[str] = ()) -> Table:
    check_size(path.stat().st_size)
    return read_table(path.name, path.read_bytes(), sheet, expected)


def read_table(name: str, data: bytes, sheet: str | None = None, expected: Collection[str] = ()) -> Table:
    """Read a file of any format as rows. The `expected` names of columns help to find the header."""
    check_size(len(data))
    extension = Path(name).suffix.lower().removeprefix(".")
    if extension not in EXTENSIONS:
        raise SamepageError(f"Samepage reads .{', .'.join(EXTENSIONS)} files. Save '{name}' as one of these.")
    if sheet and extension not in WORKBOOK:
        raise SamepageError(f"Only an Excel workbook has sheets, and '{name}' is not one.")
    if not data:
        table = Table(name, [])
    elif extension in WORKBOOK:
        table = read_workbook(name, data, sheet, expected)
    elif extension == "parquet":
        table = Table(name, read_parquet(data))
    elif extension in _JSON:
        table = Table(name, read_json(_text(data)))
    else:
        table = read_delimited(name, _text(data), expected)
    if not table.rows:
        raise SamepageError(
            f"{f'The sheet {table.sheet!r}' if table.sheet else 'The file'} has no rows of data."
        )
    return flattened(table)


def _text(data: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SamepageError(
            f"Line {line} is not UTF-8 text. Save the file as UTF-8; in Excel, that is 'CSV UTF-8' or .xlsx."
        ) from error

"""Reading CSV, TSV and Excel: cells as text, then the header, then rows."""

import csv
import io
import re
import statistics
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime, time
from itertools import chain, islice
from typing import Any

from alignment.errors import SamepageError
from alignment.files.limits import MAX_FIELD_CHARS, check_size, check_value, check_width, too_long
from alignment.files.roles import ROLE_BY_NAME, name_key
from alignment.files.table import FileRow, Table, quoted_names

Cells = list[str]

_SEPARATORS = ",\t;|"
_ROWS_SEARCHED = 50  # For the header, and for the separator.
_NAME_CHARS = 200
# What zipfile, the XML parser (a SyntaxError) and openpyxl raise for a damaged workbook.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    SyntaxError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
_RULE = re.compile(r"[-=_*]{3,}|```\w*")


def read_delimited(name: str, text: str, expected: Collection[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARS))
    separator = max(_SEPARATORS, key=lambda each: _fit(text, each, expected))
    try:
        return Table(name, _rows(_split(text, separator, csv.QUOTE_MINIMAL), expected, is_text=True))
    except _BadQuote:
        if separator != "\t":
            raise
    # Many programs write tab-separated text with no quoting, so its quotation marks are plain text.
    return Table(name, _rows(_split(text, separator, csv.QUOTE_NONE), expected, is_text=True))


def read_workbook(name: str, data: bytes, sheet: str | None, expected: Collection[str]) -> Table:
    """Read one sheet of an Excel workbook, by default the likeliest."""
    with _sheets(data) as sheets:
        wanted = sheet or _likeliest(sheets, expected)
        alike = [wanted] if wanted in sheets else [t for t in sheets if name_key(t) == name_key(wanted)]
        if not alike:
            raise SamepageError(f"The workbook has no sheet '{sheet}'. It has: {quoted_names(list(sheets))}.")
        return Table(name, _rows(_cells(sheets[alike[0]]), expected, is_text=False), alike[0], tuple(sheets))


def sheet_names(data: bytes) -> tuple[str, list[str]]:
    """Return the likeliest sheet, and all of them."""
    with _sheets(data) as sheets:
        return _likeliest(sheets, ()), list(sheets)


@contextmanager
def _sheets(data: bytes) -> Iterator[dict[str, Any]]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as parts:
            check_size(sum(part.file_size for part in parts.infolist()), "Unpacked, the workbook")
        with (
            warnings.catch_warnings(action="ignore"),  # About styles and drop-downs, which are not read.
            closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book,
        ):
            yield {sheet.title: sheet for sheet in book.worksheets}
    except _DAMAGE as error:
        raise SamepageError(
            "The file cannot be opened as an Excel workbook. If it is damaged or has a password, "
            "save it again as .xlsx or CSV UTF-8."
        ) from error


class _BadQuote(SamepageError):
    pass


def _split(text: str, separator: str, quoting: Any) -> Iterator[Cells]:
    # A space after every separator is layout. A space before only some cells is part of their text.
    lines = [line.rstrip(f"{separator}\n") for line in islice(_lines(text), _ROWS_SEARCHED)]
    first = next((line for line in lines if separator in line), "")
    is_spaced = first.count(f"{separator} ") == first.count(separator) > 0
    reader = csv.reader(
        _lines(text), delimiter=separator, quoting=quoting, strict=True, skipinitialspace=is_spaced
    )
    done = 0
    try:
        for cells in reader:
            done += 1
            yield cells
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(f"Row {done + 1}") from error
        raise _BadQuote(
            f"Row {done + 1} has a quotation mark that is not closed, or is followed by more text. "
            'Inside a quoted cell, write each " twice.'
        ) from error


def _lines(text: str) -> Iterator[str]:
    return (line.group() for line in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _fit(text: str, separator: str, expected: Collection[str]) -> tuple[int, int, int]:
    """Score a separator by the known column names that it gives, then by its rows of one width."""
    head: list[Cells] = []
    with suppress(csv.Error):
        head += islice(csv.reader(_lines(text), delimiter=separator), _ROWS_SEARCHED)
    widths = Counter(len(cells) for cells in head if len(cells) > 1)
    known = max((_count_known_names(cells, expected) for cells in head), default=0)
    return known, *max(((count, width) for width, count in widths.items()), default=(0, 0))


def _cells(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    return ([_cell_text(cell) for cell in cells] for cells in sheet.iter_rows())


def _cell_text(cell: Any) -> str:
    """Return the cell as the same sheet would give it in a CSV file."""
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None:
            return ""
        case str():
            return unescape(value).replace("\r\n", "\n")
        case bool():
            return str(value).upper()
        case int() | float() if value == int(value):
            return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
        case datetime() if value.time() == time():
            return str(value.date())
    return str(value)


def _likeliest(sheets: dict[str, Any], expected: Collection[str]) -> str:
    """Return the first visible sheet with a header that we know, else the one that holds most."""

    def promise(title: str) -> tuple[bool, int, int, int]:
        head = list(islice(_cells(sheets[title]), _ROWS_SEARCHED))
        keys = {name_key(cell) for cells in head for cell in cells if len(cell) < _NAME_CHARS}
        named = len(keys & set(map(name_key, expected)))
        known = min(2, max((_count_known_names(cells, expected) for cells in head), default=0))
        filled = 0 if known > 1 else sum(map(_count_filled, head))
        return sheets[title].sheet_state == "visible", named, known, filled

    return max(sheets, key=promise)


def _count_known_names(cells: Cells, expected: Collection[str]) -> int:
    keys = {name_key(cell) for cell in cells if len(cell) < _NAME_CHARS}
    return len(keys & {*ROLE_BY_NAME, "label", *map(name_key, expected)})


def _count_filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def _width(cells: Cells) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell.strip()), default=0)


def _header_place(head: Sequence[Cells], expected: Collection[str]) -> int:
    """Return the first row with known names, else the first that is as wide as most.

    Titles stand above it.
    """
    usual = max(statistics.multimode(map(_width, head)))
    known = [_count_known_names(cells, expected) for cells in head]
    if max(known) > 1:
        return known.index(max(known))
    wide = (
        place
        for place, cells in enumerate(head)
        if _width(cells) >= usual and (_count_filled(cells) > 1 or known[place])
    )
    return next(wide, 0)


def _rows(grid: Iterable[Cells], expected: Collection[str], *, is_text: bool) -> list[FileRow]:
    numbered = ((number, cells) for number, cells in enumerate(grid, 1) if not _is_layout(cells))
    head = list(islice(numbered, _ROWS_SEARCHED))
    if not head:
        return []
    start = _header_place([cells for _, cells in head], expected)
    header_number, header = head[start]
    check_width(width := _width(header))
    names = _names(header)
    rows = []
    for number, cells in chain(head[start + 1 :], numbered):
        if is_text and (len(cells) < width or _width(cells[len(header) :])):
            hint = "is missing" if len(cells) < width else "stands in a cell that is not in quotation marks"
            raise SamepageError(
                f"Row {number} has {len(cells)} fields, but the header in row {header_number} has {width}, "
                f"so its values cannot be matched to the columns. Most often a separator {hint}."
            )
        if cells != header:  # Files that were joined repeat it.
            check_value(cells, f"Row {number}")
            fields = {
                names.get(place) or f"column {place + 1}": cell
                for place, cell in enumerate(chain(cells, [""] * (width - len(cells))))
                if place in names or cell.strip()
            }
            rows.append(FileRow(f"Row {number}", fields))
    return rows


def _is_layout(cells: Cells) -> bool:
    return all(not cell.strip() or _RULE.fullmatch(cell.strip()) for cell in cells)


def _names(header: Cells) -> dict[int, str]:
    """Return the names by position. Those that repeat are all numbered, so the name alone picks none."""
    names = {place: " ".join(cell.split()) for place, cell in enumerate(header) if cell.strip()}
    counts = Counter(name.casefold() for name in names.values())
    seen: Counter[str] = Counter()
    for place, name in names.items():
        if counts[name.casefold()] > 1:
            seen[name.casefold()] += 1
            names[place] = f"{name} ({seen[name.casefold()]})"
    return names

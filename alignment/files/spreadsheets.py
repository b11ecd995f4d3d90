"""Writing any rows as CSV or Excel, such that text stays text when a spreadsheet opens it."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO, Any

_EXCEL_CELL_CHARS = 32_767
_CUT = " […cut at Excel's limit]"
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# What XML cannot hold, and text that Excel would take for its own way of spelling that.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

Rows = Iterable[Sequence[Any]]


def write_csv(file: IO[bytes], header: Sequence[str], rows: Rows) -> None:
    """Write UTF-8 with the mark that Excel needs. An apostrophe keeps text from running as a formula."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    # Quoted throughout, or a spreadsheet that splits on ';' could start a formula in the middle of a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in chain([header], rows):
        cells = map(_plain, row)
        writer.writerow(f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells)
    text.detach()


def unguarded(cell: Any) -> Any:
    """Take off the apostrophe that `write_csv` put before a text."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def was_cut(cell: Any) -> bool:
    """Return whether `write_excel` had to shorten this text."""
    return isinstance(cell, str) and cell.endswith(_CUT)


def write_excel(file: IO[bytes], header: Sequence[str], rows: Rows, title: str = "Sheet") -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"
    for number in range(1, len(header) + 1):
        sheet.column_dimensions[get_column_letter(number)].width = 28

    def cell_of(value: Any, font: Font | None = None) -> Any:
        if not isinstance(value := _plain(value), str):
            return value
        text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found.group()):04X}_", value)
        if len(text) > _EXCEL_CELL_CHARS:
            text = text[: _EXCEL_CELL_CHARS - len(_CUT)] + _CUT
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # openpyxl takes text that starts with '=' for a formula.
        if font:
            cell.font = font
        return cell

    sheet.append([cell_of(name, Font(bold=True)) for name in header])
    for row in rows:
        sheet.append([cell_of(value) for value in row])
    book.save(file)


def spreadsheet(extension: str, header: Sequence[str], rows: Rows) -> bytes:
    """Return the rows as a "csv" or "xlsx" file, for a download."""
    file = io.BytesIO()
    (write_csv if extension == "csv" else write_excel)(file, header, rows)
    return file.getvalue()


def _plain(value: Any) -> str | int | float | None:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)

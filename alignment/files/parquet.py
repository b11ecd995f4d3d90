"""Reading Parquet, into the values that the same table would give as JSON."""

import base64
import math
from datetime import date, time
from decimal import Decimal
from typing import Any

from alignment.errors import SamepageError
from alignment.files.limits import check_size, check_value, check_width
from alignment.files.table import FileRow

_BATCH = 64
_UNPACKED = "Unpacked, the Parquet file"
_BYTES_A_CELL = 8  # Even an empty cell takes this much memory.


def read_parquet(data: bytes) -> list[FileRow]:
    import pyarrow  # type: ignore[import-untyped]
    import pyarrow.parquet  # type: ignore[import-untyped]

    rows: list[FileRow] = []
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        about = file.metadata
        check_width(len(file.schema_arrow))
        check_size(sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)), _UNPACKED)
        check_size(about.num_rows * about.num_columns * _BYTES_A_CELL, _UNPACKED)
        size = 0
        for batch in file.iter_batches(_BATCH):
            check_size(size := size + batch.nbytes, _UNPACKED)  # A text that repeats is stored only once.
            for record in batch.to_pylist(maps_as_pydicts="lossy"):
                record.pop("__index_level_0__", None)  # pandas' row numbers.
                rows.append(row := FileRow(f"Row {len(rows) + 1}", _plain(record)))
                check_value(row.fields, row.place)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise SamepageError(f"The file cannot be opened as Parquet: {error}") from error
    return rows


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {str(name): _plain(item) for name, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() | Decimal():
            return None if math.isnan(value) else float(value)
        case bytes():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case None | str() | int():
            return value
    return str(value)

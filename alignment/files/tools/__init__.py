"""Exports of other tools, and Samepage's own spreadsheets, turned into plain tables.

Each module has a `TOOL`, says whether it `wrote` a row, and can `flatten` a table of such rows.
"""

from alignment.errors import SamepageError
from alignment.files.limits import check_value
from alignment.files.table import Table
from alignment.files.tools import argilla, label_studio, langfuse, langsmith, own_spreadsheet, promptfoo
from alignment.files.tools.table_builder import TableBuilder


def flattened(table: Table) -> Table:
    """Give each name under which a tool keeps answers a column of its own. Other tables stay as they are."""
    for tool in (own_spreadsheet, label_studio, langfuse, langsmith, argilla, promptfoo):
        if tool.wrote(table.rows[0].fields):
            builder = TableBuilder(table)
            try:
                tool.flatten(builder)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise SamepageError(
                    f"{builder.place} is not in the form that {tool.TOOL} exports."
                ) from error
            for row in builder.rows:
                check_value(row.fields, row.place)
            return builder.table()
    return table

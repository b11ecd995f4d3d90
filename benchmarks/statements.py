"""Counts the SQL statements that a process sends to its store. Unlike time, load does not change them.

python -m benchmarks.statements FILE ARGUMENT...    Runs `samepage`, and adds a byte to FILE for each.
"""

import sys
from pathlib import Path

from sqlalchemy import Engine, event

from alignment.cli import main as samepage


def on_statement(count):
    event.listen(Engine, "before_cursor_execute", lambda *_: count())


if __name__ == "__main__":
    with Path(sys.argv[1]).open("wb", buffering=0) as tally:
        on_statement(lambda: tally.write(b"."))
        samepage(sys.argv[2:])

"""What screens learned of a large experiment, kept for the next start. Nothing here is needed or trusted.

Commands and alignments never read it.
"""

import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from alignment.domain.digest import digest
from alignment.domain.records import Content, TraceInfo
from alignment.store.connection import Store, data_folder, shown_uri

_LAYOUT = 4  # Raise it when a table, or the way that a `Content` is worked out, changes.
_TABLES = """
CREATE TABLE IF NOT EXISTS contents (trace_id PRIMARY KEY, time_ms, content) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS refresh (id PRIMARY KEY, findings);
"""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    """How many traces the last index refresh met, and those that screens need at once."""

    size: int = 0
    traces: tuple[TraceInfo, ...] = ()


_FINDINGS, _CONTENT = TypeAdapter(Findings), TypeAdapter(Content)


def recall_findings(store: Store) -> Findings:
    found = _execute(store, "SELECT findings FROM refresh", [()], _FINDINGS.validate_json)
    return next(iter(found), Findings())


def keep_findings(store: Store, findings: Findings) -> None:
    _execute(store, "INSERT OR REPLACE INTO refresh VALUES (1, ?)", [[_FINDINGS.dump_json(findings)]])


def recall_contents(store: Store, traces: Collection[TraceInfo]) -> dict[str, Content]:
    """Return the contents that are on disk. A trace that was written again has another time, and none."""
    query = "SELECT trace_id, content FROM contents WHERE trace_id = ? AND time_ms = ?"
    wanted = ((trace.trace_id, trace.time_ms) for trace in traces)
    return dict(_execute(store, query, wanted, lambda own, text: (own, _CONTENT.validate_json(text))))


def keep_contents(store: Store, contents: Collection[tuple[TraceInfo, Content]]) -> None:
    rows = ((trace.trace_id, trace.time_ms, _CONTENT.dump_json(content)) for trace, content in contents)
    _execute(store, "INSERT OR REPLACE INTO contents VALUES (?, ?, ?)", rows)


def _execute(
    store: Store, statement: str, values: Iterable[Sequence[object]], read: Callable[..., Any] = tuple
) -> list[Any]:
    """Run the statement with each of `values`, and `read` the rows it finds. If it fails, screens go without.

    The file is opened each time, since it may be deleted at any time.
    """
    folder = data_folder() / "cache"
    path = folder / f"{digest(_LAYOUT, shown_uri(store.uri), store.experiment_id)}.db"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # It holds raters' names and rationales.
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(f"PRAGMA synchronous=OFF; {_TABLES} BEGIN")
            return [read(*row) for each in values for row in database.execute(statement, each)]
    except (OSError, sqlite3.Error, ValidationError) as error:
        _log.warning("The cache %s cannot be used, and can be deleted: %s", path, error)
        return []

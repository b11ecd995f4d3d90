"""What screens learned of a large experiment, kept for the next start. Nothing here is needed or trusted.

Commands and alignments never read it.
"""

import json
import logging
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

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
    found = Findings()
    with _database(store) as database:
        for (text,) in database.execute("SELECT findings FROM refresh") if database else ():
            found = _FINDINGS.validate_json(text)
    return found


def keep_findings(store: Store, findings: Findings) -> None:
    with _database(store) as database:
        if database:
            database.execute("INSERT OR REPLACE INTO refresh VALUES (1, ?)", [_FINDINGS.dump_json(findings)])


def recall_contents(store: Store, traces: Collection[TraceInfo]) -> dict[str, Content]:
    """Return the contents that are on disk. A trace that was written again has another time, and none."""
    times, found = {trace.trace_id: trace.time_ms for trace in traces}, {}
    query = "SELECT * FROM contents WHERE trace_id IN (SELECT value FROM json_each(?))"
    with _database(store) as database:
        for trace_id, time_ms, text in database.execute(query, [json.dumps(list(times))]) if database else ():
            if times[trace_id] == time_ms:
                found[trace_id] = _CONTENT.validate_json(text)
    return found


def keep_contents(store: Store, contents: Collection[tuple[TraceInfo, Content]]) -> None:
    rows = ((trace.trace_id, trace.time_ms, _CONTENT.dump_json(content)) for trace, content in contents)
    with _database(store) as database:
        if database:
            database.executemany("INSERT OR REPLACE INTO contents VALUES (?, ?, ?)", rows)


@contextmanager
def _database(store: Store) -> Iterator[sqlite3.Connection | None]:
    """Opened for each use, since the file may be deleted at any time. If it fails, screens go without."""
    folder = data_folder() / "cache"
    path = folder / f"{digest(_LAYOUT, shown_uri(store.uri), store.experiment_id)}.db"
    is_open = False
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # It holds raters' names and rationales.
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(f"PRAGMA synchronous=OFF; {_TABLES}")
            is_open = True
            yield database
    except (OSError, sqlite3.Error, ValidationError) as error:
        _log.warning("The cache %s cannot be used, and can be deleted: %s", path, error)
        if not is_open:
            yield None

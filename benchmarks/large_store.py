"""A large SQLite experiment in seconds: a small real one, with its rows copied in SQL."""

import random
import sqlite3
from contextlib import closing

from alignment.domain.case import Case
from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment
from alignment.judging.judges import create_judge, draft_judge
from alignment.store.assessments import assessment_id_for, to_mlflow_assessment, write_assessment
from alignment.store.connection import connect
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.traces import load_cases, load_trace_info
from tests.support import scenario
from tests.support.scenario import JUDGE

NAME = "large"
SEED = 500
_START_MS = 1_767_225_600_000
_TRACE_COLUMNS = {
    "trace_info": "request_id",
    "trace_tags": "request_id",
    "trace_request_metadata": "request_id",
    "spans": "trace_id",
    "assessments": "trace_id",
}


def large_store(folder, size, labelled):
    """Every trace has a monitor's verdict under the judge's name. Half the labels come from plain MLflow."""
    path, done = folder / "mlflow.db", folder / "built"
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=WAL")
    store = connect(f"sqlite:///{path}", NAME, create=True)
    if not done.exists():
        create_judge(store, draft_judge(JUDGE, scenario.QUESTION, model="openai:/scripted"))
        write_traces(store, [_trace(store, n, row) for n, row in enumerate(scenario.rows(SEED))])
        _label(store, random.Random(0).sample(_multiply(path, size // SEED), labelled))
        done.touch()
    return store


def _trace(store, number, row):
    reply = f"{row['outputs']} " + "You can return it within 30 days if it is unused. " * (4 + number % 16)
    reason = f"Batch-0000, reply {number}. " + "It is polite, and answers what was asked. " * 7
    verdict = Assessment(
        assessment_id_for(), JUDGE, "no" if "Go away" in reply else "yes", LLM_JUDGE, "monitor", reason
    )
    case = Case(trace_id_for(store, number), {"question": f"Batch-0000. {row['inputs']['question']}"}, reply)
    return NewTrace(case, (verdict,), {"channel": f"channel {number % 3}"}, time_ms=_START_MS + number)


def _multiply(path, times):
    with closing(sqlite3.connect(path)) as database, database:
        for table, key in _TRACE_COLUMNS.items():
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(_copied(column, key) for column in columns)
            database.execute(f"CREATE TEMP TABLE seed_{table} AS SELECT * FROM {table}")
            names = ", ".join(f'"{column}"' for column in columns)
            for copy in range(1, times):
                database.execute(
                    f"INSERT INTO {table} ({names}) SELECT {values} FROM seed_{table}",
                    {"mark": f"{copy:04d}", "later": copy * SEED},
                )
        return [row[0] for row in database.execute("SELECT request_id FROM trace_info ORDER BY 1")]


def _copied(column, key):
    if column in (key, "assessment_id"):
        return f"substr({column}, 1, length({column}) - 8) || '0000' || :mark"
    if column in ("timestamp_ms", "trace_timestamp_ms"):
        return f"{column} + :later"
    if column in ("content", "rationale", "request_preview"):
        return f"replace({column}, 'Batch-0000', 'Batch-' || :mark)"
    return f'"{column}"'


def _label(store, trace_ids):
    for number, (trace_id, case) in enumerate(load_cases(store, trace_ids).items()):
        label = Assessment(
            assessment_id_for(),
            JUDGE,
            scenario.expert_says(case.outputs),
            HUMAN,
            "rater_1",
            "As the policy says.",
        )
        if number % 2:
            write_assessment(store, load_trace_info(store, trace_id), label)
        else:
            store.tracing.log_assessment(trace_id, to_mlflow_assessment(label))

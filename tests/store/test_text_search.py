"""A search for text takes time in proportion to the traces."""

import sqlite3
from contextlib import closing

from alignment.labeling.session_plan import TraceChoice
from alignment.labeling.sessions import store_filter
from alignment.mlflow_internals import sql
from alignment.store.traces import search
from tests.support.traces import add_traces


def test_every_word_narrows_it_and_sqlite_finds_spans_by_their_trace(store):
    trace_ids = add_traces(
        store, [{"inputs": f"Question {'zebra' if n == 7 else n}", "outputs": "Fine."} for n in range(30)]
    )
    sql.prepare_text_search.cache_clear()
    narrow = store_filter(store, TraceChoice(text="Question zebra"))
    assert [trace.info.trace_id for trace in search(store, narrow)] == [trace_ids[7]]
    with closing(sqlite3.connect(store.uri.removeprefix("sqlite:///"))) as database:
        query = "EXPLAIN QUERY PLAN SELECT * FROM spans WHERE trace_id = 'a' AND experiment_id = 1"
        assert "trace_id=?" in database.execute(query).fetchone()[-1]

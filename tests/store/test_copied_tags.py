"""A second copy neither overwrites a trace's tag nor leaves one out in silence."""

from alignment.operations.copying import copy_experiment
from alignment.store.traces import search, trace_info_of
from tests.support import scenario
from tests.support.traces import add_traces


def test_a_second_copy_adds_new_tags_and_names_those_that_differ(store):
    [trace_id] = add_traces(store, scenario.rows(1, labelled=False))

    def copy_with(**tags):
        for key, value in tags.items():
            store.tracing.set_trace_tag(trace_id, key, value)
        copied = copy_experiment(store, store.uri, f"{store.experiment_name}-copy")
        [trace] = (trace_info_of(each.info) for each in search(copied.target))
        return trace, "On 1 trace a tag has another value" in copied.summary

    assert not copy_with(team="a")[1]
    trace, is_told = copy_with(team="b", topic="refunds")
    assert (trace.tags["team"], trace.tags["topic"], is_told) == ("a", "refunds", True)

    store.tracing.delete_trace_tag(trace.trace_id, "team")
    trace, is_told = copy_with()
    assert (trace.tags["team"], is_told) == ("b", False)

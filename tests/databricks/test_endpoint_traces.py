"""The trace that a serving endpoint logs of Samepage's call is no live traffic."""

from datetime import UTC, datetime

from alignment.domain.records import EVALUATION_TAG
from alignment.user_app.apps import call_app, flush_traces, open_app
from tests.support.workspace_server import route


@route("GET", "/api/2.0/serving-endpoints/(traced-\\w+)")
def agent(server, asked, name):
    return {"name": name, "task": "agent/v1/responses"}


@route("POST", "/serving-endpoints/traced-\\w+/invocations")
def invoke(server, asked):
    assert asked["databricks_options"] == {"return_trace": True}
    return {"answer": "Hi", "databricks_output": {"trace": server.agent_trace}}


def test_an_endpoints_trace_is_tagged_unless_it_is_of_another_request(either, workspace):
    app, tags = open_app(f"endpoints:/traced-{either.experiment_id}"), {}
    for logged in ("Hello?", "Where is my parcel?"):
        request = {"request": {"input": [{"role": "user", "content": logged}]}}
        trace_id = workspace.add_trace(either.experiment_id, request, "Hi")
        info = workspace.traces[either.experiment_id][trace_id.rpartition("/")[2]]
        tags[logged] = info.setdefault("tags", {})
        workspace.agent_trace = either.tracing.batch_get_traces([trace_id])[0].to_dict()
        info["request_time"] = datetime.now(UTC).isoformat()
        reply = call_app(either, app, {"question": "Hello?"})
        assert (reply.outputs, reply.error) == ({"answer": "Hi"}, None)
    flush_traces()
    either.close()  # It waits for the tagging.
    assert [logged for logged in tags if EVALUATION_TAG in tags[logged]] == ["Hello?"]

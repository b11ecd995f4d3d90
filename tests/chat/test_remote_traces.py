"""What a remote app logs by itself, while Samepage calls it, is no live traffic."""

import socket
import threading
from contextlib import contextmanager

import mlflow
import pytest
import uvicorn
from mlflow.genai.agent_server import AgentServer
from mlflow.genai.agent_server import server as agent_server
from mlflow.tracing import set_tracing_context_from_http_request_headers

from alignment.clock import now_ms
from alignment.domain.case import Case
from alignment.domain.records import EVALUATION_TAG
from alignment.store.live_traffic import traffic
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.user_app import remote_traces
from alignment.user_app.apps import call_app, flush_traces, open_app
from alignment.user_app.chat import Chat
from alignment.user_app.remote import RemoteApp
from tests.support.model_server import Raw

ITEM = {"type": "message", "id": "1", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}


@pytest.fixture(autouse=True)
def app_logs_here(store, monkeypatch):
    store.activate()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", store.experiment_id)
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)  # An earlier test may set one.
    monkeypatch.setattr(remote_traces, "_POLL_SECONDS", 0.02)


def stored(store):
    flush_traces()
    store.close()  # It waits for the tagging.
    return store.client.search_traces(locations=[store.experiment_id], include_spans=False)


@contextmanager
def served(app):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        (thread := threading.Thread(target=server.run, args=([listening],))).start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def test_mlflows_agent_server_names_its_traces_whole_and_streamed(store, monkeypatch):
    def stream(request):
        yield {"type": "response.output_item.done", "item": ITEM}

    monkeypatch.setattr(agent_server, "_invoke_function", lambda request: {"output": [ITEM]})
    monkeypatch.setattr(agent_server, "_stream_function", stream)
    with served(AgentServer("ResponsesAgent").app) as address:
        app = RemoteApp("agent", f"{address}/invocations", dict, None, {})
        assert Chat(store, app, "rater_1").say("Hello?", on_text=print).reply == "Hi"
        reply = call_app(store, app, {"input": []}, tags={EVALUATION_TAG: "true"})
    assert "trace_id" not in str(reply.outputs) and not reply.error
    assert len(stored(store)) == 4 and not list(traffic(store, 0))


def test_an_app_that_continues_its_callers_trace_logs_none(store, model):
    def answer(request):
        with set_tracing_context_from_http_request_headers(dict(request.headers)):
            return mlflow.trace(lambda: "Hi")()

    model.answer = answer
    turn = Chat(store, open_app(f"small@{model.address}"), "rater_1").say("Hello?")
    assert turn.reply == "Hi" and [trace.info.trace_id for trace in stored(store)] == [turn.trace_id]


def test_only_the_trace_of_this_very_call_is_tagged_however_late_it_comes(store, model):
    chat = Chat(store, open_app(f"small@{model.address}"), "rater_1")
    named = {
        "this call": ("Hello?", 0),
        "a cached reply": ("Hello?", -20_000),
        "a later request": ("Hello?", 20_000),
        "another user": ("Where is my parcel?", 0),
    }
    ids = {name: trace_id_for(store, name) for name in named}
    for name, (asked, after_ms) in named.items():
        model.answer = lambda request, name=name: Raw(200, {"answer": "Hi", "trace_id": ids[name]})
        called_ms = now_ms()
        chat.say("Hello?")
        write_traces(store, [NewTrace(Case(ids[name], asked, "Hi"), time_ms=called_ms + after_ms)])
    assert len(stored(store)) == 8
    assert {each.trace.trace_id for each in traffic(store, 0)} == {*ids.values()} - {ids["this call"]}

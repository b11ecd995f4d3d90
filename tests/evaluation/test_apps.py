"""Calling the user's app in each of its forms, whole and streamed."""

import json
import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mlflow
import pytest

from alignment.store.traces import load_cases, load_trace_info
from alignment.user_app.apps import call_app, flush_traces, open_app
from tests.support.model_server import refusal


def called(store, app, inputs, **options):
    reply = call_app(store, open_app(app), inputs, **options)
    flush_traces()
    return reply, load_cases(store, [reply.trace_id])[reply.trace_id]


def whole(question):
    return "Hello there"


def pieces(question):
    yield from ("Hello", " there")


async def later(question):
    return "Hello there"


async def later_pieces(question):
    for piece in pieces(question):
        yield piece


@pytest.mark.parametrize(("function", "count"), [(whole, 1), (later, 1), (pieces, 2), (later_pieces, 2)])
def test_a_function_is_one_trace_in_its_conversation(store, function, count):
    heard = []
    reply, case = called(store, function, {"question": "Hi"}, conversation="c", on_text=heard.append)
    assert ("".join(heard), len(heard)) == ("Hello there", count)
    assert (case.inputs, case.outputs) == ({"question": "Hi"}, "Hello there")
    assert load_trace_info(store, reply.trace_id).conversation == "c"


def test_an_app_gets_the_files_of_a_record_and_not_references_to_them(store):
    def given(**inputs):
        got.append(inputs)
        return "Seen"

    data, got = "iVBORw0KGgo" + "A" * 61, []
    source = {"type": "base64", "media_type": "image/png", "data": data}
    inputs = {"url": f"data:image/png;base64,{data}", "part": {"type": "image", "source": source}}
    _, case = called(store, given, inputs)
    assert str(case.inputs).count("mlflow-attachment://") == 2
    called(store, given, case.inputs)
    assert got == [inputs, inputs]
    reply, _ = called(store, given, {"url": f"mlflow-attachment://{uuid.uuid4()}?trace_id=tr-gone"})
    assert "could not be downloaded" in reply.error and len(got) == 2


def test_loading_an_app_does_not_move_samepage_to_its_store(store, tmp_path):
    store.activate()
    source = f"import mlflow, os\nmlflow.set_tracking_uri('sqlite:///{tmp_path}/x.db')\n"
    (tmp_path / "app.py").write_text(source + "os.environ['MLFLOW_EXPERIMENT_ID'] = '7'\nanswer = len\n")
    open_app(f"{tmp_path}/app.py:answer")
    assert (mlflow.get_tracking_uri(), os.environ.get("MLFLOW_EXPERIMENT_ID")) == (store.uri, None)


def test_an_address_gets_its_own_key_and_no_other(store, model, monkeypatch):
    model.answer = lambda request: "Hello"
    reply, case = called(store, f"small@{model.address}", {"question": "Hi"})
    assert model.requests[0].body == {"messages": [{"role": "user", "content": "Hi"}], "model": "small"}
    assert "Authorization" not in model.requests[0].headers
    assert case.steps[0].details["tokens"]["output_tokens"] == 1

    monkeypatch.setenv("SAMEPAGE_APP_KEY", "own-secret")
    model.answer = lambda request: refusal(401, f"Bad {request.headers['Authorization']}")
    reply, case = called(store, f"small@{model.address}", {"question": "Hi"})
    assert reply.error == "HTTP 401: Bad Bearer [key]"
    assert "own-secret" not in str(case) and case.error


class Workspace(BaseHTTPRequestHandler):
    """A Databricks workspace with one agent, as an endpoint and as an app."""

    def do_GET(self):
        address = f"http://127.0.0.1:{self.server.server_port}/served"
        self.reply(
            json.dumps({"task": "agent/v1/responses", "url": address}),
            200 if "/api/2.0/" in self.path else 404,
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append((self.path, self.headers["Authorization"], body))
        if body.get("stream"):
            events = [{"choices": [{"delta": {"content": "Héllo"}}]}]
            events += [{"type": "response.output_text.delta", "delta": " there"}]
            text = "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)
            return self.reply(text + "data: [DONE]\n\n", kind="text/event-stream")
        traced = {"databricks_output": {"trace": self.server.trace}} if "databricks_options" in body else {}
        return self.reply(json.dumps({"answer": "Hello", **traced}))

    def reply(self, text, status=200, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def workspace(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Workspace) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "scripted")
        monkeypatch.setenv("DATABRICKS_AUTH_TYPE", "pat")
        monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(tmp_path / "none"))
        yield server
        server.shutdown()


def test_an_endpoint_brings_its_own_spans_and_both_kinds_stream(store, workspace):
    search = mlflow.trace(lambda: [{"page_content": "A passage."}], span_type="RETRIEVER")
    recorded, _ = called(store, lambda question: search() and "Hello", {"question": "Hi"})
    workspace.trace = store.client.get_trace(recorded.trace_id).to_dict()
    name = f"agent-{uuid.uuid4().hex[:6]}"

    _, case = called(store, f"endpoints:/{name}", {"question": "Hi"})
    assert (case.outputs, [passage.text for passage in case.passages]) == (
        {"answer": "Hello"},
        ["A passage."],
    )
    path, key, body = workspace.calls[0]
    assert (path, key) == (f"/serving-endpoints/{name}/invocations", "Bearer scripted")
    assert body["input"] == [{"role": "user", "content": "Hi"}]

    for scheme in ("endpoints", "apps"):
        heard = []
        _, case = called(store, f"{scheme}:/{name}", {"input": []}, on_text=heard.append)
        assert (heard, case.outputs) == (["Héllo", " there"], "Héllo there")
    assert workspace.calls[-1][0] == "/served/invocations"

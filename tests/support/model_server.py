"""A scripted model behind a real OpenAI-compatible (and Anthropic) endpoint on loopback."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from requests.structures import CaseInsensitiveDict


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    time: float = field(default_factory=time.monotonic)

    @property
    def system(self):
        said = [m["content"] for m in self.body.get("messages", []) if m["role"] == "system"]
        return "\n".join(said) or str(self.body.get("system", ""))

    @property
    def user(self):
        return "\n".join(str(m["content"]) for m in self.body.get("messages", []) if m["role"] == "user")

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


@dataclass
class Raw:
    """An HTTP reply, sent as it is."""

    status: int
    body: dict
    headers: dict = field(default_factory=dict)


def refusal(status, message, headers=None):
    return Raw(status, {"error": {"message": message}}, headers or {})


def verdict(result, rationale="Scripted."):
    return json.dumps({"result": result, "rationale": rationale})


class ModelServer(ThreadingHTTPServer):
    """`answer(request)` returns the assistant's text, or a `Raw` reply. Every request is kept."""

    daemon_threads = True
    request_queue_size = 256
    key = "sk-scripted-0123456789"

    def __init__(self, answer=lambda request: verdict("yes"), delay=0.0, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer, self.delay, self.requests = answer, delay, []
        self.address = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in tests of timeouts and cancelling."""


class Replier(BaseHTTPRequestHandler):
    def send_reply(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Handler(Replier):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = Request(
            self.path,
            CaseInsensitiveDict(self.headers),
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        self.server.requests.append(request)
        time.sleep(self.server.delay)
        reply = self.server.answer(request)
        self.send_reply(reply if isinstance(reply, Raw) else Raw(200, completion(request, reply)))


def completion(request, text):
    read, written = len(request.text) // 4, len(text) // 4
    common = {"id": "scripted", "model": request.body.get("model", "scripted")}
    if request.path.endswith("/messages"):
        usage = {"input_tokens": read, "output_tokens": written}
        content = [{"type": "text", "text": text}]
        return common | {"role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return common | {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}

"""A real `mlflow server`, and a relay in front of it that can be slow or down."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from tests.support.app_server import free_port


class StoreServer:
    """`kill()` ends it without warning, and `start()` brings it back at the same address."""

    def __init__(self, store_uri, folder, settings=None, patience=120, flags=()):
        self.settings, self.patience, self.flags = settings or {}, patience, flags
        self.store_uri, self.folder, self.port = store_uri, folder, free_port()
        self.address = f"http://127.0.0.1:{self.port}"

    def start(self):
        log = self.folder / "mlflow.log"
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", "127.0.0.1"]
        command += ["--port", str(self.port), "--backend-store-uri", self.store_uri, *self.flags]
        with log.open("a") as output:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **self.settings},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        deadline = time.monotonic() + self.patience
        while not _answers(self.port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"The MLflow server did not start:\n{log.read_text()}")
            time.sleep(0.2)
        return self

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # The server is a child of the command.
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@contextmanager
def mlflow_server(store_uri, folder, settings=None, patience=120):
    """Gives its address."""
    with StoreServer(store_uri, folder, settings, patience) as server:
        yield server.address


def _answers(port):
    try:
        return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok
    except requests.RequestException:
        return False


class Relay(ThreadingHTTPServer):
    """Each request waits `delay` seconds. `is_down` drops it; `loses_replies` drops the reply to a write.

    That write is the next whose path ends with `lost_path`. The relay then goes down.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.behind = behind.removeprefix("http://")
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.delay, self.is_down, self.loses_replies = 0.0, False, False
        self.lost_path = "/assessments"
        self.reply_sizes = []  # In bytes, one for each request.
        self.version = None  # What it says in place of the server's own.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that has gone is no news."""


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.is_down:
            return
        if "api/" in self.path:
            time.sleep(self.server.delay)
        connection = HTTPConnection(self.server.behind)
        connection.request(self.command, self.path, body, dict(self.headers))
        reply = connection.getresponse()
        content = reply.read()
        if self.server.version and self.path == "/version":
            content = self.server.version.encode()
        connection.close()
        self.server.reply_sizes.append(len(content))
        if self.server.loses_replies and self.path.endswith(self.server.lost_path):
            self.server.is_down = True
            return
        self.send_response(reply.status)
        for name in ("Content-Type", "Content-Encoding"):
            if reply.getheader(name):
                self.send_header(name, reply.getheader(name))
        # MLflow's own pages may load nothing from elsewhere.
        self.send_header(
            "Content-Security-Policy", "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"
        )
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass

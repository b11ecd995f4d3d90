import uuid

import pytest

from alignment.clock import now_ms
from alignment.monitoring import alerts, cost_and_delay, monitor_pass, observations, sample, settings, trend
from alignment.operations import schedule
from alignment.store import locks
from tests.support.model_server import ModelServer, Raw


class Clock:
    ahead_ms = 0

    def __call__(self):
        return now_ms() + self.ahead_ms

    def skip(self, hours):
        self.ahead_ms += round(hours * 3_600_000)


@pytest.fixture
def clock(monkeypatch):
    """Monitoring's own time, which a test can move on."""
    clock = Clock()
    for module in (alerts, observations, cost_and_delay, monitor_pass, sample, schedule, settings, trend):
        monkeypatch.setattr(module, "now_ms", clock)
    return clock


@pytest.fixture
def no_shared_locks(monkeypatch):
    """Each pass runs as if on a machine of its own."""
    monkeypatch.setattr(locks.socket, "gethostname", lambda: uuid.uuid4().hex)


@pytest.fixture
def webhook(monkeypatch):
    with ModelServer(lambda request: Raw(200, {})) as server:
        monkeypatch.setenv("SAMEPAGE_WEBHOOK", f"{server.address}/secret-path")
        yield server

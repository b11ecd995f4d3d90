"""Has a real `mlflow server` score traces on its own schedule, and checks that a monitor counts the verdicts.

python -m benchmarks.scheduled
"""

import os
import tempfile
import time
from pathlib import Path

import alignment
from alignment.domain.sides import Side
from alignment.judge_management.new_versions import change_model
from alignment.monitoring.settings import monitors
from alignment.monitoring.trend import trend
from tests.support.gateway import add_endpoint
from tests.support.live import GOOD, JUDGE, RUDE, add_judge, traffic
from tests.support.model_server import ModelServer
from tests.support.store_server import mlflow_server

PATIENCE_SECONDS = 600
SERVER_SETTINGS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "true",
    "MLFLOW_ONLINE_SCORING_DEFAULT_TRACE_COMPLETION_BUFFER_SECONDS": "5",
    # The gateway's model is a scripted one on loopback.
    "MLFLOW_GATEWAY_API_BASE_ALLOWED_SCHEMES": "http,https",
    "MLFLOW_GATEWAY_API_BASE_ALLOW_PRIVATE_IPS": "true",
}


def check(address, model):
    store = alignment.connect(address, "scheduled", create=True)
    add_judge(store, model, model=add_endpoint(store, "scripted", model))
    traffic(store, [GOOD, RUDE] * 3, 24 * 60, side=Side.HELD_OUT, labelled=True)
    traffic(store, [GOOD, GOOD, GOOD, RUDE] * 5)
    start = time.monotonic()
    print(f"Scoring is done by {alignment.start_monitor(store, JUDGE, 1).platform}.", flush=True)
    while (found := alignment.check_monitor(store, JUDGE)).verdicts < 20:
        assert not found.scored and time.monotonic() - start < PATIENCE_SECONDS, found
        time.sleep(15)
    latest = trend(store, monitors(store)[JUDGE]).latest
    assert (latest.judged.count, latest.judged.n, latest.corrected.value) == (15, 20, 0.75), latest
    print(f"All 20 verdicts had come after {time.monotonic() - start:.0f} s, and 15 were passes.", flush=True)

    change_model(store, JUDGE, "openai:/scripted")
    print(*(alert.text for alert in alignment.open_alerts(store)))
    traffic(store, [GOOD] * 4, 0)
    found = alignment.check_monitor(store, JUDGE)
    assert (found.scored, found.alerts) == (4, []), found
    print("Samepage's own runner then scored the 4 new traces.")


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        os.environ.update(SAMEPAGE_HOME=folder, OPENAI_API_BASE=model.address, OPENAI_API_KEY=model.key)
        uri = f"sqlite:///{folder}/server.db"
        with mlflow_server(uri, Path(folder), SERVER_SETTINGS, PATIENCE_SECONDS) as address:
            check(address, model)


if __name__ == "__main__":
    main()

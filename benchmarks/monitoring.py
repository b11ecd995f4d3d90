"""The CPU time of a monitor's pass and of its chart, as an experiment's past grows.

python -m benchmarks.monitoring
"""

import os
import tempfile
import time

import alignment
from alignment.monitoring.settings import monitors
from alignment.monitoring.trend import trend
from tests.support.live import GOOD, JUDGE, add_judge, traffic
from tests.support.model_server import ModelServer

RECENT, OLDER, TURNS = 500, 5000, 5


def milliseconds(work):
    """The least of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return f"{1000 * min(times):.0f} ms"


def measure(store, model, reads):
    add_judge(store, model, reads=reads)
    for n in range(RECENT // TURNS):
        traffic(store, [GOOD] * TURNS, 10, conversation=f"recent-{n}")
    alignment.start_monitor(store, JUDGE, 0.1)
    alignment.check_monitor(store, JUDGE)
    for older in (0, OLDER):
        traffic(store, [GOOD] * older, 24 * 60)
        one_pass = milliseconds(lambda: alignment.check_monitor(store, JUDGE))
        chart = milliseconds(lambda: trend(store, monitors(store)[JUDGE]))
        print(f"{reads}, {older:,} older traces: a pass takes {one_pass}, and the chart's figures {chart}.")


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        os.environ.update(SAMEPAGE_HOME=folder, OPENAI_API_BASE=model.address, OPENAI_API_KEY=model.key)
        for part in ("reply", "conversation"):
            measure(alignment.connect(f"sqlite:///{folder}/mlflow.db", part, create=True), model, {part})


if __name__ == "__main__":
    main()

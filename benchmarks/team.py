"""25 raters store 5,000 labels through one running app while it aligns, on 10,000 traces.

python -m benchmarks.team

25 browsers would not fit on a small machine, so each rater speaks to the app as the labeling card does.
"""

import json
import os
import random
import statistics
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import psutil
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from alignment.aligning.alignments import alignment_records
from alignment.labeling.session_plan import SessionPlan
from alignment.labeling.sessions import start_session
from alignment.store import index
from benchmarks.large_store import large_store
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.model_server import ModelServer
from tests.support.scenario import JUDGE

RATERS, EACH, TRACES = 25, 200, 10_000
AT_ONCE, PAUSE, LOST_REPLIES, LIMIT_SECONDS = 3, 1.0, 0.05, 1500


def tab(app):
    return connect(f"ws://127.0.0.1:{app.port}/_stcore/stream", max_size=None, ping_interval=None, proxy=None)


def run(socket, screen, query, fragment="", **widget):
    """Run a screen, or one fragment of it, and give the changes that the app sends back."""
    asked = BackMsg()
    state = asked.rerun_script
    state.page_name, state.query_string, state.fragment_id = screen, urlencode(query), fragment
    if widget:
        state.widget_states.widgets.add(**widget)
    socket.send(asked.SerializeToString())
    deltas = []
    while True:
        message = ForwardMsg.FromString(socket.recv(300))
        if message.HasField("delta"):
            deltas.append(message.delta)
        if (
            message.HasField("script_finished")
            and message.script_finished != message.FINISHED_EARLY_FOR_RERUN
        ):
            return deltas


def card_in(deltas):
    [delta] = [each for each in deltas if each.new_element.HasField("bidi_component")]
    return (
        delta.new_element.bidi_component.id,
        delta.fragment_id,
        json.loads(delta.new_element.bidi_component.json),
    )


def rate(app, store, rater, saved, waits):
    """Adds to `saved` each answer that the app acknowledged. Now and then a reply is ignored, as if lost."""
    chance, deadline = random.Random(rater), time.monotonic() + LIMIT_SECONDS
    query = {"experiment": store.experiment_id, "rater": rater}
    cards, outbox, answered = {}, {}, set()
    with tab(app) as socket:
        widget, fragment, reply = card_in(run(socket, "label", query))
        while (len(answered) < EACH or outbox) and time.monotonic() < deadline:
            cards |= {card["trace"]: card for card in reply["cards"]}
            cards = {each: cards[each] for each in reply["order"] if each in cards and each not in answered}
            for trace in list(cards)[: min(AT_ONCE, EACH - len(answered))]:
                card, key = cards.pop(trace), uuid.uuid4().hex
                value, ticket = scenario.expert_says(card["html"]), card["asks"][0]["ticket"]
                outbox[key] = {"id": key, "trace": trace, "ticket": ticket, "kind": "label", "value": value}
                answered.add(trace)
            message = {"id": uuid.uuid4().hex, "entries": [*outbox.values()], "have": [*cards], "skipped": []}
            start = time.perf_counter()
            sent = json.dumps({"message": message})
            *_, reply = card_in(run(socket, "label", query, fragment, id=widget, json_value=sent))
            waits.append(time.perf_counter() - start)
            for key, refusal in reply["outcomes"].items() if chance.random() > LOST_REPLIES else ():
                assert refusal is None, refusal
                entry = outbox.pop(key)
                saved.append((rater, entry["trace"], entry["value"]))
            time.sleep(PAUSE)


def press_align(socket, store):
    """Does nothing while an alignment runs, since the screen then has no such button."""
    query = {"experiment": store.experiment_id}
    for delta in run(socket, "align", query):
        if delta.new_element.button.label == "Align":
            run(socket, "align", query, id=delta.new_element.button.id, trigger_value=True)


def main(folder):
    os.environ["SAMEPAGE_HOME"] = str(folder)
    store, raters = large_store(folder, TRACES, 200), tuple(f"rater_{n + 2}" for n in range(RATERS))
    start_session(store, SessionPlan("Team", (JUDGE,), raters, EACH, overlap=0.1))
    saved, waits, memory = [], [], {}
    with ModelServer(scenario.scripted_judge, delay=1.0) as model:
        keys = {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        with (
            AppServer(store.uri, folder, env=keys) as app,
            ThreadPoolExecutor(RATERS) as pool,
            tab(app) as owner,
        ):
            press_align(owner, store)
            start, process = time.monotonic(), psutil.Process(app.process.pid)
            work = [pool.submit(rate, app, store, rater, saved, waits) for rater in raters]
            while not all(each.done() for each in work):
                time.sleep(10)
                press_align(owner, store)
                memory[-(-len(saved) // 500) * 500] = round(process.memory_info().rss / 1e6)
            seconds, cpu = time.monotonic() - start, sum(process.cpu_times()[:2])
            for each in work:
                each.result()
    assessments = (
        (trace.trace_id, assessment)
        for trace in index.labelled(store, JUDGE)
        for assessment in trace.assessments
    )
    stored = Counter((n.source_id, trace_id, n.value) for trace_id, n in assessments if n.source_id in raters)
    lost, extra = (Counter(saved) - stored).total(), (stored - Counter(saved)).total()
    print(
        f"Acknowledged {len(saved):,}, lost {lost}, doubled {extra}, in {seconds:.0f} s ({cpu:.0f} s of CPU)."
    )
    print(f"Alignments meanwhile: {dict(Counter(record.status for record in alignment_records(store)))}")
    print(f"The app's reply: median {statistics.median(waits):.2f} s, slowest {max(waits):.1f} s.")
    print(f"MB of memory by labels stored: {memory}")
    assert (len(saved), lost, extra) == (RATERS * EACH, 0, 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())

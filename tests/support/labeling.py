"""Judges and traces to label, and the Label screen as a rater uses it."""

import time
import uuid

from playwright.sync_api import expect

from alignment.domain.label import current_labels
from alignment.judging.judges import create_judge, draft_judge
from alignment.labeling.assignment import Assignment
from alignment.labeling.rater_queue import rater_queue_for
from alignment.store import index
from alignment.ui.card.messages import reply_to
from tests.support.traces import add_traces


def add_judge(store, name="helpful", question="Is the reply helpful?", **options):
    """Its model is never called: labeling runs only the embedded one."""
    draft = draft_judge(name, question, model="unused", address="http://127.0.0.1:9/v1", **options)
    return create_judge(store, draft)


def add_numbered(store, count, start=0, **row):
    numbers = range(start, start + count)
    return add_traces(store, [{"inputs": f"Question {n}", "outputs": f"Reply {n}", **row} for n in numbers])


def stored_labels(store, judge):
    """Every label that stands, read anew from the store."""
    traces = index.trace_infos(store.fresh(), judge.name)
    return [label for trace in traces for label in current_labels(trace, judge.name, judge.scale)]


class Rater:
    """Stands in for a browser: it exchanges the card's messages with the server."""

    def __init__(self, store, name, judges, session=None):
        assignment = Assignment(store, name, judges if isinstance(judges, tuple) else (judges,), session)
        self.rater_queue, self.cards = rater_queue_for(assignment), {}
        self.rater_queue.open(assignment)
        self.send()

    def send(self, *entries):
        """Until every entry has its outcome and the refilling is over. Returns the outcomes."""
        outcomes, deadline = {}, time.monotonic() + 60
        while time.monotonic() < deadline:
            waiting = [entry for entry in entries if entry["id"] not in outcomes]
            reply = reply_to(
                self.rater_queue, {"id": "m", "entries": waiting, "have": list(self.cards), "skipped": []}
            )
            outcomes |= reply["outcomes"]
            known = self.cards | {card["trace"]: card for card in reply["cards"]}
            self.cards = {trace_id: known[trace_id] for trace_id in reply["order"]}
            assert not reply["saveTrouble"] and not reply["refillTrouble"]
            if not waiting and not reply["refilling"]:
                return outcomes
            time.sleep(0.01)
        raise TimeoutError

    def entry(self, value="yes", **changes):
        card = next(iter(self.cards.values()))
        ticket = card["asks"][0]["ticket"]
        fields = {"id": uuid.uuid4().hex, "trace": card["trace"], "ticket": ticket, "kind": "label"}
        return {**fields, "value": value, **changes}

    def label_all(self):
        while self.cards:
            self.send(self.entry())


# Notes each press of a digit with the trace that was last drawn, before the card hears of it.
_LISTEN_FIRST = "addEventListener('keydown', (window.tell ??= (event) => window.onPress?.(event)), true)"
_WATCH = """(view) => {
  window.presses = [];
  let drawn = view.dataset.trace;
  (function watch() {
    drawn = view.dataset.trace;
    requestAnimationFrame(watch);
  })();
  window.onPress = (event) => /^\\d$/.test(event.key) && presses.push({ key: event.key, trace: drawn });
}"""


class LabelScreen:
    def __init__(self, page, url=None):
        """With no `url`, the page has the card already."""
        self.page, self.errors = page, []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.add_init_script(_LISTEN_FIRST)
        self.view, self.status = page.locator("#trace"), page.locator("#status")
        if url:
            page.goto(url)
        expect(self.status).to_be_visible()

    @property
    def trace_id(self):
        """The trace on screen, once there is one."""
        expect(self.view.locator(".trace")).to_be_visible()
        return self.view.evaluate(
            "(view) => new Promise((done) => requestAnimationFrame(() => done(view.dataset.trace)))"
        )

    def press(self, *keys):
        """Returns the trace that was on screen at the first key."""
        shown = self.trace_id
        for key in keys:
            self.page.evaluate("new Promise(requestAnimationFrame)")
            self.page.keyboard.press(key)
        return shown

    def write(self, key, text):
        self.page.keyboard.press(key)
        self.page.keyboard.type(text)
        self.page.keyboard.press("Enter")

    def wait_until_saved(self):
        expect(self.status).to_have_text("All saved")
        assert not self.errors

    def watch_presses(self):
        assert self.trace_id
        self.view.evaluate(_WATCH)

    def presses(self):
        return self.page.evaluate("presses")


def typed_name(page, app, name):
    """Give the browser a name, as if typed on an earlier visit. Returns the `me` of a URL that uses it."""
    page.context.add_cookies([{"name": f"samepage_rater_{name}", "value": name, "url": app.address}])
    return name

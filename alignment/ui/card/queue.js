/* The traces in the browser, and the conversation with the server that keeps them coming. */

const GAP_MS = 250; // Between messages. Each one costs the page a redraw, which must not crowd out the keys.
const RETRY_MS = 1500;
const LATE_MS = 3000;
const HEARTBEAT_MS = 8000;
const AWAY_MS = 600_000;

class TaskQueue {
  /* The newest reply of the server. */
  server;
  /* `cards[0]` is on screen. A card that is `own` was undone or reopened, and stays whatever is queued. */
  cards = [];
  skipped;
  /* Set while the server has not answered for a while. */
  isLate = false;
  /* Set while the app refuses this browser, as it does once a link is revoked. */
  isSignedOut = false;

  #post;
  #changed;
  #storage;
  #sent = null;
  #sentAt = -Infinity;
  #timer = 0;
  #activeAt = performance.now();
  #isDirty = false;
  #isStopped = false;
  #request = {};
  // What has happened here since the message that the newest reply answered, and since the one under way.
  #unanswered = { passed: new Set(), done: 0 };
  #unsent = { passed: new Set(), done: 0 };

  constructor(data, outbox, post, changed) {
    this.outbox = outbox;
    this.#post = post;
    this.#changed = changed;
    this.#storage = new BrowserStorage(`samepage.skipped.${data.key}`);
    this.skipped = new Set(this.#storage.get("") ?? []);
    // A card that is rebuilt is handed the reply to its predecessor, which left out the traces that one had.
    this.#take(data.to === undefined ? data : { ...data, to: undefined, cards: [] });
    this.#sendIn(0);
  }

  get done() {
    return Math.max(0, this.server.done + this.#unanswered.done + this.#unsent.done);
  }

  /* Whether an empty queue may yet be refilled. */
  get isWaiting() {
    const { refilling, refillTrouble, order, to } = this.server;
    const isBehind = this.#unanswered.passed.size + this.#unsent.passed.size > 0 || this.#isDirty;
    return Boolean(refilling || refillTrouble || order.length || !to || isBehind);
  }

  count(change) {
    this.#unsent.done += change;
  }

  pass({ skipping = false } = {}) {
    const card = this.cards.shift();
    this.#unsent.passed.add(card.trace);
    if (skipping) this.#setSkipped([...this.skipped, card.trace]);
    this.sync();
  }

  putBack(card) {
    this.cards = [Object.assign(card, { own: true }), ...this.cards.filter((other) => other.trace !== card.trace)];
    this.#setSkipped([...this.skipped].filter((trace) => trace !== card.trace));
    this.sync();
  }

  unskip() {
    this.#setSkipped([]);
    this.sync();
  }

  /* Ask for `mine` or `reopen`, once everything before it is saved. */
  request(request) {
    this.#request = request;
    this.sync();
  }

  sync() {
    this.#activeAt = performance.now();
    this.#isDirty = true;
    if (!this.#sent) this.#sendIn(0);
  }

  /* For when the card may be about to go: do not wait for the reply under way. */
  flush() {
    if (this.#isDirty) this.#send();
  }

  stop() {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  receive(data) {
    if (data.to === undefined || data.to !== this.#sent?.id) {
      // The page was run anew, or the app was restarted.
      if (data.to === undefined) this.#sendIn(0);
      return;
    }
    const asked = this.#sent;
    this.#sent = null;
    this.isLate = this.isSignedOut = false;
    this.#unanswered = { passed: new Set(), done: 0 };
    this.outbox.settle(data.outcomes);
    this.#take(data);
    if (asked.request === this.#request) this.#request = {};

    const isMissing = data.order.length > this.cards.length + this.#unsent.passed.size;
    const isBusy = this.outbox.waiting().length || data.refilling || isMissing || Object.keys(this.#request).length;
    const inTrouble = (data.saveTrouble && this.outbox.waiting().length) || this.outbox.isStuck || data.refillTrouble;
    this.#sendIn(this.#isDirty ? 0 : inTrouble ? RETRY_MS : isBusy ? 0 : HEARTBEAT_MS, !isBusy && !inTrouble);
    this.#changed(data);
  }

  #take(data) {
    // A card may outlast the app that knew its question.
    this.server = { ...data, questions: { ...this.server?.questions, ...data.questions } };
    const known = new Map([...data.cards, ...this.cards].map((card) => [card.trace, card]));
    // The steps of the trace on screen stay together, however the rest is queued anew.
    const kept = this.cards.filter((card) => card.whole === this.cards[0].whole || card.own);
    const gone = new Set([...this.#unsent.passed, ...this.skipped, ...kept.map((card) => card.trace)]);
    // Until the server has received the outbox, it may offer a trace that is answered there.
    if (!data.to) for (const { entry } of this.outbox.waiting()) gone.add(entry.trace);
    this.cards = [...kept, ...data.order.filter((id) => known.has(id) && !gone.has(id)).map((id) => known.get(id))];
  }

  #setSkipped(traces) {
    this.skipped = new Set(traces.slice(-this.server.limits.skipped));
    if (traces.length) this.#storage.set("", [...this.skipped]);
    else this.#storage.delete("");
  }

  // An idle card falls silent after a while, which frees its traces for the other raters. An empty one waits for more.
  #sendIn(delay, isHeartbeat = false) {
    clearTimeout(this.#timer);
    if (isHeartbeat && this.cards.length && !this.#isDirty && performance.now() - this.#activeAt > AWAY_MS) return;
    this.#timer = setTimeout(() => this.#send(), Math.max(delay, this.#sentAt + GAP_MS - performance.now()));
  }

  #send() {
    const entries = this.outbox.waiting().slice(0, this.server.limits.entries).map((item) => item.entry);
    const request = entries.length ? null : this.#request;
    this.#sent = { id: randomId(), request };
    this.#sentAt = performance.now();
    this.#isDirty = false;
    for (const trace of this.#unsent.passed) this.#unanswered.passed.add(trace);
    this.#unanswered.done += this.#unsent.done;
    this.#unsent = { passed: new Set(), done: 0 };
    const have = this.cards.map((card) => card.trace);

    // Set first, so that whatever goes wrong from here on, the message is sent again.
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.isLate = true;
      this.#send();
      this.#changed({});
      this.#checkSignIn();
    }, this.isLate ? 2 * LATE_MS : LATE_MS);
    this.#post({ id: this.#sent.id, entries, have, skipped: [...this.skipped], ...request });
  }

  async #checkSignIn() {
    const reply = await fetch(location.pathname, { method: "HEAD", cache: "no-store", redirect: "manual" }).catch(() => null);
    if (!reply || !this.isLate || this.#isStopped) return;
    this.isSignedOut = [401, 403].includes(reply.status);
    this.#changed({});
  }
}

/* The labeling card: what each key and button does. */

const UNDO_DEPTH = 50;
const MAX_SECONDS = 600; // Longer than this on one question is a break.
const MAX_QUOTE_CHARS = 500;
const KEYS = {
  a: "focusOptions",
  d: "discuss",
  e: "expect",
  g: "settled",
  k: "keepReason",
  m: "mine",
  n: "note",
  s: "skip",
  t: "cantTell",
  u: "undo",
  w: "why",
  x: "exact",
  "/": "find",
  "?": "help",
  arrowleft: "previousQuestion",
  arrowright: "nextQuestion",
};

class Card {
  #root;
  #ui = {};
  #queue;
  #drafts;
  #listeners = new AbortController();
  #endWatcher = new IntersectionObserver((seen) => (this.#ui.more.hidden = seen.at(-1).isIntersecting));
  #steps = []; // What Undo takes back, the newest last.
  #shown = {};
  #shownAt = 0;
  #isPainted = false;
  #mine = null;

  constructor(root, data, post) {
    this.#root = root;
    for (const node of root.querySelectorAll("[id]")) {
      this.#ui[node.id.replace(/-(\w)/g, (_, letter) => letter.toUpperCase())] = node;
    }
    for (const field of root.querySelectorAll("textarea, #why")) field.maxLength = data.limits.text;
    this.#drafts = new BrowserStorage(`samepage.draft.${data.scope}.`);
    this.#queue = new TaskQueue(data, new Outbox(data.scope), post, (reply) => this.#received(reply));
    this.#listen();
    this.#endWatcher.observe(this.#ui.end);
    this.#fitWindow();
    this.#draw();
    if (document.activeElement === document.body) this.#rest();
  }

  receive(data) {
    this.#queue.receive(data);
  }

  stop() {
    this.#listeners.abort();
    this.#endWatcher.disconnect();
    this.#queue.stop();
  }

  get #card() {
    return this.#queue.isSignedOut ? undefined : this.#queue.cards[0];
  }

  get #ask() {
    return this.#card?.asks[this.#card.at];
  }

  get #questions() {
    return this.#queue.server.questions;
  }

  get #options() {
    return this.#questions[this.#ask.question].options;
  }

  get #isOpenQuestion() {
    return Boolean(this.#card) && this.#questions[this.#ask.question].open;
  }

  get #isPair() {
    return Boolean(this.#card) && this.#questions[this.#ask.question].pair;
  }

  /* A press counts only for a question that has reached the screen. */
  get #canAnswer() {
    return Boolean(this.#card) && this.#isPainted;
  }

  #actions = {
    choose: (place) => {
      const option = this.#canAnswer && this.#options[place];
      if (!option) return;
      const needsWords = option.negative && this.#isOpenQuestion && !this.#ui.note.value.trim();
      if (needsWords) this.#ui.note.focus();
      else this.#answer("label", option.value, option.caption);
    },
    key: (digit) => {
      if (this.#card) this.#actions.choose(this.#options.findIndex((option) => option.key === digit));
    },
    cantTell: () => this.#answer("cant_tell", null, "Can’t tell"),
    skip: () => {
      if (!this.#canAnswer) return;
      const card = this.#card;
      for (const ask of card.asks) {
        if (ask.answer && this.#reason(card, ask) !== ask.answer.text) {
          this.#record(card, ask, { ...ask.answer, text: this.#reason(card, ask) });
        }
      }
      if (!isAnswered(card)) this.#remember({ card });
      this.#queue.pass({ skipping: !isAnswered(card) });
    },
    undo: () => {
      const { card, ask, before } = this.#steps.pop() ?? {};
      if (!card) return;
      if (ask) {
        const undone = ask.answer;
        this.#record(card, ask, before);
        if (undone.text) {
          this.#drafts.set(draftName(card, ask), undone.text);
          this.#drafts.set(undoneName(card, ask), undone);
        }
        card.at = card.asks.indexOf(ask);
      }
      this.#queue.putBack(card);
    },
    discuss: () => {
      if (!this.#canAnswer || this.#isPair) return;
      const ask = this.#ask;
      ask.discuss = !ask.discuss;
      this.#send(this.#card, ask, "Discuss", { kind: "discuss", value: ask.discuss, text: this.#ui.note.value });
    },
    note: () => this.#card && this.#ui.note.focus(),
    why: () => {
      const { card, ask } = this.#steps.at(-1) ?? {};
      if (!ask?.answer) return;
      Object.assign(this.#ui.why, { hidden: false, value: this.#reason(card, ask), about: { card, ask } });
      this.#ui.why.focus();
    },
    keepReason: () => {
      const { card, ask, dropped } = this.#steps.at(-1) ?? {};
      if (dropped && ask.answer && !ask.answer.text) this.#record(card, ask, { ...ask.answer, text: dropped });
    },
    step: (place) => {
      if (this.#card?.asks[place]) this.#card.at = Number(place);
    },
    previousQuestion: () => this.#actions.step(this.#card?.at - 1),
    nextQuestion: () => this.#actions.step(this.#card?.at + 1),
    focusOptions: () => (this.#ui.options.firstElementChild ?? this.#ui.number).focus(),
    find: () => this.#ui.trace.querySelector("input[type=search]")?.focus(),
    exact: () => this.#ui.trace.querySelector(".t-switch")?.toggleAttribute("open"),
    expect: () => {
      if (!this.#card || this.#isPair) return;
      const typed = this.#drafts.get(this.#card.trace) ?? this.#card.expectations;
      for (const field of this.#ui.expectForm.querySelectorAll("textarea")) field.value = typed[field.name] ?? "";
      this.#ui.expecting.showModal();
    },
    more: () => this.#ui.reading.scrollBy({ top: 0.8 * this.#ui.reading.clientHeight, behavior: "smooth" }),
    help: () => this.#ui.help.showModal(),
    close: () => this.#root.querySelector("dialog[open]").close(),
    unskip: () => this.#queue.unskip(),
    discard: () => this.#queue.outbox.discardRefused(),
    mine: () => {
      this.#ui.mine.showModal();
      this.#actions.minePage(0);
    },
    settled: () => {
      setText(this.#ui.settledText, "Loading…");
      this.#ui.settledRows.replaceChildren();
      this.#ui.settled.showModal();
      this.#queue.request({ settled: true });
    },
    minePage: (start) => this.#request({ mine: Number(start) }),
    reopen: (place) => this.#request({ reopen: this.#mine.rows[place].trace }),
    withdraw: (place) => {
      const row = this.#mine.rows[place];
      this.#steps = this.#steps.filter((step) => step.card.trace !== row.trace);
      this.#send(row, row, "Withdrawal", { kind: "withdraw" });
      this.#actions.minePage(this.#mine.start);
    },
  };

  #act(name, value) {
    this.#actions[name](value);
    this.#draw();
  }

  #answer(kind, value, caption) {
    if (!this.#canAnswer) return;
    const card = this.#card;
    const ask = this.#ask;
    const seconds = Math.min((performance.now() - this.#shownAt) / 1000, MAX_SECONDS);
    const text = this.#ui.note.value.trim();
    // A reason belongs to the answer that it was given for.
    const earlier = [this.#drafts.get(undoneName(card, ask)), ask.answer].find((each) => each?.text === text);
    const isStale = earlier && (earlier.kind !== kind || earlier.value !== value);
    this.#drafts.set(guidanceName(ask), this.#questions[ask.question].guidance);
    this.#remember({ card, ask, before: ask.answer, dropped: isStale ? text : "" });
    this.#record(card, ask, { kind, value, caption, text: isStale ? "" : text }, seconds);
    if (isAnswered(card)) this.#queue.pass();
    else card.at = card.asks.findIndex((each) => !each.answer);
  }

  /* Make `answer` the rater's answer, or withdraw theirs if it is null. */
  #record(card, ask, answer, seconds = 0) {
    const counts = () => Number(!card.extra && isAnswered(card));
    const counted = counts();
    ask.answer = answer;
    this.#queue.count(counts() - counted);
    const { version } = this.#questions[ask.question];
    const { kind = "withdraw", value, text, caption = "Withdrawal" } = answer ?? {};
    this.#send(card, ask, caption, { kind, value, text, seconds, version });
    this.#drafts.delete(draftName(card, ask));
    this.#drafts.delete(undoneName(card, ask));
  }

  #send({ trace, preview }, { ticket }, caption, fields) {
    this.#queue.outbox.add({ trace, ticket, ...fields }, `${caption}, on “${preview}”`);
    this.#queue.sync();
  }

  #remember(step) {
    this.#steps = [...this.#steps.slice(1 - UNDO_DEPTH), step];
  }

  #reason(card, ask) {
    return (this.#drafts.get(draftName(card, ask)) ?? ask.answer?.text ?? "").trim();
  }

  #saveNumber() {
    const { number } = this.#ui;
    if (!this.#options.length) return this.#answer("label", number.valueAsNumber, number.value);
    const place = this.#options.findIndex((option) => Number(option.caption) === number.valueAsNumber);
    if (place >= 0) return this.#actions.choose(place);
    number.setCustomValidity("Type one of the numbers above.");
    number.reportValidity();
  }

  #saveWhy() {
    const { why } = this.#ui;
    if (why.hidden) return;
    why.hidden = true;
    const { card, ask } = why.about;
    const text = why.value.trim();
    if (text !== ask.answer.text) this.#record(card, ask, { ...ask.answer, text });
    this.#draw();
  }

  #saveExpectations() {
    const card = this.#card;
    for (const [name, text] of new FormData(this.#ui.expectForm)) {
      if (text.trim() === (card.expectations[name] ?? "")) continue;
      card.expectations[name] = text.trim();
      this.#send(card, card.asks[0], "Ideal reply", { kind: "expectation", value: name, text });
    }
    this.#drafts.delete(card.trace);
    this.#ui.expecting.close();
  }

  #quoteSelection() {
    const selection = this.#root.getRootNode().getSelection?.() ?? document.getSelection();
    const words = selection.toString().replace(/\s+/g, " ").trim();
    if (!words || !this.#card) return;
    const { note } = this.#ui;
    const quote = `“${words.length > MAX_QUOTE_CHARS ? `${words.slice(0, MAX_QUOTE_CHARS)}…` : words}” `;
    // A selection that is adjusted before anything is typed replaces its quote.
    const kept = note.value === note.quoted?.after ? note.quoted.before : note.value;
    const isNew = !note.quoted?.words || !(words.includes(note.quoted.words) || note.quoted.words.includes(words));
    const before = isNew ? note.value : kept;
    if (before.includes(quote.trim()) || before.length + quote.length >= note.maxLength) return;
    note.value = `${before}${before && "\n"}${quote}`;
    note.quoted = { words, before, after: note.value };
    note.scrollTop = note.scrollHeight;
    note.dispatchEvent(new Event("input"));
  }

  #request(request) {
    setText(this.#ui.mineText, "Loading…");
    this.#ui.mineRows.replaceChildren();
    this.#ui.minePages.replaceChildren();
    this.#queue.request(request);
  }

  #received({ mine, reopened, settled, failed }) {
    if (this.#ui.settled.open) {
      if (settled) drawSettled(this.#ui, settled, this.#questions);
      if (failed) setText(this.#ui.settledText, failed);
    }
    if (this.#ui.mine.open) {
      if (mine) drawMine(this.#ui, (this.#mine = mine), this.#questions);
      if (failed) setText(this.#ui.mineText, failed);
      if (reopened) {
        this.#steps = this.#steps.filter((step) => step.card.trace !== reopened.trace);
        this.#queue.putBack(reopened);
        this.#ui.mine.close();
      }
    }
    this.#draw();
  }

  #draw() {
    const ui = this.#ui;
    const card = this.#card;
    if (card) card.at ??= 0;
    if (card !== this.#shown.card) {
      ui.trace.innerHTML = card?.html ?? "";
      ui.trace.dataset.trace = card?.trace ?? "";
      enhanceTrace(ui.trace);
      ui.reading.scrollTop = 0;
    }
    if (this.#ask !== this.#shown.ask) {
      this.#shownAt = performance.now();
      this.#isPainted = false;
      requestAnimationFrame(() => (this.#isPainted = true));
      Object.assign(ui.note, { value: card ? this.#reason(card, this.#ask) : "", quoted: null });
      ui.number.value = this.#ask?.answer?.value ?? "";
      ui.number.setCustomValidity("");
      if (card) this.#foldGuidance();
      if (this.#shown.card) this.#rest();
    }
    this.#shown = { card, ask: this.#ask };
    ui.trace.dataset.held = this.#queue.cards.length;
    ui.panel.hidden = !card;
    ui.empty.hidden = Boolean(card);
    if (card) drawQuestion(ui, card, this.#questions);
    else drawEmpty(ui, this.#queue);
    drawTop(ui, this.#queue);
    drawLast(ui, this.#steps.at(-1), this.#questions);
    ui.last.hidden = this.#queue.isSignedOut || !(card || this.#steps.length);
  }

  /* Guidance is open until the rater has answered under this wording. A small screen then folds it. */
  #foldGuidance() {
    const { guidance } = this.#ui;
    const isNew = this.#drafts.get(guidanceName(this.#ask)) !== this.#questions[this.#ask.question].guidance;
    if (isNew || guidance.wasNew !== false) guidance.open = isNew || this.#root.clientWidth > 800;
    guidance.wasNew = isNew;
  }

  /* The focus rests on the text, where the arrow keys scroll it. */
  #rest() {
    this.#ui.reading.focus({ preventScroll: true });
  }

  #fitWindow() {
    const scrolled = this.#root.getRootNode().host.closest('[data-testid="stMain"]')?.scrollTop ?? 0;
    this.#root.style.setProperty("--above", `${Math.ceil(this.#root.getBoundingClientRect().top + scrolled)}px`);
  }

  #onKey(event) {
    const ui = this.#ui;
    const [target] = event.composedPath();
    if (event.isComposing || event.altKey) return;
    const claim = () => (event.preventDefault(), event.stopPropagation());
    if (event.ctrlKey || event.metaKey) {
      if (event.key === "Enter" && ui.expecting.open) (claim(), ui.expectForm.requestSubmit());
      return;
    }
    if (target === ui.note || target === ui.why || target === ui.number) {
      const isDone = event.key === "Enter" && !event.shiftKey && target !== ui.number;
      if (isDone || event.key === "Escape") (claim(), this.#rest());
      if (isDone && target === ui.note && this.#isOpenQuestion && ui.note.value.trim()) {
        this.#act("choose", this.#options.findIndex((option) => option.negative));
      }
      return;
    }
    const isBusy = this.#root.querySelector("dialog[open]") ?? document.querySelector('[role="dialog"], [role="listbox"]');
    if (isBusy || target.matches?.("input, textarea, select, [contenteditable]")) return;
    if (event.repeat && target.matches?.("button") && event.key === "Enter") return claim();

    const turn = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
    if (turn && target.parentElement === ui.options) {
      return (claim(), ui.options.children[Number(target.value) + turn]?.focus());
    }
    if (this.#canAnswer && !ui.numberForm.hidden && /^[\d.,-]$/.test(event.key)) return ui.number.select(), ui.number.focus();
    const letter = this.#isPair && this.#options.find((option) => option.key === event.key.toUpperCase())?.key;
    if (letter) return claim(), event.repeat || this.#act("key", letter);
    // On some keyboards, such as the French one, the row of digits types other characters.
    const isNamed = Object.hasOwn(KEYS, event.key.toLowerCase());
    const digit = /^\d$/.test(event.key) ? event.key : !isNamed && !event.shiftKey && /^Digit(\d)$/.exec(event.code)?.[1];
    if (!digit && !isNamed) return;
    claim();
    if (!event.repeat) this.#act(digit ? "key" : KEYS[event.key.toLowerCase()], digit);
  }

  #listen() {
    const ui = this.#ui;
    const on = (node, type, listener, capture = false) =>
      node.addEventListener(type, listener, { signal: this.#listeners.signal, capture });
    const submit = (form, save) => on(form, "submit", (event) => (event.preventDefault(), save(), this.#draw()));

    on(window, "keydown", (event) => this.#onKey(event), true);
    // Streamlit takes R and C for itself, and cannot see that they were typed in a field of the card.
    for (const type of ["keydown", "keyup"]) on(this.#root, type, (event) => event.stopPropagation());
    on(this.#root, "click", (event) => {
      const control = event.target.closest("[data-do]");
      // The second click of a double click would land on the next trace.
      if (!control || event.detail > 1) return;
      if (event.detail && !control.closest("dialog")) this.#rest();
      this.#act(control.dataset.do, control.value);
    });
    on(ui.reading, "pointerup", (event) => event.target.matches("input") || setTimeout(() => this.#quoteSelection()));
    on(ui.note, "input", () => this.#drafts.set(draftName(this.#card, this.#ask), ui.note.value));
    on(ui.why, "input", () => this.#drafts.set(draftName(ui.why.about.card, ui.why.about.ask), ui.why.value));
    on(ui.number, "input", () => ui.number.setCustomValidity(""));
    on(ui.why, "blur", () => this.#saveWhy());
    on(ui.expectForm, "input", () => this.#drafts.set(this.#card.trace, Object.fromEntries(new FormData(ui.expectForm))));
    submit(ui.numberForm, () => this.#saveNumber());
    submit(ui.expectForm, () => this.#saveExpectations());
    for (const dialog of this.#root.querySelectorAll("dialog")) on(dialog, "close", () => this.#rest());

    on(window, "resize", () => this.#fitWindow());
    on(window, "pointerdown", () => this.#queue.flush(), true);
    on(window, "pagehide", () => (this.#saveWhy(), this.#queue.flush()));
    on(window, "focus", () => this.#queue.sync());
    on(window, "beforeunload", (event) => this.#queue.outbox.isDurable || event.preventDefault());
  }
}

function draftName(card, ask) {
  return `${card.trace}.${ask.question}`;
}

function guidanceName(ask) {
  return `guidance.${ask.question}`;
}

function undoneName(card, ask) {
  return `undone.${draftName(card, ask)}`;
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".labeling");
  root.post = (message) => setStateValue("message", message);
  root.card ??= new Card(root, data, (message) => root.post(message));
  root.card.receive(data);
  return () => {
    root.card?.stop();
    root.card = null;
  };
}

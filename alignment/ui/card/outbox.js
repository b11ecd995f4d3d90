/* What the rater has done or typed, kept in this browser until the store has it. */

const OUTBOXES = "samepage.outbox.";
const STUCK_MS = 4000;

/* localStorage under a prefix. A value that it refuses, when full or blocked, lasts as long as the page. */
class BrowserStorage {
  #prefix;
  #inMemory = new Map();

  constructor(prefix) {
    this.#prefix = prefix;
  }

  get isDurable() {
    return this.#inMemory.size === 0;
  }

  get(name) {
    return this.#inMemory.get(name) ?? attempt(() => JSON.parse(localStorage.getItem(this.#prefix + name)));
  }

  set(name, value) {
    this.#inMemory.delete(name);
    try {
      localStorage.setItem(this.#prefix + name, JSON.stringify(value));
    } catch {
      this.#inMemory.set(name, value);
    }
  }

  delete(name) {
    this.#inMemory.delete(name);
    attempt(() => localStorage.removeItem(this.#prefix + name));
  }

  values() {
    const keys = (attempt(() => Object.keys(localStorage)) ?? []).filter((key) => key.startsWith(this.#prefix));
    const names = new Set([...keys.map((key) => key.slice(this.#prefix.length)), ...this.#inMemory.keys()]);
    return [...names].map((name) => this.get(name)).filter(Boolean);
  }
}

function attempt(read) {
  try {
    return read();
  } catch {
    return null;
  }
}

function randomId() {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");
}

/* Each entry has a key of its own, so that two tabs cannot overwrite each other's. */
class Outbox {
  #storage;
  #newest = 0;
  #movedAt = Date.now();

  constructor(scope) {
    this.#storage = new BrowserStorage(`${OUTBOXES}${scope}.`);
  }

  get isDurable() {
    return this.#storage.isDurable;
  }

  /* Whether entries wait, and none has been saved for a while. */
  get isStuck() {
    const [oldest] = this.waiting();
    return Boolean(oldest) && Date.now() - Math.max(oldest.at, this.#movedAt) > STUCK_MS;
  }

  /* `about` describes the entry to the rater, should the server refuse it. */
  add(fields, about) {
    this.#newest = Math.max(Date.now(), this.#newest + 1);
    const entry = { ...fields, id: randomId(), text: (fields.text ?? "").toWellFormed() };
    this.#storage.set(entry.id, { entry, about, at: this.#newest });
  }

  waiting() {
    return this.#items().filter((item) => !item.refusal);
  }

  refused() {
    return this.#items().filter((item) => item.refusal);
  }

  /* An outcome is null for an entry that is saved, else the reason why it never will be. */
  settle(outcomes) {
    for (const [id, refusal] of Object.entries(outcomes)) {
      const item = this.#storage.get(id);
      if (item) this.#movedAt = Date.now();
      if (item && refusal) this.#storage.set(id, { ...item, refusal });
      else this.#storage.delete(id);
    }
  }

  discardRefused() {
    for (const item of this.refused()) this.#storage.delete(item.entry.id);
  }

  #items() {
    return this.#storage.values().filter((item) => item.entry?.id).sort((a, b) => a.at - b.at);
  }
}

/* Adds search to the trace in `element`. Matches are painted as highlights, so the text is never changed. */
function enhanceTrace(element) {
  const trace = element.matches?.(".trace") ? element : element.querySelector(".trace");
  if (!trace || trace.querySelector(".t-search")) return;

  const MAX_MATCHES = 1000;
  const BLOCKS = "div, p, li, dt, td, th, pre, summary";
  const bar = trace.querySelector(".t-bar");
  bar.insertAdjacentHTML(
    "beforeend",
    `<div class="t-search">
      <output aria-live="polite"></output>
      <button type="button" aria-label="Previous match">↑</button>
      <button type="button" aria-label="Next match">↓</button>
      <input type="search" dir="auto" placeholder="Find in this text" aria-label="Find in this text">
    </div>`,
  );
  const [count, previous, next, field] = bar.lastElementChild.children;
  const exactSwitch = bar.querySelector(".t-switch");
  let matches = [];
  let current = 0;
  let cameFrom = null;
  const openedBySearch = [];

  // Highlights are named for the whole page, so every view on it shares these two.
  function paint(name, priority, ranges) {
    if (!CSS.highlights.has(name)) CSS.highlights.set(name, Object.assign(new Highlight(), { priority }));
    const painted = CSS.highlights.get(name);
    for (const range of painted) {
      const node = range.startContainer;
      if (node.nodeType !== Node.TEXT_NODE || !node.isConnected || trace.contains(node)) painted.delete(range);
    }
    for (const range of ranges) painted.add(range);
  }

  // The text of each block in one piece, so that a phrase is found across bold words.
  function blocks() {
    const skipped = `.t-bar, .t-title, .t-note, .t-more > summary, ${exactSwitch?.open ? ".t-formatted" : ".t-exact"}`;
    const walker = document.createTreeWalker(trace, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT, (node) => {
      if (node.nodeType === Node.TEXT_NODE) return NodeFilter.FILTER_ACCEPT;
      return node.matches(skipped) ? NodeFilter.FILTER_REJECT : NodeFilter.FILTER_SKIP;
    });
    const found = [];
    while (walker.nextNode()) {
      const node = walker.currentNode;
      const owner = node.parentElement.closest(BLOCKS);
      if (found.at(-1)?.owner !== owner) found.push({ owner, text: "", nodes: [] });
      const block = found.at(-1);
      block.nodes.push({ node, start: block.text.length });
      block.text += node.data;
    }
    return found;
  }

  function find(words) {
    const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "giu");
    const ranges = [];
    for (const { text, nodes } of blocks()) {
      for (const match of text.matchAll(pattern)) {
        const end = match.index + match[0].length;
        const first = nodes.findLast(({ start }) => start <= match.index);
        const last = nodes.findLast(({ start }) => start < end);
        const range = new Range();
        range.setStart(first.node, match.index - first.start);
        range.setEnd(last.node, end - last.start);
        if (ranges.push(range) === MAX_MATCHES) return ranges;
      }
    }
    return ranges;
  }

  function reveal(range) {
    const owner = range.startContainer.parentElement;
    for (let node = owner; node !== trace; node = node.parentElement) {
      const fold = node.matches(".t-long") ? node.lastElementChild : node;
      if (fold.matches("details:not([open])")) {
        fold.open = true;
        openedBySearch.push(fold);
      }
    }
    // A block may be many screens tall, so scroll to the match itself, in every scrolling ancestor.
    owner.scrollIntoView({ block: "nearest" });
    for (let node = owner; node; node = node.parentElement ?? node.getRootNode().host) {
      if (node.scrollHeight <= node.clientHeight) continue;
      const frame = node === document.scrollingElement ? { top: 0 } : node.getBoundingClientRect();
      const offset = range.getBoundingClientRect().top - frame.top;
      if (offset < node.clientHeight * 0.2 || offset > node.clientHeight * 0.7) {
        node.scrollTop += offset - node.clientHeight * 0.4;
      }
    }
  }

  function show(place) {
    current = matches.length ? (place + matches.length) % matches.length : 0;
    paint("trace-current", 1, matches.slice(current, current + 1));
    const total = `${matches.length}${matches.length === MAX_MATCHES ? "+" : ""}`;
    count.textContent = matches.length ? `${current + 1} of ${total}` : field.value.trim() && "Not found";
    if (matches.length) reveal(matches[current]);
  }

  function search() {
    const words = field.value.trim();
    // The first letters of a word match almost anywhere, and should not leave folds open behind them.
    for (const fold of openedBySearch.splice(0)) fold.open &&= !words;
    matches = words ? find(words) : [];
    bar.classList.toggle("t-searching", Boolean(words));
    paint("trace-match", 0, matches);
    show(0);
  }

  function leaveField() {
    if (!field.matches(":focus")) return;
    field.blur();
    cameFrom?.focus({ preventScroll: true });
  }

  field.addEventListener("focus", (event) => (cameFrom = event.relatedTarget));
  field.addEventListener("input", search);
  field.addEventListener("keydown", (event) => {
    event.stopPropagation(); // A digit typed here is no label.
    if (event.isComposing) return;
    if (event.key === "Enter") show(current + (event.shiftKey ? -1 : 1));
    if (event.key === "Escape") {
      field.value = "";
      search();
      leaveField();
    }
  });
  previous.addEventListener("click", () => show(current - 1));
  next.addEventListener("click", () => show(current + 1));
  exactSwitch?.addEventListener("toggle", () => field.value && search());
  const enlarge = (event) => event.target.matches(".t-image") && event.target.classList.toggle("t-enlarged");
  trace.addEventListener("click", enlarge);
  trace.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches(".t-image, .t-file")) return;
    event.stopPropagation();
    enlarge(event);
  });
  // A click on a control takes no focus, so the page's keys keep working.
  trace.addEventListener("mousedown", (event) => {
    if (!event.target.closest("summary, button, .t-image, .t-file")) return;
    event.preventDefault();
    leaveField();
  });
}

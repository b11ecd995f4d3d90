/* The table of traces. A click or a key marks a row at once; the server then draws it beside the table. */

function cell(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

function checkbox(label) {
  return Object.assign(document.createElement("input"), { type: "checkbox", ariaLabel: label });
}

function answerCell({ text, detail, negative }) {
  return cell("td", "answer", cell("b", negative ? "negative" : "", text), detail && cell("small", "", detail));
}

function drawRows(root, { rows, columns }) {
  const titles = ["Trace", ...columns].map((title) => cell("th", title === "Trace" ? "" : "answer", title));
  const head = cell("tr", "", cell("th", "pick", checkbox("Select all")), ...titles, cell("th", "about", "Time and tags"));
  root.querySelector("thead").replaceChildren(head);
  root.querySelector("tbody").replaceChildren(
    ...rows.map((row) => {
      const opener = Object.assign(cell("button", "request", row.request || "No request"), { type: "button", dir: "auto" });
      const reply = Object.assign(cell("small", "", row.reply), { dir: "auto" });
      const hidden = row.hidden && columns.length && Object.assign(cell("td", "answer", cell("small", "", "Held out")), { colSpan: columns.length });
      const made = cell(
        "tr",
        "",
        cell("td", "pick", checkbox(`Select: ${row.request}`)),
        cell("td", "", opener, reply),
        ...(hidden ? [hidden] : row.answers.map(answerCell)),
        cell("td", "about", cell("small", "", row.time), Object.assign(cell("small", "", row.tags), { title: row.tags })),
      );
      made.dataset.trace = row.id;
      return made;
    }),
  );
}

function mark(root) {
  const rows = [...root.querySelectorAll("tbody tr")];
  for (const row of rows) {
    row.ariaCurrent = row.dataset.trace === root.opened ? "true" : null;
    row.querySelector("input").checked = root.picked.has(row.dataset.trace);
  }
  root.querySelector("thead input").checked = rows.every((row) => root.picked.has(row.dataset.trace));
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".table");
  root.picked ??= new Set(data.picked);
  root.opened ??= data.opened;
  const drawn = JSON.stringify([data.rows, data.columns]);
  const ids = data.rows.map((row) => row.id);
  const reveal = () => root.querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  if (root.drawn !== drawn) {
    root.drawn = drawn;
    drawRows(root, data);
    if (!ids.includes(root.opened)) root.opened = data.opened;
  }
  mark(root);

  const tell = () => (mark(root), setStateValue("choice", { opened: root.opened, picked: [...root.picked] }));
  const toggle = (id) => root.picked.delete(id) || root.picked.add(id);
  const onClick = ({ target }) => {
    const id = target.closest("tr")?.dataset.trace;
    if (!target.closest(".pick")) root.opened = id ?? root.opened;
    else if (id) toggle(id);
    else root.picked = new Set(ids.every((each) => root.picked.has(each)) ? [] : ids);
    tell();
  };
  const onKey = (event) => {
    const [target] = event.composedPath();
    const isInside = root.contains(target);
    const isTyping = !isInside && target.matches?.("input, textarea, select, [contenteditable]");
    const isBusy = document.querySelector('[role="dialog"], [role="listbox"]');
    if (isTyping || isBusy || event.ctrlKey || event.metaKey || event.altKey) return;
    const arrows = isInside || target === document.body ? { ArrowDown: 1, ArrowUp: -1 } : {};
    const step = { j: 1, k: -1, ...arrows }[event.key];
    if (step) root.opened = ids[ids.indexOf(root.opened) + step] ?? root.opened;
    else if (event.key === "x" && root.opened) toggle(root.opened);
    else return;
    event.preventDefault();
    tell();
    reveal();
  };
  root.listeners?.abort();
  const { signal } = (root.listeners = new AbortController());
  root.addEventListener("click", onClick, { signal });
  window.addEventListener("keydown", onKey, { signal });
  return () => root.listeners.abort();
}

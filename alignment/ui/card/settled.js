/* Settled cases: the pinned examples, and how the rater's own disagreements ended. */

function drawSettled(ui, cases, questions) {
  const several = new Set(cases.map((each) => each.question)).size > 1;
  const section = (title, rows) =>
    rows.length ? [element("h3", {}, title), ...rows.map((row) => settledRow(row, several && questions[row.question].text))] : [];
  setText(ui.settledText, cases.length ? "Open one to read it." : "Nothing has been settled yet.");
  ui.settledRows.replaceChildren(
    ...section("Examples", cases.filter((each) => each.pinned)),
    ...section("How your disagreements were settled", cases.filter((each) => !each.pinned)),
  );
}

function settledRow({ preview, answer, reason, own, html }, question) {
  const view = element("div", { innerHTML: html });
  enhanceTrace(view);
  const summary = element(
    "summary",
    { dir: "auto" },
    element("b", {}, `Settled as ${answer}. `),
    reason,
    element("small", {}, [own && `You said ${own}.`, question, preview].filter(Boolean).join(" ")),
  );
  return element("details", { className: "settled" }, summary, view);
}

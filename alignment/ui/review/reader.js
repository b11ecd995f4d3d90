// Shows a neighbour of the trace as soon as its button is pressed. The server's answer then has the last word.
export default function ({ data, parentElement }) {
  const view = parentElement.querySelector(".r-reader");

  function draw(html) {
    if (!html || view.shown === html) return; // Open folds and the search survive a rerun.
    view.innerHTML = view.shown = html;
    enhanceTrace(view);
  }

  function move(event) {
    const button = event.target.closest?.("button:enabled");
    for (const [key, html] of Object.entries(data.behind_buttons)) {
      if (button?.closest(`.st-key-${CSS.escape(key)}`)) draw(html);
    }
  }

  if (view.answer !== data.answer) draw(data.html);
  view.answer = data.answer;
  // This function runs again for new data, with no clean-up between.
  removeEventListener("click", view.move, true);
  addEventListener("click", (view.move = move), true);
  return () => removeEventListener("click", view.move, true);
}

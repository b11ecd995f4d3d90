// Streamlit's own shortcuts wait for the server, and press buttons in hidden tabs too.
const STEPS = '[class*="st-key-steps_"]';
const SHOWN = "[role=tabpanel]:not([inert])";
const ENTER_SUBMITS = '[class*="st-key-enter_submits_"]';
const TYPING = "textarea, input:not([type=radio], [type=checkbox])";

export default function () {
  const find = (selector) => [...document.querySelectorAll(`${STEPS} ${selector}`)];
  const current = () => find("[role=tab]").findIndex((tab) => tab.ariaSelected === "true");

  const targets = {
    arrowleft: () => find("[role=tab]")[current() - 1],
    arrowright: () => find("[role=tab]")[current() + 1],
    p: () => find(`${SHOWN} [class*="_pager_previous"] button`)[0],
    n: () => find(`${SHOWN} [class*="_pager_next"] button`)[0],
  };
  for (let place = 0; place < 6; place++) {
    targets[place + 1] = () => find(`${SHOWN} [class*="st-key-lists_"] button`)[place];
  }

  function press(event) {
    const form = event.key === "Enter" && !event.isComposing && event.target.matches(TYPING) && event.target.closest(ENTER_SUBMITS);
    if (form) setTimeout(() => form.querySelector(".stButton button").click()); // After the field has sent its text.
    const target = targets[event.key?.toLowerCase()];
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    if (!target || isModified || event.composedPath()[0].matches(TYPING)) return;
    event.preventDefault();
    event.stopPropagation();
    target()?.click();
    document.querySelector(STEPS).scrollIntoView();
  }

  function keepInUrl() {
    if (current() < 0) return;
    const address = new URL(location);
    if (address.searchParams.get("step") === String(current() + 1)) return;
    address.searchParams.set("step", current() + 1);
    history.replaceState(history.state, "", address);
  }

  // The server writes the agenda's place into the URL with the step that it last knew, so any redraw counts.
  const watcher = new MutationObserver(keepInUrl);
  watcher.observe(document.body, { subtree: true, childList: true, characterData: true, attributeFilter: ["aria-selected"] });
  keepInUrl();
  addEventListener("keydown", press, true);
  return () => {
    watcher.disconnect();
    removeEventListener("keydown", press, true);
  };
}

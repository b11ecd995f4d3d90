/* Stands in for the card on a page that could not be opened. While answers wait, it tries the page again. */

const RETRY_MS = 5000;

export default function ({ parentElement, setTriggerValue }) {
  const count = new BrowserStorage(OUTBOXES).values().length;
  const notice = parentElement.querySelector("p") ?? parentElement.appendChild(document.createElement("p"));
  notice.role = "alert";
  notice.hidden = !count;
  notice.textContent = `${count} not saved. This browser keeps your answers, and saves them once the Label screen opens again.`;
  const timer = count && setInterval(() => setTriggerValue("retry", true), RETRY_MS);
  return () => clearInterval(timer);
}

/* Draws the card's state. Only the trace view's escaped HTML is set as HTML; everything else is set as text. */

const NEXT_WEEK = { weekday: "long", day: "numeric", month: "long", hour: "numeric", minute: "2-digit" };
const HAS_MOUSE = matchMedia("(hover: hover)").matches;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function keyed(key, caption) {
  return [element("kbd", {}, key), ` ${caption}`];
}

function plural(count, word) {
  return `${count.toLocaleString()} ${word}${count === 1 ? "" : "s"}`;
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text; // A live region repeats whatever is set.
}

/* Rebuilds a node's children only when `signature` changes, so that focus and selections stay. */
function fill(node, signature, children) {
  const text = JSON.stringify(signature);
  if (node.signature === text) return;
  node.signature = text;
  node.replaceChildren(...children().filter(Boolean));
}

function drawTop(ui, queue) {
  const { goal, session, saveTrouble } = queue.server;
  const target = session ? goal : Math.max(goal, queue.done);
  ui.meter.max = target;
  ui.meter.value = queue.done;
  const count = `${queue.done.toLocaleString()} ${queue.done > target ? "answered" : `of ${target.toLocaleString()}`}`;
  setText(ui.count, session?.nextWeek ? `${count} this week` : count);
  const isPastGoal = session && queue.done >= goal && !queue.cards[0]?.own;
  ui.extra.hidden = !(isPastGoal || queue.cards[0]?.extra);
  setText(ui.extra, isPastGoal ? "You have met your goal. The team asks for this one too." : "The team asks for this one first. It is not part of your goal.");

  const { examples, disputes } = queue.server;
  const settled = [examples && plural(examples, "example"), disputes && `${disputes} of yours settled`].filter(Boolean);
  ui.settledButton.hidden = !settled.length;
  fill(ui.settledButton, settled, () => keyed("G", settled.join(", ")));

  const waiting = queue.outbox.waiting().length;
  const refused = queue.outbox.refused();
  const slow = queue.outbox.isStuck && "The store is not answering.";
  const trouble = waiting > 0 && (queue.isLate ? "The app is not answering." : (saveTrouble ?? slow));
  const unsaved = (trouble ? waiting : 0) + refused.length;
  ui.status.dataset.state = unsaved ? "unsaved" : waiting ? "saving" : "saved";
  setText(ui.status, unsaved ? `${unsaved.toLocaleString()} not saved` : waiting ? "Saving…" : "All saved");

  const promise = queue.outbox.isDurable
    ? "Your answers are kept in this browser, and are saved as soon as it is back."
    : "Keep this tab open: your answers are saved as soon as it is back.";
  const warning = queue.isSignedOut ? `${plural(waiting, "answer")} could not be saved: you are signed out.` : `${trouble} ${promise}`;
  ui.alarm.hidden = !unsaved;
  fill(ui.alarm, [trouble, warning, refused.map((item) => item.entry.id)], () => [
    trouble && element("p", {}, warning),
    ...refused.map(({ about, entry, refusal }) =>
      element("p", {}, `Not saved: ${about}${entry.text && ` (“${entry.text}”)`}. ${refusal}`),
    ),
    refused.length && button("discard", "plain", "Discard"),
  ]);
}

function button(action, className, ...children) {
  const made = element("button", { type: "button", className }, ...children);
  made.dataset.do = action;
  return made;
}

function drawEmpty(ui, queue) {
  const { goal, session, refillTrouble } = queue.server;
  const day = session?.open && session.nextWeek && new Date(session.nextWeek).toLocaleString([], NEXT_WEEK);
  const close = queue.outbox.waiting().length ? "" : "You can close this page. ";
  const again = `${close}${day ? `Your link brings more from ${day}.` : "Keep your link: it also brings later work."}`;
  let words = ["Nothing is left to label", `Thank you. ${again}`];
  if (queue.isSignedOut) words = ["You are signed out", "Your link or sign-in no longer works. To go on, ask for a new link."];
  else if (queue.isLate || refillTrouble) words = [refillTrouble ?? "The app is not answering.", "This page goes on by itself once it is back."];
  else if (queue.isWaiting) words = ["Finding the next one…", ""];
  else if (session && queue.done >= goal) words[0] = "You have reached your goal";
  else if (session && !session.open) words[0] = "This session has ended";
  else if (queue.skipped.size) words = ["Only those that you skipped are left", "Answer them if you can. If not, choose Can’t tell."];
  setText(ui.emptyTitle, words[0]);
  setText(ui.emptyText, words[1]);
  ui.unskip.hidden = queue.isWaiting || queue.isSignedOut || queue.skipped.size === 0;
  setText(ui.unskip, `Show the ${queue.skipped.size.toLocaleString()} that you skipped`);
}

function drawQuestion(ui, card, questions) {
  const ask = card.asks[card.at];
  const question = questions[ask.question];
  setText(ui.question, question.text);
  ui.guidance.hidden = !question.guidance;
  setText(ui.guidanceText, question.guidance);
  setText(ui.noteTitle, question.open ? "What is wrong?" : "Your reason");
  setText(ui.noteHint, question.open ? "Enter saves it" : "optional");
  ui.note.placeholder = question.open ? "A sentence, then Enter" : HAS_MOUSE ? "Select any text to quote it here" : "Optional. Write it first";

  ui.steps.hidden = card.asks.length < 2;
  fill(ui.steps, [card.at, card.asks.map((each) => [each.question, each.answer?.caption])], () => [
    element("span", {}, `Question ${card.at + 1} of ${card.asks.length}`),
    ...card.asks.map((each, place) => {
      const step = button("step", "step", each.answer ? "✓" : place + 1);
      step.ariaLabel = `${questions[each.question].text} ${each.answer?.caption ?? "Not answered"}`;
      step.ariaCurrent = place === card.at ? "step" : null;
      return Object.assign(step, { value: place, title: step.ariaLabel });
    }),
  ]);

  fill(ui.options, question.options, () =>
    question.options.map((option, place) => {
      const made = button("choose", "option", option.key && element("kbd", { ariaHidden: "true" }, option.key));
      made.append(element("span", { dir: "auto" }, option.caption));
      return Object.assign(made, { value: place, ariaKeyShortcuts: option.key });
    }),
  );
  ui.options.classList.toggle("many", question.options.length > 5);
  ui.options.classList.toggle("numerals", question.typed || question.options.every((o) => o.caption === o.key));
  question.options.forEach((option, place) => {
    ui.options.children[place].ariaPressed = ask.answer?.value === option.value;
  });

  ui.numberForm.hidden = !question.typed;
  Object.assign(ui.number, { min: question.low ?? "", max: question.high ?? "" });
  const range = [question.low !== null && `from ${question.low}`, question.high !== null && `up to ${question.high}`];
  ui.number.placeholder = question.options.length ? "Or type it" : ["A number", ...range.filter(Boolean)].join(" ");

  ui.cantTell.hidden = ui.discuss.parentElement.hidden = question.pair;
  ui.cantTell.ariaPressed = ask.answer?.kind === "cant_tell";
  ui.discuss.ariaPressed = ask.discuss;
  ui.expect.classList.toggle("filled", Object.values(card.expectations).some(Boolean));
  fill(ui.skip, isAnswered(card), () => keyed("S", isAnswered(card) ? "Keep" : "Skip"));
}

function isAnswered(card) {
  return card.asks.every((ask) => ask.answer);
}

function drawLast(ui, last, questions) {
  const answer = last?.ask?.answer;
  const isNegative = answer && questions[last.ask.question].options.some((o) => o.negative && o.value === answer.value);
  const invites = Boolean(isNegative && !answer.text);
  ui.last.classList.toggle("invites", invites);
  ui.undo.hidden = !last;
  ui.whyButton.hidden = !answer || !ui.why.hidden;
  ui.keepReason.hidden = !last?.dropped || !answer || Boolean(answer.text) || !ui.why.hidden;
  ui.keepReason.title = last?.dropped ?? "";
  const invitation = invites ? "Say what was wrong" : answer?.text ? "Edit your reason" : "Say why";
  fill(ui.whyButton, invitation, () => keyed("W", invitation));
  fill(ui.lastText, last ? [last.card.trace, answer] : null, () =>
    last
      ? ["Last: ", element("b", {}, answer?.caption ?? "Skipped"), ` ${answer?.text ? `“${answer.text}” · ` : ""}${last.card.preview}`]
      : [HAS_MOUSE ? "Press an answer’s key, or click it. It is saved at once, and you can undo it." : "A tap saves your answer. You can undo it."],
  );
}

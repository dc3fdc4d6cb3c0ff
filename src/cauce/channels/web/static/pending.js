// The open room's messages that are on their way, below those that cauce has.

import { $, button, el, keyedList } from "./dom.js";
import { discard, onOutboxChanged, retry, takeBack, unsent } from "./outbox.js";
import { on, state } from "./state.js";
import { messageWithId } from "./transcript.js";
import { size } from "./wording.js";

// cauce has taken these, and its own copy has yet to arrive.
let delivered = [];
const show = keyedList($("pending"), pendingMessage);

export function setUpPending() {
  on("delivered", (message) => delivered.push({ ...message, isDelivered: true }));
  on("messages", draw);
  on("room", draw);
  onOutboxChanged(draw);
}

function draw() {
  const isShownAbove = (message) => messageWithId(`in-${message.id}`);
  delivered = delivered.filter((message) => message.room === state.room && !isShownAbove(message));
  const here = unsent().filter((message) => message.room === state.room);
  const messages = [
    ...delivered,
    ...here.filter((message) => message.failure || !isShownAbove(message)),
  ];
  // Progress is set apart, so that a button is not replaced under the pointer.
  show(messages.map(({ sentBytes, mayHaveArrived, ...message }) => message));
  for (const [place, message] of messages.entries()) {
    const bar = $("pending").children[place].querySelector("progress");
    if (bar) bar.value = message.sentBytes;
  }
}

function pendingMessage(message) {
  const { id, text, files, failure } = message;
  const article = el("article", { className: `message person pending ${failure ? "failed" : ""}` });
  if (text) article.append(el("p", {}, text));
  const chips = files.map((file) =>
    el("span", { className: "chip" }, `${file.name} · ${size(file.size)}`),
  );
  article.append(el("div", { className: "actions" }, ...chips));
  const total = files.reduce((sum, file) => sum + file.size, 0);
  if (total && !failure && !message.isDelivered)
    article.append(el("progress", { max: total, ariaLabel: "Upload" }));

  const foot = el(
    "div",
    { className: "delivery" },
    el("span", { role: failure ? "alert" : "status" }, fateOf(message)),
  );
  const canBeEdited = !message.isDelivered && (failure || message.isHeldUp || total);
  if (failure) foot.append(actionButton("Retry", () => retry(id)));
  if (canBeEdited) foot.append(actionButton("Edit", () => takeBack(id)));
  if (failure) foot.append(actionButton("Discard", () => discard(message)));
  article.append(foot);
  return article;
}

// The button goes with its message, so the composer gets the focus.
function actionButton(label, action) {
  const onclick = () => {
    action();
    $("text").focus();
  };
  return button(label, onclick, "chip");
}

function fateOf({ failure, isDelivered, isHeldUp }) {
  if (failure) return `Not sent. ${failure}`;
  if (isDelivered) return "Sent";
  return isHeldUp ? "Waiting for cauce…" : "Sending…";
}

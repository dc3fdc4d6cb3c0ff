// The buttons of prompts and receipts. A press counts only for what the person has had time to see.

import { callWithRetries, newId } from "./api.js";
import { button, showBanner } from "./dom.js";
import { emit } from "./state.js";

// A button can appear under a pointer that was about to press another, so it is disabled at first.
const SETTLING_MS = 700;
// While cauce is away, a press is repeated for this long. Later, it may no longer be wanted.
const RETRYING_MS = 120_000;

// By the id of its message, what calls off a press that has not arrived.
const onTheirWay = new Map();

export function choiceButton(room, messageId, [key, label], className = "") {
  const onclick = (event) => {
    const isSecondClick = event.detail > 1;
    if (!isSecondClick) press(room, messageId, key, element);
  };
  const element = button(label, onclick, className);
  element.disabled = true;
  setTimeout(() => {
    element.disabled = false;
  }, SETTLING_MS);
  return element;
}

// The person has since answered otherwise: by another button, in words, or with Stop.
export function withdrawPress(messageId) {
  onTheirWay.get(messageId)?.abort();
}

async function press(room, messageId, key, element) {
  if (element.ariaBusy === "true") return;
  withdrawPress(messageId);
  const withdrawal = new AbortController();
  onTheirWay.set(messageId, withdrawal);
  element.ariaBusy = true;
  emit("sent");
  try {
    const signal = AbortSignal.any([withdrawal.signal, AbortSignal.timeout(RETRYING_MS)]);
    const json = { message: messageId, key, id: newId() };
    const { taken } = await (
      await callWithRetries(`rooms/${room}/presses`, { json, signal })
    ).json();
    showBanner(taken ? null : "That request was closed already.");
  } catch (error) {
    const why = withdrawal.signal.aborted ? "You answered again first." : error.message;
    showBanner(`“${element.textContent}” was not sent. ${why}`);
  } finally {
    element.ariaBusy = false;
  }
}

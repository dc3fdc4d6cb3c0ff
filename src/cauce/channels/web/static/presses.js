// The buttons of prompts and receipts. A press counts only for what the person has had time to see.

import { insist, newId } from "./api.js";
import { button, tell } from "./dom.js";
import { emit } from "./state.js";

// The next prompt can take the place of the last between the two halves of a double click.
const SETTLING_MS = 700;
// While cauce is away, a press is repeated for this long. Later, it may no longer be wanted.
const INSISTING_MS = 120_000;

const presses = new Map();
let last = { message: "", at: -Infinity };

export function choiceButton(room, message, [key, label], className = "") {
  const onclick = (event) => {
    if (event.detail <= 1) press(room, message, key, choice);
  };
  const choice = button(label, onclick, className);
  const wait = last.at + SETTLING_MS - performance.now();
  if (wait > 0 && message !== last.message) {
    choice.disabled = true;
    setTimeout(() => {
      choice.disabled = false;
    }, wait);
  }
  return choice;
}

// Another choice under the same message takes the place of one that has not arrived.
async function press(room, message, key, choice) {
  if (choice.ariaBusy === "true") return;
  const replaced = new AbortController();
  presses.get(message)?.abort();
  presses.set(message, replaced);
  last = { message, at: performance.now() };
  choice.ariaBusy = true;
  emit("sent");
  try {
    const signal = AbortSignal.any([replaced.signal, AbortSignal.timeout(INSISTING_MS)]);
    const response = await insist(`rooms/${room}/presses`, {
      json: { message, key, id: newId() },
      signal,
    });
    tell((await response.json()).taken ? null : "That request was closed already.");
  } catch (error) {
    if (!replaced.signal.aborted) tell(`“${choice.textContent}” was not sent. ${error.message}`);
  } finally {
    choice.ariaBusy = false;
  }
}

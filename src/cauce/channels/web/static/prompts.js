// The buttons of a prompt. A press counts only for a prompt that the person has had time to see.

import { insist } from "./api.js";
import { el } from "./render.js";

// The next prompt can take the place of the last between the two halves of a double click.
const SETTLING_MS = 700;
const NO_PROMPT = "none";

const presses = new Map();
let last = { prompt: "", at: -Infinity };

// A receipt's buttons are commands, and nothing waits for them.
export function kindOf(choices) {
  if (!choices.length) return "";
  return choices[0][0].startsWith("/") ? "receipt" : "prompt";
}

// What a typed answer is an answer to.
export function openPrompt(messages) {
  return [...messages.querySelectorAll(".prompt")].at(-1)?.dataset.id ?? NO_PROMPT;
}

export function choiceButton(room, prompt, [key, label], tell) {
  const onclick = (event) => {
    if (event.detail <= 1) press(room, prompt, key, tell);
  };
  const button = el("button", { type: "button", className: key === "yes" ? "primary" : "", onclick }, label);
  const wait = last.at + SETTLING_MS - performance.now();
  if (wait > 0 && prompt !== last.prompt) {
    button.disabled = true;
    setTimeout(() => (button.disabled = false), wait);
  }
  return button;
}

// While cauce is away a press is repeated, until another choice takes its place.
async function press(room, prompt, key, tell) {
  const sending = new AbortController();
  presses.get(prompt)?.abort();
  presses.set(prompt, sending);
  last = { prompt, at: performance.now() };
  try {
    const response = await insist(`rooms/${room}/presses`, { json: { message: prompt, key }, signal: sending.signal });
    tell((await response.json()).taken ? null : "That request was closed already.");
  } catch (error) {
    if (!sending.signal.aborted) tell(error.message);
  }
}

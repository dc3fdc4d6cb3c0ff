// The views of tool calls, each a line that opens. nodes.js says what a view is.

import { CodeBlock } from "./code.js";
import { button, el } from "./dom.js";
import { on } from "./state.js";

const TROUBLES = { failure: "❌ failed", denial: "🚫 denied", unfinished: "❔ unfinished" };
const LONGEST_UNFOLDED_RUN = 2;

// By id, the latest step. Its result may come in a later message, after a prompt.
const steps = new Map();
on("room", () => steps.clear());

export function stepView({ id }) {
  const inner = el("details");
  const element = el("div", { className: "step" }, inner);
  steps.set(id, element);
  return { element, inner };
}

// It goes inside its step, and leaves an empty text in its own place.
export function resultView({ id, part }, text) {
  const block = new CodeBlock(text, "", part);
  const setText = (longer) => block.setText(longer);
  const step = steps.get(id);
  if (!step) return { element: block.element, setText };
  step.querySelector(".result")?.remove();
  block.element.className = "result";
  step.querySelector("details").append(block.element);
  markOutcome(step, part);
  return { element: new Text(), setText };
}

// In words, and ahead of the line, whose end a narrow screen cuts off.
function markOutcome(step, part) {
  step.dataset.outcome = part;
  step.querySelector(".trouble")?.remove();
  if (!TROUBLES[part]) return;
  step
    .querySelector("summary")
    .prepend(el("strong", { className: "trouble" }, `${TROUBLES[part]} `));
}

// A long run shows its last step, those that went wrong, and a button for the rest.
export function runView() {
  const inner = el("div");
  const toggle = button("", () => {
    toggle.ariaExpanded = toggle.ariaExpanded !== "true";
  });
  toggle.ariaExpanded = false;
  const onChange = () => {
    const count = inner.querySelectorAll(".step").length;
    toggle.hidden = count <= LONGEST_UNFOLDED_RUN;
    const label = `🔧 ${count} steps`;
    if (toggle.textContent !== label) toggle.textContent = label;
  };
  return { element: el("div", { className: "run" }, toggle, inner), inner, onChange };
}

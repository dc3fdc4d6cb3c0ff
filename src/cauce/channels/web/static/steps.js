// Tool calls, each as a line that opens. `opened` has the ids of what the person has opened.

import { el } from "./render.js";

const TROUBLES = { failure: "❌ failed", denial: "🚫 denied", unfinished: "❔ unfinished" };
const LONGEST_UNFOLDED_RUN = 2;

// In words, and ahead of the line, whose end a narrow screen cuts off.
function markOutcome(fold, part) {
  fold.dataset.outcome = part;
  fold.querySelector(".trouble")?.remove();
  if (TROUBLES[part]) fold.firstChild.prepend(el("strong", { className: "trouble" }, `${TROUBLES[part]} `));
}

// A notice may stand above a tool's line, in the same paragraph.
function takeLineAbove(figure) {
  const paragraph = figure.previousElementSibling;
  if (paragraph?.tagName !== "P") return ["Tool"];
  const nodes = [...paragraph.childNodes];
  const lastBreak = nodes.findLastIndex((node) => node.tagName === "BR");
  if (lastBreak < 0) paragraph.remove();
  else nodes[lastBreak].remove();
  return nodes.slice(lastBreak + 1);
}

// A tool's line, its input and its output, which may come in a later message, fold together.
export function foldSteps(block, everything, opened) {
  for (const figure of block.querySelectorAll(":scope > figure[data-step]")) {
    const { part, step } = figure.dataset;
    if (part === "input") {
      const summary = el("summary", {}, ...takeLineAbove(figure));
      const fold = el("details", { className: "step", open: opened.has(step) }, summary);
      fold.dataset.step = step;
      fold.addEventListener("toggle", () => opened[fold.open ? "add" : "delete"](step));
      figure.replaceWith(fold);
      fold.append(figure);
    } else {
      const fold = [...everything.querySelectorAll(`details[data-step="${step}"]`)].pop();
      fold?.querySelector("figure + figure")?.remove();
      fold?.append(figure);
      if (fold) markOutcome(fold, part);
    }
  }
}

// A run of steps shows its last one, those that went wrong, and a button for the rest.
export function foldRuns(body, opened) {
  for (const button of body.querySelectorAll(".run")) button.remove();
  const runs = [[]];
  for (const element of body.querySelectorAll(":scope > .block > *")) {
    if (element.matches(".step")) runs.at(-1).push(element);
    else runs.push([]);
  }
  for (const run of runs.filter((steps) => steps.length > LONGEST_UNFOLDED_RUN)) {
    const id = `run ${run[0].dataset.step}`;
    const button = el("button", { type: "button", className: "run" }, `🔧 ${run.length} steps`);
    const draw = () => {
      button.ariaExpanded = opened.has(id);
      for (const step of run) step.classList.toggle("folded", !opened.has(id) && step !== run.at(-1));
    };
    button.addEventListener("click", () => {
      if (opened.has(id)) opened.delete(id);
      else opened.add(id);
      draw();
    });
    run[0].before(button);
    draw();
  }
}

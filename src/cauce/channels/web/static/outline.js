// Finds cauce's own shapes among a message's nodes: runs of tool calls, the checklist, the cost
// and a race's attempts. It makes nodes of nodes, and touches no element.
//
// A node is a text, or `[tag, attributes, ...children]`. The shapes are written by
// output/wording.py, output/checklist.py and gateway/races/wording.py.

// The label of a step's code block ends in a hash of the call's id, so `input.txt` is none.
const STEP_LABEL = /^(input|output|failure|denial|unfinished)\.([0-9a-f]{5,8})$/;
const USAGE = /^[\d,]+ tokens in, .*$/;
const CHECKLIST_HEADING = /^📋 ([\d,]+) of ([\d,]+) done$/u;
const CHECKLIST_MARKS = { "☑️ ": "done", "▶️ ": "current", "⬜ ": "to do" };
const ATTEMPT = /^(\d) · /;
const RECOMMENDED = /^⭐ Recommended: (\d)\./u;

export function outline(nodes, form) {
  if (form === "race") return withAttempts(nodes);
  if (form) return nodes;
  const outlined = [];
  for (const node of nodes) {
    const label = node[0] === "pre" ? STEP_LABEL.exec(node[1].language) : null;
    const [, part, id] = label ?? [];
    if (part === "input") {
      const line = takeLineAbove(outlined);
      addToRun(outlined, [
        "step",
        { id },
        ["summary", {}, ...line],
        ["pre", { language: "json", label: part }, node[2]],
      ]);
    } else if (part) {
      addToRun(outlined, ["result", { id, part }, node[2]]);
    } else {
      outlined.push(asUsage(node) ?? asChecklist(node) ?? node);
    }
  }
  return outlined;
}

function textOf(node) {
  return typeof node === "string" ? node : node.slice(2).map(textOf).join("");
}

function linesOf(paragraph) {
  const lines = [[]];
  for (const child of paragraph.slice(2)) {
    if (typeof child !== "string" && child[0] === "br") lines.push([]);
    else lines.at(-1).push(child);
  }
  return lines;
}

// A notice may stand above a tool's line, in the same paragraph.
function takeLineAbove(outlined) {
  if (outlined.at(-1)?.[0] !== "p") return ["Tool"];
  const paragraph = outlined.pop();
  const lines = linesOf(paragraph);
  const line = lines.at(-1);
  if (lines.length > 1) outlined.push(paragraph.slice(0, -line.length - 1));
  return line;
}

function addToRun(outlined, node) {
  if (outlined.at(-1)?.[0] !== "run") outlined.push(["run", {}]);
  outlined.at(-1).push(node);
}

function asUsage(node) {
  const isUsage = node[0] === "pre" && node[1].language === "usage" && USAGE.test(node[2]);
  return isUsage ? ["usage", {}, node[2]] : null;
}

function asChecklist(node) {
  if (node[0] !== "p" || node[2] !== "📋 ") return null;
  const [heading, ...lines] = linesOf(node);
  const counts = CHECKLIST_HEADING.exec(heading.map(textOf).join(""));
  if (!counts) return null;
  const [done, total] = counts.slice(1).map((count) => Number(count.replaceAll(",", "")));
  return ["checklist", { done, total }, ...lines.map(checklistItem)];
}

function checklistItem(line) {
  const [first = "", ...rest] = line;
  const mark = Object.keys(CHECKLIST_MARKS).find(
    (each) => typeof first === "string" && first.startsWith(each),
  );
  if (!mark) return ["li", {}, ...line];
  return ["item", { status: CHECKLIST_MARKS[mark] }, first.slice(mark.length), ...rest];
}

// Each attempt is a paragraph that begins with its number.
function withAttempts(nodes) {
  const recommended = nodes.map((node) => RECOMMENDED.exec(textOf(node))?.[1]).find(Boolean);
  return nodes.map((node) => {
    const number = node[0] === "p" && ATTEMPT.exec(textOf(node))?.[1];
    if (!number) return node;
    const lines = linesOf(node).map((line) => ["p", {}, ...line]);
    return ["attempt", { number, isRecommended: number === recommended }, ...lines];
  });
}

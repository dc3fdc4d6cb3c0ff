// Keeps elements in step with a message's nodes. What has not changed is not touched, so that a
// selection, a press and an open step outlast the growth of an answer.
//
// A node is shown by a view: `{ element, inner, setText, onChange }`. Its children go in `inner`,
// unless it has `setText` and so takes one text. Only `element` is always there.

import { CodeBlock } from "./code.js";
import { el } from "./dom.js";
import { resultView, runView, stepView } from "./steps.js";

const PLAIN_TAGS = new Set(
  "p br hr strong em s code ul blockquote thead tbody tr summary".split(" "),
);
const ALIGNMENTS = new Set(["left", "center", "right"]);

const VIEWS = {
  a: linkView,
  attempt: attemptView,
  checklist: checklistView,
  item: checklistItemView,
  li: listItemView,
  ol: ({ start = 1 }) => ({ element: el("ol", { start }) }),
  pre: codeView,
  result: resultView,
  run: runView,
  step: stepView,
  table: tableView,
  td: (attributes) => cellView("td", attributes),
  th: (attributes) => cellView("th", attributes),
  usage: () => ({ element: el("p", { className: "usage" }) }),
};

// `views` is what an earlier call left for this parent. It is changed in place.
export function patch(parent, views, nodes) {
  for (const [place, node] of nodes.entries()) {
    const old = views[place];
    if (old && update(old, node)) continue;
    views[place] = create(node);
    if (old) old.element.replaceWith(views[place].element);
    else parent.append(views[place].element);
  }
  for (const view of views.splice(nodes.length)) view.element.remove();
}

function create(node) {
  if (typeof node === "string") return { node, element: new Text(node) };
  const view = { ...viewOf(node), node, children: [] };
  if (!view.setText) showChildren(view);
  return view;
}

// False if the node is of another kind, and needs a view of its own.
function update(view, node) {
  const old = view.node;
  if (old === node) return true;
  if (!isSameKind(old, node)) return false;
  view.node = node;
  if (typeof node === "string") {
    if (node.startsWith(old)) view.element.appendData(node.slice(old.length));
    else view.element.data = node;
  } else if (!view.setText) {
    showChildren(view);
  } else if (old[2] !== node[2]) {
    view.setText(node[2]);
  }
  return true;
}

function isSameKind(one, other) {
  if (typeof one === "string" || typeof other === "string") return typeof one === typeof other;
  return one[0] === other[0] && JSON.stringify(one[1]) === JSON.stringify(other[1]);
}

function showChildren(view) {
  patch(view.inner ?? view.element, view.children, view.node.slice(2));
  view.onChange?.();
}

function viewOf([tag, attributes, text]) {
  if (Object.hasOwn(VIEWS, tag)) return VIEWS[tag](attributes, text);
  // The page's own title is the only h1.
  if (/^h[1-6]$/.test(tag)) return { element: el(`h${Math.min(Number(tag[1]) + 1, 6)}`) };
  return { element: el(PLAIN_TAGS.has(tag) ? tag : "span") };
}

function codeView({ language, label }, text) {
  const block = new CodeBlock(text, language, label);
  return { element: block.element, setText: (longer) => block.setText(longer) };
}

function linkView({ href, title }) {
  if (!/^(https?|mailto):/i.test(href)) return { element: el("span") };
  const hint = [title, href].filter(Boolean).join("\n");
  return { element: el("a", { href, title: hint, target: "_blank", rel: "noreferrer" }) };
}

function tableView() {
  const inner = el("table");
  return { element: el("div", { className: "wide", tabIndex: 0 }, inner), inner };
}

function cellView(tag, { align }) {
  return { element: el(tag, { className: ALIGNMENTS.has(align) ? align : "" }) };
}

function listItemView({ checked }) {
  if (checked === undefined) return { element: el("li") };
  return checklistItemView({ status: checked ? "done" : "to do" });
}

function checklistItemView({ status }) {
  const box = el("span", { className: "box", role: "img", ariaLabel: status });
  const inner = el("div");
  const element = el("li", { className: "task" }, box, inner);
  element.dataset.status = status;
  return { element, inner };
}

function checklistView({ done, total }) {
  const bar = el("progress", { max: total, value: done, ariaLabel: "Checklist" });
  const heading = el("p", {}, el("strong", {}, `${done} of ${total} done`), bar);
  const inner = el("ul");
  return { element: el("div", { className: "checklist" }, heading, inner), inner };
}

// cards.js puts the attempt's buttons in its `.actions`.
function attemptView({ number, isRecommended }) {
  const inner = el("div");
  const className = isRecommended ? "attempt recommended" : "attempt";
  const element = el("div", { className }, inner, el("div", { className: "actions" }));
  element.dataset.attempt = number;
  return { element, inner };
}

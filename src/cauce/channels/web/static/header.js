// The open conversation's title, and where its agent works. In a new one, the choice of agent.

import { read } from "./api.js";
import { $, el, keyedList } from "./dom.js";
import { changeDraft, draftOf } from "./drafts.js";
import { entryOf, on, state } from "./state.js";

const showFacts = keyedList($("facts"), factElement);
// All on which the facts depend, as it was when they were last asked for.
let drawnFor = "";

export function setUpHeader() {
  on("room", () => {
    showFacts([]);
    draw();
  });
  on("list", draw);
  $("agents").addEventListener("change", () => {
    changeDraft(state.room, { agent: $("agents").value });
    draw();
  });
}

export function titleOfPage() {
  if (!state.room) return "Status";
  return entryOf(state.room)?.title ?? "New conversation";
}

// The facts change only with a message or a turn, and so with the room's entry.
function draw() {
  const { room, isConnected } = state;
  const entry = entryOf(room);
  $("title").textContent = titleOfPage();
  $("show-changes").hidden = !entry;
  const chosen = entry ? "" : draftOf(room).agent;
  const inputs = JSON.stringify([room, entry?.at, entry?.activity, chosen, isConnected]);
  if (inputs === drawnFor) return;
  drawnFor = inputs;
  if (!room || !isConnected) return;
  const isCurrent = () => inputs === drawnFor;
  drawFacts(room, chosen, isCurrent).catch((error) => {
    if (isCurrent()) showFacts([{ text: error.message, kind: "warning" }]);
  });
  if (!entry) drawAgents(chosen).catch(() => {});
}

async function drawFacts(room, chosen, isCurrent) {
  const { agent, model, mode, workplace } = await read(
    `rooms/${room}?agent=${encodeURIComponent(chosen)}`,
  );
  if (!isCurrent()) return;
  const { folder, branch, is_sandboxed: isSandboxed } = workplace;
  const facts = [
    { name: "Agent", text: agent, hint: model, id: "agent", kind: "pill" },
    { name: "Folder", text: folder.split("/").at(-1), hint: folder, kind: "folder" },
    { name: "Branch", text: branch, kind: "branch" },
    { text: `${mode} mode`, hint: "/mode changes it", kind: mode === "auto" ? "warning" : "" },
  ];
  if (isSandboxed) facts.push({ text: "sandboxed", kind: "good" });
  else if (isSandboxed === false) facts.push({ text: "no sandbox", kind: "warning" });
  showFacts(facts.filter((fact) => fact.text));
}

function factElement({ name, text, hint = text, id, kind }) {
  const item = el("li", { className: kind, title: hint });
  if (name) item.append(el("span", { className: "unseen" }, `${name}: `));
  item.append(el("span", id ? { id } : {}, text));
  return item;
}

async function drawAgents(chosen) {
  const { agents } = await read("agents");
  $("agent-choice").hidden = agents.length < 2;
  $("agents").replaceChildren(
    ...agents.map((name) => el("option", { selected: name === chosen }, name)),
  );
  if (chosen && !agents.includes(chosen)) $("agents").selectedIndex = -1;
}

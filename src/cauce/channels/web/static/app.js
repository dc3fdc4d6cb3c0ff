// The page: the list of conversations, the open one, and the composer.

import { call, follow, insist, newId, pause } from "./api.js";
import { choiceButton, kindOf, openPrompt } from "./prompts.js";
import { build, el } from "./render.js";
import { statusView } from "./status.js";
import { foldRuns, foldSteps } from "./steps.js";

const MAX_FILE_BYTES = 20 * 1024 * 1024;
const $ = (id) => document.getElementById(id);
const shown = new Map();
const opened = new Set();
let room = "";
let view = new AbortController();
let attached = [];
let replyingTo = null;
let working = [];
let sending = Promise.resolve();
let typedAt = 0;

function tell(problem) {
  $("problem").textContent = problem ?? "";
  $("problem").hidden = !problem;
}

const attempt = (work) => work.catch((error) => tell(error.message));

function fileChip([id, name]) {
  const download = async () => {
    const href = URL.createObjectURL(await (await call(`files/${id}`)).blob());
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };
  return el("button", { type: "button", className: "chip", onclick: () => attempt(download()) }, `↓ ${name}`);
}

function apply({ id, deleted, author, kept, blocks, choices, files, repliable }) {
  if (deleted) return shown.get(id)?.remove();
  if (!shown.has(id)) shown.set(id, el("article", {}, el("div"), el("div", { className: "actions" })));
  const article = shown.get(id);
  const [body, actions] = article.children;
  article.dataset.id = id;
  if (!article.isConnected) $("messages").append(article);
  article.className = `message ${author} ${kindOf(choices)}`.trim();
  while (body.children.length > kept) body.lastChild.remove();
  for (const nodes of blocks) {
    const block = body.appendChild(el("div", { className: "block" }, ...nodes.map(build)));
    foldSteps(block, $("messages"), opened);
  }
  foldRuns(body, opened);
  actions.replaceChildren(...choices.map((each) => choiceButton(room, id, each, tell)), ...files.map(fileChip));
  if (repliable) actions.append(el("button", { type: "button", className: "chip", onclick: () => replyTo(id) }, "↩ Reply"));
}

// What a trigger has started is a conversation of its own, and only a reply goes on with it.
function replyTo(id) {
  replyingTo = id;
  $("replying").hidden = !id;
  if (!id) return;
  $("replying").textContent = `↩ ${shown.get(id).firstChild.textContent.slice(0, 40)}… ✕`;
  $("text").focus();
}

function onState(state, first) {
  const scroll = $("scroll");
  const atEnd = first || scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 80;
  if (first) {
    tell(null);
    shown.clear();
    $("messages").replaceChildren();
  }
  state.messages.forEach(apply);
  const busy = state.working.includes(room);
  const asked = Boolean($("messages").querySelector(".prompt"));
  $("messages").ariaBusy = busy;
  $("working").hidden = !busy;
  $("stop").hidden = !(busy || asked);
  $("welcome").hidden = shown.size > 0;
  if (atEnd) scroll.scrollTop = scroll.scrollHeight;
  const mayRename = state.messages.some((message) => message.author === "person" || !busy);
  const changed = first || `${working}` !== `${state.working}` || mayRename;
  working = state.working;
  if (changed) listRooms().catch(() => {});
}

async function listRooms() {
  const { agent, rooms } = await (await call(`rooms?open=${room}`)).json();
  const focused = $("rooms").contains(document.activeElement) && document.activeElement.hash;
  const items = rooms.map(([id, title]) => {
    const link = el("a", { href: `#${id}`, className: working.includes(id) ? "busy" : "" }, title || "Files");
    if (id === room) link.ariaCurrent = "page";
    return el("li", {}, link);
  });
  $("rooms").replaceChildren(...items);
  if (focused) $("rooms").querySelector(`[href="${focused}"]`)?.focus();
  $("agent").textContent = agent;
  $("title").textContent = room ? rooms.find(([id]) => id === room)?.[1] || "New conversation" : "Status";
}

async function watchStatus(signal) {
  for (let before = ""; !signal.aborted; await pause(3000)) {
    try {
      const now = await (await call("status", { signal })).text();
      if (now !== before) $("status").replaceChildren(...statusView(JSON.parse((before = now))));
      tell(null);
    } catch {
      if (!signal.aborted) tell("Reconnecting…");
    }
  }
}

function showMenu(open) {
  document.body.classList.toggle("menu", open);
  $("menu").ariaExpanded = open;
  if (open) $("new").focus();
}

function route() {
  if (!/^#[\w-]{1,64}$/.test(location.hash)) history.replaceState(null, "", `#${newId()}`);
  room = location.hash === "#status" ? "" : location.hash.slice(1);
  view.abort();
  view = new AbortController();
  showMenu(false);
  replyTo(null);
  $("chat").hidden = !room;
  $("status").hidden = Boolean(room);
  if (!room) return attempt(Promise.all([listRooms(), watchStatus(view.signal)]));
  $("messages").replaceChildren();
  setText(sessionStorage.getItem(room) ?? "");
  if (matchMedia("(hover: hover)").matches) $("text").focus();
  follow(room, view.signal, onState, tell);
}

function setText(text) {
  if ($("text").value !== text) $("text").value = text;
  $("text").style.height = "auto";
  $("text").style.height = `${$("text").scrollHeight}px`;
}

function attach(files) {
  const large = files.find((file) => file.size > MAX_FILE_BYTES);
  tell(large && `${large.name} is over the limit of 20 MiB.`);
  attached = files.filter((file) => file.size <= MAX_FILE_BYTES);
  const chip = (file) => {
    const onclick = () => attach(attached.filter((other) => other !== file));
    return el("button", { type: "button", className: "chip", ariaLabel: `Remove ${file.name}`, onclick }, `${file.name} ✕`);
  };
  $("attached").replaceChildren(...attached.map(chip));
}

// Until cauce has a message, its text stays in the tab's storage.
async function send(to, text, files, prompt, reply_to) {
  try {
    const named = files.map((file) => [newId(), file.name]);
    for (const [at, body] of files.entries()) {
      await insist(`rooms/${to}/files/${named[at][0]}`, { method: "PUT", body });
    }
    await insist(`rooms/${to}/messages`, { json: { id: newId(), text, files: named, prompt, reply_to } });
    if (sessionStorage.getItem(to) === text) sessionStorage.removeItem(to);
    $("scroll").scrollTop = $("scroll").scrollHeight;
  } catch (error) {
    if (room === to && !$("text").value) setText(text);
    tell(`Not sent: ${error.message}`);
  }
}

$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const message = [room, $("text").value, attached, openPrompt($("messages")), replyingTo];
  if (!message[1].trim() && !attached.length) return;
  sending = sending.then(() => send(...message));
  setText("");
  attach([]);
  replyTo(null);
});
$("replying").addEventListener("click", () => replyTo(null));
$("text").addEventListener("input", () => {
  setText($("text").value);
  sessionStorage.setItem(room, $("text").value);
  if (Date.now() - typedAt < 10000) return;
  typedAt = Date.now();
  call(`rooms/${room}/typing`, { json: {} }).catch(() => {});
});
$("text").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(hover: none)").matches) return;
  event.preventDefault();
  $("composer").requestSubmit();
});
$("text").addEventListener("paste", (event) => attach([...attached, ...event.clipboardData.files]));
$("chat").addEventListener("dragover", (event) => event.preventDefault());
$("chat").addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attach([...attached, ...event.dataTransfer.files]);
});
$("picker").addEventListener("change", () => {
  attach([...attached, ...$("picker").files]);
  $("picker").value = "";
});
$("attach").addEventListener("click", () => $("picker").click());
$("stop").addEventListener("click", () => attempt(insist(`rooms/${room}/messages`, { json: { id: newId(), text: "/stop" } })));
$("new").addEventListener("click", () => (location.hash = newId()));
$("menu").addEventListener("click", () => showMenu(true));
$("scrim").addEventListener("click", () => showMenu(false));
$("theme").addEventListener("click", () => {
  const dark = (localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
  localStorage.setItem("theme", (document.documentElement.style.colorScheme = dark ? "light" : "dark"));
});
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  if (document.body.classList.contains("menu")) showMenu(false);
  else if (room && !$("stop").hidden) $("stop").click();
});
addEventListener("hashchange", route);
document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
route();

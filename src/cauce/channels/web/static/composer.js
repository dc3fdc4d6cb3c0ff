// The field in which a person writes. It shows the open room's draft, and holds nothing itself.

import { call, insist, newId } from "./api.js";
import { $, button, growToFit, hasTouchOnly, listIn, submitOnEnter, tellIfFails } from "./dom.js";
import { attach, changeDraft, clearDraft, detach, draftOf, onDraftChanged } from "./drafts.js";
import { NO_PROMPT, send } from "./outbox.js";
import { entryOf, isAtWork, on, state } from "./state.js";
import { openPrompt } from "./transcript.js";

const TYPING_EVERY_MS = 10_000;
// After that, it might stop a later turn than the one that was meant.
const STOP_WITHIN_MS = 10_000;

const field = $("text");
const showFiles = listIn($("attached"), attachedFile);
let typedAt = 0;

export function setUpComposer() {
  on("room", () => {
    draw();
    if (state.room && !hasTouchOnly()) field.focus();
  });
  on("list", () => {
    const hadFocus = document.activeElement === $("stop");
    $("stop").hidden = !isAtWork(entryOf(state.room));
    if (hadFocus && $("stop").hidden && !hasTouchOnly()) field.focus();
  });
  onDraftChanged(draw);
  submitOnEnter(field);
  field.addEventListener("input", onInput);
  $("composer").addEventListener("submit", submit);
  $("replying").addEventListener("click", () => changeDraft(state.room, { replyTo: null }));
  $("stop").addEventListener("click", stop);
  takeFiles();
}

function draw() {
  const { text, files, replyTo } = draftOf(state.room);
  if (field.value !== text) field.value = text;
  growToFit(field);
  showFiles(files);
  $("replying").hidden = !replyTo;
  $("replying").textContent = replyTo ? `↩ ${replyTo.opening}… ✕` : "";
}

function attachedFile({ id, name }) {
  const chip = button(`${name} ✕`, () => detach(state.room, id), "chip");
  chip.ariaLabel = `Remove ${name}`;
  return chip;
}

function onInput() {
  changeDraft(state.room, { text: field.value });
  // It readies a session of the room's agent, which is not yet the one that was chosen.
  if (Date.now() - typedAt < TYPING_EVERY_MS || draftOf(state.room).agent) return;
  typedAt = Date.now();
  call(`rooms/${state.room}/typing`, { json: {} }).catch(() => {});
}

function submit(event) {
  event.preventDefault();
  const { room } = state;
  const { text, files, replyTo, agent } = draftOf(room);
  if (!text.trim() && !files.length) return;
  const elsewhere = resumedElsewhere(text);
  if (!files.length && (elsewhere || /^[/!]stop$/i.test(text.trim()))) {
    changeDraft(room, { text: "" });
    if (elsewhere) location.hash = elsewhere;
    else stop();
    return;
  }
  const prompt = openPrompt()?.id ?? NO_PROMPT;
  send(room, { text, files, prompt, replyTo: replyTo?.id ?? null, agent });
  clearDraft(room);
}

// `/sessions` numbers the conversations as the list has them. Returns the address of that one.
function resumedElsewhere(text) {
  const number = /^[/!]resume\s+(\d+)$/i.exec(text.trim())?.[1];
  const entry = entryOf(state.room) && state.conversations[number - 1];
  if (!entry || entry.room === state.room) return "";
  return entry.earlier ? `${entry.room}/${entry.earlier}` : entry.room;
}

function stop() {
  const json = { id: newId(), text: "/stop" };
  tellIfFails(
    insist(`rooms/${state.room}/messages`, { json, signal: AbortSignal.timeout(STOP_WITHIN_MS) }),
  );
}

function takeFiles() {
  $("attach").addEventListener("click", () => $("picker").click());
  $("picker").addEventListener("change", () => {
    attach(state.room, [...$("picker").files]);
    $("picker").value = "";
  });
  field.addEventListener("paste", (event) => attach(state.room, [...event.clipboardData.files]));
  $("chat").addEventListener("dragover", (event) => event.preventDefault());
  $("chat").addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    attach(state.room, [...event.dataTransfer.files]);
  });
}

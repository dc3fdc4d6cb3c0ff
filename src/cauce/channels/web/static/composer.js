// The field in which a person writes. It shows the open room's draft, and holds nothing itself.

import { call, callWithRetries, newId } from "./api.js";
import {
  $,
  button,
  growToFit,
  hasTouchOnly,
  keyedList,
  showIfFails,
  submitOnEnter,
} from "./dom.js";
import { attach, changeDraft, clearDraft, detach, draftOf, onDraftChanged } from "./drafts.js";
import { NO_PROMPT, send } from "./outbox.js";
import { withdrawPress } from "./presses.js";
import { entryOf, isAtWork, on, state } from "./state.js";
import { openPrompt } from "./transcript.js";

const TYPING_EVERY_MS = 10_000;
// How long Stop is repeated while cauce is away. A later one might hit the wrong turn.
const STOP_WITHIN_MS = 10_000;

// Words that begin sooner after a prompt has appeared were meant for something else.
const READING_MS = 500;

const field = $("text");
const showFiles = keyedList($("attached"), attachedFile);
let typedAt = 0;
let replacesAll = false;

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
  field.addEventListener("beforeinput", () => {
    replacesAll = field.selectionEnd - field.selectionStart === field.value.length;
  });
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
  const remove = () => {
    detach(state.room, id);
    $("attach").focus();
  };
  const chip = button(`${name} ✕`, remove, "chip");
  chip.ariaLabel = `Remove ${name}`;
  return chip;
}

function onInput() {
  // Words can answer only a prompt that the person had seen when they began to write.
  const isBeginning = replacesAll || !draftOf(state.room).text;
  const prompt = isBeginning ? seenPrompt() : draftOf(state.room).prompt;
  changeDraft(state.room, { text: field.value, prompt });
  // It readies a session of the room's agent, which is not yet the one that was chosen.
  if (Date.now() - typedAt < TYPING_EVERY_MS || draftOf(state.room).agent) return;
  typedAt = Date.now();
  call(`rooms/${state.room}/typing`, { json: {} }).catch(() => {});
}

function seenPrompt() {
  const prompt = openPrompt();
  return prompt && performance.now() - prompt.seenAt >= READING_MS ? prompt.id : NO_PROMPT;
}

function submit(event) {
  event.preventDefault();
  const { room } = state;
  const { text, files, replyTo, agent, prompt } = draftOf(room);
  if (!text.trim() && !files.length) return;
  if (/^[/!]stop$/i.test(text.trim())) {
    changeDraft(room, { text: "" });
    stop();
    return;
  }
  withdrawPress(prompt);
  send(room, { text, files, prompt, replyTo, agent });
  clearDraft(room);
}

function stop() {
  withdrawPress(openPrompt()?.id);
  const json = { id: newId(), text: "/stop" };
  showIfFails(
    callWithRetries(`rooms/${state.room}/messages`, {
      json,
      signal: AbortSignal.timeout(STOP_WITHIN_MS),
    }),
  );
}

function takeFiles() {
  $("attach").addEventListener("click", () => $("picker").click());
  $("picker").addEventListener("change", () => {
    attach(state.room, [...$("picker").files]);
    $("picker").value = "";
  });
  field.addEventListener("paste", ({ clipboardData }) => {
    // An office program adds a picture of the text that was copied.
    const isText = ["text/plain", "text/html"].every((type) => clipboardData.types.includes(type));
    if (!isText) attach(state.room, [...clipboardData.files]);
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    if (state.room) attach(state.room, [...event.dataTransfer.files]);
  });
}

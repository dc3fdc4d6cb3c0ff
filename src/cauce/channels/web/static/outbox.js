// Messages that cauce does not have yet. Each is stored first, and removed once cauce has taken it.
//
// Any tab may send any of them. cauce takes an id once, so that a repeat is harmless. Messages of
// one lane go in order. Each room has two, since an answer to a prompt must not wait behind an
// upload.

import { call, newId, Refused, upload } from "./api.js";
import { showBanner } from "./dom.js";
import { addToDraft, changeDraft, draftOf } from "./drafts.js";
import { emit, state } from "./state.js";
import { keysUnder, load, loadBytes, onSaved, removeBytes, save } from "./storage.js";

const PREFIX = "outbox/";
const AGAIN_MS = 1000;
// What was written long ago may no longer be wanted, so it is not sent unasked.
const STALE_MS = 3_600_000;
// Names no prompt, so that a message which crosses one on its way is not taken for its answer.
export const NO_PROMPT = "none";

const busyLanes = new Set();
const uploaded = new Set();
const tries = new Map();
const listeners = [];
let lastWrittenAt = 0;

export function setUpOutbox() {
  setInterval(flush, AGAIN_MS);
  flush();
}

export function onOutboxChanged(listener) {
  onSaved(PREFIX, listener);
  listeners.push(listener);
}

// Oldest first. `sentBytes` and `isHeldUp` are known only to the tab that is sending it.
export function unsent() {
  const messages = keysUnder(PREFIX).map(load).filter(Boolean);
  messages.sort((one, other) => one.at - other.at);
  return messages.map((message) => {
    const { sentBytes = 0, isHeldUp = false } = tries.get(message.id) ?? {};
    return { ...message, sentBytes, isHeldUp };
  });
}

export function send(
  room,
  { text, files = [], prompt = NO_PROMPT, replyTo = null, agent = "", isAnswer = false },
) {
  lastWrittenAt = Math.max(Date.now(), lastWrittenAt + 1);
  const id = newId();
  save(PREFIX + id, {
    id,
    room,
    at: lastWrittenAt,
    text: text.toWellFormed(), // cauce refuses half of an emoji.
    files,
    prompt,
    replyTo,
    agent,
    isAnswer,
    failure: "",
  });
  if (room === state.room) emit("sent");
  flush();
}

export function retry(id) {
  change(id, { failure: "", retriedAt: Date.now() });
  flush();
}

// Its words and files go back to the room's draft.
export function takeBack(id) {
  const message = load(PREFIX + id);
  if (!message) return;
  const { room, text, files, prompt, agent, replyTo, isAnswer, mayHaveArrived } = message;
  const isAlone = !draftOf(room).text;
  addToDraft(room, text, files);
  if (isAlone) changeDraft(room, { prompt });
  if (agent) changeDraft(room, { agent });
  if (replyTo && !isAnswer) changeDraft(room, { replyTo });
  if (mayHaveArrived)
    showBanner("cauce may have that message already. If so, it shows once the page is connected.");
  tries.get(id)?.controller.abort();
  save(PREFIX + id, null);
}

export function discard({ id, files }) {
  save(PREFIX + id, null);
  for (const file of files) {
    removeBytes(file.id);
    uploaded.delete(file.id);
  }
  tries.delete(id);
}

function change(id, changes) {
  const message = load(PREFIX + id);
  if (message) save(PREFIX + id, { ...message, ...changes });
}

function laneOf({ room, prompt, files, isAnswer }) {
  const mayAnswer = isAnswer || (prompt !== NO_PROMPT && !files.length);
  return mayAnswer ? `${room}/answers` : room;
}

const due = () => unsent().filter((message) => !message.failure);

function flush() {
  for (const lane of new Set(due().map(laneOf))) {
    if (busyLanes.has(lane)) continue;
    busyLanes.add(lane);
    inOneTab(lane, () => sendAllOf(lane)).finally(() => busyLanes.delete(lane));
  }
}

// Plain HTTP has no locks. Then two tabs may upload the same file, which only takes longer.
function inOneTab(lane, work) {
  return navigator.locks ? navigator.locks.request(PREFIX + lane, work) : work();
}

async function sendAllOf(lane) {
  for (;;) {
    const message = due().find((each) => laneOf(each) === lane);
    if (!message) return;
    try {
      await deliver(message);
    } catch (error) {
      if (!(error instanceof Refused)) return noteTry(message.id, { isHeldUp: true });
      change(message.id, { failure: error.message, mayHaveArrived: false });
    }
  }
}

async function deliver(message) {
  const { id, room, text, files, prompt, replyTo, agent } = message;
  if (Date.now() - (message.retriedAt ?? message.at) > STALE_MS) {
    throw new Refused("It has waited for over an hour.");
  }
  const controller = new AbortController();
  noteTry(id, { controller });
  await uploadFiles(message, controller.signal);
  if (!load(PREFIX + id)) return; // It was taken back, or another tab has sent it.
  const json = {
    id,
    text,
    files: files.map((file) => [file.id, file.name]),
    prompt,
    reply_to: replyTo?.id,
    agent,
  };
  if (!message.mayHaveArrived) change(id, { mayHaveArrived: true });
  await call(`rooms/${room}/messages`, { json, signal: controller.signal });
  emit("delivered", message);
  discard(message);
}

async function uploadFiles({ id, room, files }, signal) {
  let before = 0;
  for (const file of files) {
    if (!uploaded.has(file.id)) {
      const bytes = await loadBytes(file.id);
      if (!bytes)
        throw new Refused(
          `The browser no longer has ${file.name}. Choose Edit, and attach it again.`,
        );
      const onProgress = (sent) => noteTry(id, { sentBytes: before + sent, isHeldUp: false });
      await upload(`rooms/${room}/files/${file.id}`, bytes, onProgress, signal);
      uploaded.add(file.id);
    }
    before += file.size;
  }
}

function noteTry(id, facts) {
  tries.set(id, { ...tries.get(id), ...facts });
  for (const listener of listeners) listener();
}

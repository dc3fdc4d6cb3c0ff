// The messages of the open conversation, in order.

import { $, hasTouchOnly } from "./dom.js";
import { Message } from "./message.js";
import { activityOf, emit, entryOf, on, state } from "./state.js";

const SHOWN_MESSAGES = 2000; // As in store/web.py.

const messages = new Map();

export const messageWithId = (id) => messages.get(id);
export const allMessages = () => [...messages.values()];

// What a typed answer is an answer to.
export const openPrompt = () => allMessages().findLast((message) => message.isOpenPrompt);

export function setUpTranscript() {
  on("room", () => {
    messages.clear();
    $("messages").replaceChildren();
    $("welcome").hidden = true;
    $("cut").hidden = true;
  });
  on("list", () => {
    const isWorking = activityOf(entryOf(state.room)) === "working";
    $("working").hidden = !isWorking;
    $("messages").ariaBusy = isWorking; // A screen reader then waits for the whole answer.
  });
}

// The first changes of a connection are all the messages. Those that are shown already stay.
export function applyChanges(changes, isFirst) {
  if (!changes.length && !isFirst) return;
  const hadFocus = $("messages").contains(document.activeElement);
  if (isFirst) {
    $("cut").hidden = changes.length < SHOWN_MESSAGES;
    const ids = new Set(changes.map((change) => change.id));
    for (const id of messages.keys()) {
      if (!ids.has(id)) remove(id);
    }
  }
  for (const change of changes) {
    if (change.deleted) remove(change.id);
    else messageFor(change).update(change);
  }
  $("welcome").hidden = messages.size > 0;
  if (hadFocus && document.activeElement === document.body) keepFocusNear();
  emit("messages");
}

function messageFor(change) {
  if (!messages.has(change.id)) {
    messages.set(change.id, new Message(state.room, change));
    $("messages").append(messages.get(change.id).element);
  }
  return messages.get(change.id);
}

function remove(id) {
  messages.get(id)?.remove();
  messages.delete(id);
}

// The button that had it is gone. It never goes to the next prompt's, where Enter would allow.
function keepFocusNear() {
  $(hasTouchOnly() ? "scroll" : "text").focus({ preventScroll: true });
}

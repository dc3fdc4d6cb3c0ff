// What a person has begun to write in each room, with its files.

import { newId } from "./api.js";
import { showBanner } from "./dom.js";
import { keysUnder, load, onSaved, removeBytes, save, saveBytes } from "./storage.js";

const PREFIX = "draft/";
const MAX_FILE_BYTES = 20 * 1024 * 1024;
const MAX_FILES = 50;
// `replyTo` is `{ id, opening }` of a message. `prompt` is the id of the one that the text may answer.
const EMPTY = { text: "", files: [], replyTo: null, agent: "", prompt: undefined };

export const onDraftChanged = (listener) => onSaved(PREFIX, listener);

export function draftOf(room) {
  // An earlier version of the page kept a draft's text with its tab.
  return load(PREFIX + room) ?? { ...EMPTY, text: sessionStorage.getItem(room) ?? "" };
}

export function changeDraft(room, changes) {
  const draft = { ...draftOf(room), ...changes };
  sessionStorage.removeItem(room);
  const isEmpty = !draft.text && !draft.files.length && !draft.replyTo && !draft.agent;
  save(PREFIX + room, isEmpty ? null : draft);
}

// Its files now belong to a message, which removes them.
export const clearDraft = (room) => changeDraft(room, EMPTY);

// Below whatever is being written there.
export function addToDraft(room, text, files = []) {
  const draft = draftOf(room);
  changeDraft(room, {
    text: [draft.text, text].filter(Boolean).join("\n\n"),
    files: [...draft.files, ...files],
  });
}

export function roomsWithDrafts() {
  const rooms = keysUnder(PREFIX).map((key) => key.slice(PREFIX.length));
  return rooms.filter((room) => draftOf(room).text.trim() || draftOf(room).files.length);
}

export function attach(room, files) {
  for (const file of files) {
    if (file.size > MAX_FILE_BYTES) {
      showBanner(`${file.name} is over the limit of 20 MiB.`);
    } else if (draftOf(room).files.length >= MAX_FILES) {
      showBanner(`A message takes ${MAX_FILES} files. The others were not attached.`);
    } else {
      attachOne(room, file);
    }
  }
}

function attachOne(room, file) {
  const id = newId();
  saveBytes(id, file).catch(() => {
    detach(room, id);
    showBanner(`${file.name} cannot be read, and was not attached.`);
  });
  addToDraft(room, "", [{ id, name: file.name, size: file.size }]);
}

export function detach(room, id) {
  changeDraft(room, { files: draftOf(room).files.filter((file) => file.id !== id) });
  removeBytes(id);
}

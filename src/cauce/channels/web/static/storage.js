// What the browser keeps until cauce has it. All tabs share it, and it outlasts them.
//
// Words are in localStorage, which has them as soon as the call returns. Files are too large for
// that, and are in IndexedDB. What the browser refuses to store, this tab holds in memory.

import { showBanner } from "./dom.js";

const NOT_KEPT =
  "The browser has no room to keep this. It is lost if you close this tab before it is sent.";

const unsaved = new Map();
const listeners = [];
const bytesInMemory = new Map();

export function load(key) {
  return JSON.parse(unsaved.get(key) ?? localStorage.getItem(key));
}

// Null removes it.
export function save(key, value) {
  unsaved.delete(key);
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(value));
  } catch {
    unsaved.set(key, JSON.stringify(value));
    showBanner(NOT_KEPT);
  }
  notify(key);
}

export function keysUnder(prefix) {
  const keys = new Set([...Object.keys(localStorage), ...unsaved.keys()]);
  return [...keys].filter((key) => key.startsWith(prefix));
}

// For changes by this tab and by others.
export function onSaved(prefix, listener) {
  listeners.push({ prefix, listener });
}

function notify(key) {
  for (const { prefix, listener } of listeners) {
    if (key?.startsWith(prefix)) listener();
  }
}

// The browser then asks before it leaves the page.
addEventListener("beforeunload", (event) => {
  if (bytesInMemory.size || unsaved.size) event.preventDefault();
});

addEventListener("storage", (event) => notify(event.key));

// It takes a copy now, since a browser refuses to read a file that has changed since it was picked.
export function saveBytes(id, file) {
  bytesInMemory.set(id, store(id, file.arrayBuffer()));
  return bytesInMemory.get(id);
}

async function store(id, reading) {
  const bytes = await reading;
  try {
    await inDatabase("readwrite", (files) => files.put(bytes, id));
    bytesInMemory.delete(id);
  } catch {
    showBanner(NOT_KEPT);
  }
  return bytes;
}

// Undefined if they are gone. It waits until they are stored.
export function loadBytes(id) {
  const found = bytesInMemory.get(id) ?? inDatabase("readonly", (files) => files.get(id));
  return found.catch(() => undefined);
}

export function removeBytes(id) {
  bytesInMemory.delete(id);
  inDatabase("readwrite", (files) => files.delete(id)).catch(() => {});
}

function inDatabase(mode, act) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("cauce");
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("files", mode);
      const request = act(transaction.objectStore("files"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

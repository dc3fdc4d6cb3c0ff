// Tells the person what needs them: by the tab's title, a notification, and to a screen reader.
// It also tells cauce what they have read.

import { call } from "./api.js";
import { $ } from "./dom.js";
import { titleOfPage } from "./header.js";
import { MARKS, markOf } from "./marks.js";
import { entryOf, isAtWork, on, state } from "./state.js";
import { load, save } from "./storage.js";

const LONG_WORK_MS = 20_000;
// The room that is open in the tab which has the focus. No other tab gives notice of it.
const WATCHED = "watched";

// By room: its last activity, and since when it has been at work.
const known = new Map();
let isFirstList = true;
let watchedHere = "";

export function setUpAttention() {
  on("list", () => {
    noteChanges();
    drawTitle();
    drawMenuDot();
    markRead();
    closeStaleNotifications().catch(() => {});
  });
  on("room", () => {
    noteWatched();
    drawTitle();
  });
  document.addEventListener("visibilitychange", () => {
    noteWatched();
    markRead();
  });
  addEventListener("focus", noteWatched);
  addEventListener("blur", noteWatched);
  addEventListener("pagehide", stopWatching);
  $("notify").hidden = window.Notification?.permission !== "default";
  $("notify").addEventListener("click", async () => {
    $("notify").hidden = (await Notification.requestPermission()) !== "default";
  });
}

const rooms = () => state.conversations.filter((entry) => !entry.earlier);

function drawTitle() {
  const open = entryOf(state.room);
  // A failure that has been read is no news, unless it is on the screen.
  const isOldFailure = (entry) => markOf(entry) === "failed" && !entry.unread && entry !== open;
  const marks = rooms()
    .filter((entry) => !isOldFailure(entry))
    .map(markOf);
  const first = Object.keys(MARKS).find((mark) => marks.includes(mark));
  const count = marks.filter((mark) => mark === first).length;
  const parts = [titleOfPage(), "cauce"];
  if (first) {
    const { sign, words } = MARKS[first];
    parts.unshift(count > 1 ? `${sign} ${words} (${count})` : `${sign} ${words}`);
  }
  document.title = parts.join(" · ");
}

// On a phone the list is out of sight, so its button has a dot.
function drawMenuDot() {
  const others = rooms().filter((entry) => entry.room !== state.room);
  let news = "";
  if (others.some((entry) => entry.unread && !isAtWork(entry))) news = "unread";
  if (others.some((entry) => markOf(entry) === "waiting")) news = "waiting";
  $("menu").dataset.news = news;
}

// Its prompt has been answered, or its conversation read, perhaps on another device.
async function closeStaleNotifications() {
  if (!state.isConnected || window.Notification?.permission !== "granted") return;
  const worker = await navigator.serviceWorker.ready;
  for (const notification of await worker.getNotifications()) {
    const entry = entryOf(notification.data);
    const isOfAPrompt = notification.title === MARKS.waiting.words;
    const stillHolds = isOfAPrompt ? entry?.activity === "waiting" : entry?.unread;
    if (!stillHolds) notification.close();
  }
}

function markRead() {
  const entry = entryOf(state.room);
  if (document.hidden || !state.isConnected || !entry?.unread || isAtWork(entry)) return;
  call(`rooms/${entry.room}/read`, { json: {} }).catch(() => {});
}

function noteWatched() {
  if (document.hidden || !document.hasFocus()) return stopWatching();
  watchedHere = state.room;
  save(WATCHED, watchedHere);
}

function stopWatching() {
  if (watchedHere && load(WATCHED) === watchedHere) save(WATCHED, null);
  watchedHere = "";
}

function noteChanges() {
  if (!state.isConnected) return;
  for (const entry of rooms()) {
    const before = known.get(entry.room) ?? { activity: "", since: null };
    const since = isAtWork(entry) ? (before.since ?? Date.now()) : null;
    known.set(entry.room, { activity: entry.activity, since });
    if (entry.activity === before.activity || isFirstList) continue;
    if (entry.activity === "waiting") {
      giveNotice(entry, MARKS.waiting.words, true);
    } else if (entry.activity === "failed") {
      giveNotice(entry, MARKS.failed.words, true);
    } else if (before.since && !since) {
      giveNotice(entry, "Finished", Date.now() - before.since >= LONG_WORK_MS);
    }
  }
  isFirstList = false;
}

function giveNotice({ room, title }, news, isWorthANotification) {
  $("announcer").textContent = `${news}: ${title}`;
  const isAllowed = window.Notification?.permission === "granted";
  if (!isWorthANotification || !isAllowed || load(WATCHED) === room) return;
  // Every tab notifies, and the browser shows one for each tag. A phone needs the service worker.
  const options = {
    body: title,
    tag: `${room} ${news} ${entryOf(room).at}`,
    icon: "static/icon-192.png",
    data: room,
  };
  const shown = navigator.serviceWorker?.ready.then((worker) =>
    worker.showNotification(news, options),
  );
  shown?.catch(() => {}); // The title and the list say it too.
}

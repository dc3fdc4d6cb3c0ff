// The list of conversations, and its search.

import { read } from "./api.js";
import { $, button, el, keyedList, showIfFails } from "./dom.js";
import { draftOf, onDraftChanged, roomsWithDrafts } from "./drafts.js";
import { MARKS, markOf } from "./marks.js";
import { onOutboxChanged, unsent } from "./outbox.js";
import { renameOrDelete } from "./renaming.js";
import { entryOf, on, state } from "./state.js";
import { dateAndTime, period, timeOrDate } from "./wording.js";

const SEARCH_AFTER_MS = 250;
const REDRAW_EVERY_MS = 60_000; // "Today" ends.
const TITLE_CHARS = 80;

const show = keyedList($("rooms"), (row) => (row.heading ? headingElement(row) : rowElement(row)));
// By room, the message that holds the words searched for. Null until cauce has answered.
let found = null;
let searchTimer;

export function setUpSidebar() {
  on("list", draw);
  on("address", draw);
  onDraftChanged(draw);
  onOutboxChanged(draw);
  setInterval(draw, REDRAW_EVERY_MS);
  $("search").addEventListener("input", () => {
    found = null;
    draw();
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => showIfFails(search()), SEARCH_AFTER_MS);
  });
}

const searchedFor = () => $("search").value.trim();

async function search() {
  const words = searchedFor();
  if (!words) return;
  const answer = await read(`search?q=${encodeURIComponent(words)}`);
  if (words !== searchedFor()) return;
  found = new Map(answer.found.map((each) => [each.room, each]));
  draw();
}

function draw() {
  const rows = searchedFor() ? foundRows() : [...rowsOnlyHere(), ...datedRows()];
  const focused = $("rooms").contains(document.activeElement) && document.activeElement;
  // The address of a search's result names a message too.
  const withoutMessage = (address) => address?.split("/at/")[0];
  const open = withoutMessage(location.hash.slice(1));
  show(rows.map((row) => ({ ...row, isOpen: withoutMessage(row.address) === open })));
  if (focused && !focused.isConnected) {
    const { hash } = focused.parentElement.firstChild;
    const link = [...$("rooms").querySelectorAll("a")].find((each) => each.hash === hash);
    link?.parentElement.querySelector(focused.tagName)?.focus();
  }
}

function rowsOf(entries) {
  const withDrafts = new Set(roomsWithDrafts());
  const failed = unsent().filter((message) => message.failure);
  const withFailures = new Set(failed.map((message) => message.room));
  return entries.map((entry) => {
    const { room, title, at, earlier } = entry;
    if (earlier) return { address: `${room}/${earlier}`, title, at, isEarlier: true };
    const unsentState = { hasFailure: withFailures.has(room), hasDraft: withDrafts.has(room) };
    return { address: room, room, title, at, mark: markOf(entry), ...unsentState };
  });
}

function datedRows() {
  const rows = [];
  let lastPeriod = "";
  for (const row of rowsOf(state.conversations)) {
    if (!row.isEarlier && period(row.at) !== lastPeriod) {
      lastPeriod = period(row.at);
      rows.push({ heading: lastPeriod });
    }
    rows.push(row);
  }
  return rows;
}

// Rooms of which cauce knows nothing yet. Nothing else would lead back to what was written there.
function rowsOnlyHere() {
  const rows = new Map();
  const add = (room, { text, files }, unsentState) => {
    const title = (text.trim() || files[0].name).slice(0, TITLE_CHARS);
    if (!entryOf(room) && !rows.has(room)) rows.set(room, { address: room, title, ...unsentState });
  };
  for (const message of unsent())
    add(message.room, message, message.failure ? { hasFailure: true } : { isSending: true });
  for (const room of roomsWithDrafts()) {
    if (room !== state.room) add(room, draftOf(room), { hasDraft: true });
  }
  return [...rows.values()];
}

function foundRows() {
  const words = searchedFor().toLowerCase();
  const rows = rowsOf(state.conversations).flatMap((row) => {
    const match = found?.get(row.room);
    if (match)
      return [{ ...row, address: `${row.room}/at/${match.message}`, excerpt: match.excerpt }];
    return row.title.toLowerCase().includes(words) ? [row] : [];
  });
  return rows.length || !found ? rows : [{ heading: "Nothing was found." }];
}

const headingElement = ({ heading }) => el("li", { className: "period" }, heading);

function rowElement(row) {
  const { address, room, title, at, mark, excerpt, isEarlier, isOpen } = row;
  const facts = el("span", { className: "facts" });
  if (mark) facts.append(el("span", { className: `mark ${mark}` }, MARKS[mark].words));
  if (row.hasFailure) facts.append(el("span", { className: "mark failed" }, "Not sent"));
  else if (row.isSending) facts.append(el("span", {}, "Sending"));
  else if (row.hasDraft) facts.append(el("span", {}, "Draft"));
  if (isEarlier) facts.append(el("span", {}, "Earlier"));
  if (at) facts.append(el("time", { title: dateAndTime(at) }, timeOrDate(at)));
  const link = el("a", { href: `#${address}` }, el("span", { className: "title" }, title), facts);
  if (excerpt) link.append(el("span", { className: "excerpt" }, excerpt));
  if (isOpen) link.ariaCurrent = "page";
  const item = el("li", { className: isEarlier ? "earlier" : (mark ?? "") }, link);
  if (room) {
    const more = button("⋯", () => renameOrDelete(room), "plain");
    more.ariaLabel = `Rename or delete “${title}”`;
    item.append(more);
  }
  return item;
}

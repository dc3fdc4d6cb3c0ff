// The change, beside the conversation: all of its open work, or one attempt of a race.

import { read } from "./api.js";
import { commandButton } from "./cards.js";
import {
  commentForm,
  commentsIn,
  onCommentsChanged,
  placeInWords,
  removeClosedForms,
  sendComments,
} from "./comments.js";
import { $, button, el, listIn } from "./dom.js";
import { FileDiff } from "./file-diff.js";
import { entryOf, isAtWork, on, state } from "./state.js";
import { messageWithId } from "./transcript.js";
import { counted } from "./wording.js";

const COMPARING_MS = 180_000;
const GITS_TOTALS = /^\d+ files? changed/;

const pane = $("review");
const scroller = $("files");
// There the review takes the place of the conversation, as review.css has it.
const isNarrow = matchMedia("(max-width: 60rem)");
const showActions = listIn($("review-actions"), ({ id, choice }) => {
  return commandButton(state.room, id, choice, choice[0].startsWith("/pick"));
});
// What was asked for, and what is drawn of it. Null while the pane is closed.
let shown = null;
// Where comments go, as comments.js describes it. Null where none can be made.
let thread = null;
let files = [];
let loading = new AbortController();

export const isReviewOpen = () => shown !== null;

export function setUpReview() {
  on("review", openReview);
  on("room", closeReview);
  on("list", followTheWork);
  on("sent", () => isNarrow.matches && closeReview());
  onCommentsChanged(drawComments);
  $("show-changes").addEventListener("click", () => (shown ? closeReview() : openReview({})));
  $("close-review").addEventListener("click", closeReview);
  $("send-comments").addEventListener("click", () => {
    scroller.focus();
    sendComments(thread);
  });
}

async function openReview({ receipt = "", attempt = "", path }) {
  const query = new URLSearchParams({ receipt, attempt }).toString();
  if (shown?.query !== query) {
    shown = { query, attempt, opener: document.activeElement, standing: standingOfRoom() };
    thread = null;
    $("review-title").textContent = attempt ? `Attempt ${attempt}` : "Changes";
    $("review-notes").textContent = "Comparing…";
    showFiles([]);
  }
  drawPane();
  drawActions();
  drawComments();
  $("review-title").focus();
  await load();
  goTo(files.find((file) => file.path === path));
}

export function closeReview() {
  if (!shown) return;
  const { opener } = shown;
  const hadFocus = pane.contains(document.activeElement);
  shown = null;
  loading.abort();
  showFiles([]);
  drawPane();
  if (hadFocus) (opener.isConnected ? opener : $("show-changes")).focus({ preventScroll: true });
}

function drawPane() {
  pane.hidden = !shown;
  $("show-changes").ariaExpanded = Boolean(shown);
  document.body.classList.toggle("reviewing", Boolean(shown));
}

// A turn, a merge or an undo may have changed the work.
function followTheWork() {
  if (!shown || !state.isConnected) return;
  if (standingOfRoom() !== shown.standing && !isAtWork(entryOf(state.room))) load();
  shown.standing = standingOfRoom();
}

function standingOfRoom() {
  const entry = entryOf(state.room);
  return `${entry?.at} ${isAtWork(entry)}`;
}

async function load() {
  loading.abort();
  loading = new AbortController();
  const { signal } = loading;
  try {
    const diff = await read(`rooms/${state.room}/diff?${shown.query}`, {
      signal,
      patienceMs: COMPARING_MS,
    });
    if (!signal.aborted) draw(diff);
  } catch (error) {
    if (!signal.aborted) draw({ notes: [error.message], files: [] });
  }
}

function draw({ notes, files: changed, receipt, conversation }) {
  const drawn = JSON.stringify([notes, changed, conversation]);
  if (drawn !== shown.drawn) {
    const replyTo = messageWithId(receipt)?.isOfAFiring ? receipt : null;
    thread = conversation ? { room: state.room, conversation, replyTo } : null;
    drawFiles(changed);
    $("review-notes").textContent = summaryOf(notes);
  }
  Object.assign(shown, { drawn, receipt });
  drawActions();
  drawComments();
}

function drawFiles(changed) {
  const comments = thread ? commentsIn(thread) : [];
  const top = scroller.scrollTop;
  showFiles(changed.map((file) => new FileDiff(file, thread, comments, scroller)));
  const outdated = comments.filter((comment) => !files.some((file) => file.holds(comment)));
  scroller.prepend(...outdated.map(outdatedComment));
  scroller.scrollTop = top;
}

function summaryOf(notes) {
  const others = notes.filter((note) => !GITS_TOTALS.test(note));
  if (!files.length) return others.join(" · ") || "Nothing has changed.";
  const sum = (count) => files.reduce((total, file) => total + file[count], 0).toLocaleString();
  const totals = `${counted(files.length, "file")}, +${sum("added")} −${sum("removed")}`;
  return [totals, ...others].join(" · ");
}

function showFiles(next) {
  for (const file of files) file.close();
  files = next;
  scroller.replaceChildren();
  if (files.length > 1) scroller.append(contents());
  for (const file of files) scroller.append(file.element);
}

function contents() {
  const list = el("ul");
  for (const file of files)
    list.append(
      el(
        "li",
        {},
        button(file.path, () => goTo(file), "plain path"),
        file.counts(),
      ),
    );
  return el(
    "details",
    { className: "contents" },
    el("summary", {}, `Go to one of ${counted(files.length, "file")}`),
    list,
  );
}

function goTo(file) {
  if (!file) return;
  file.element.open = true;
  file.element.scrollIntoView();
  file.element.firstChild.focus({ preventScroll: true });
}

// Its line has changed since it was written.
function outdatedComment(comment) {
  const form = commentForm(thread, comment, () => scroller.focus());
  form.prepend(
    el(
      "p",
      {},
      `On ${comment.path}, ${placeInWords(comment)}, as it was: `,
      el("code", {}, comment.code),
    ),
  );
  return form;
}

function drawComments() {
  if (!shown) return;
  removeClosedForms(scroller);
  const count = thread ? commentsIn(thread).length : 0;
  $("review-foot").hidden = !count;
  $("send-comments").textContent = `Send ${counted(count, "comment")}`;
}

// Those of the receipt for this work. cauce refuses them if the work has changed since.
function drawActions() {
  if (!shown) return;
  const { attempt } = shown;
  const card = files.length ? messageWithId(shown.receipt) : null;
  const isForThis = ([key]) =>
    attempt ? key === `/pick ${attempt}` : /^\/(merge|pr|undo)$/.test(key);
  showActions(card?.choices.filter(isForThis).map((choice) => ({ id: card.id, choice })) ?? []);
}

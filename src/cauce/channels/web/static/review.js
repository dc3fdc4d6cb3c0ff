// The pane beside the conversation, with a change: all of its open work, or one attempt of a race.
//
// What is drawn stays until the person asks for more. If the work changes meanwhile, the pane says
// so and takes its buttons away, so that nobody merges what they have not had before them.

import { Refused, read } from "./api.js";
import { commandButton } from "./cards.js";
import { onCommentsChanged } from "./comments.js";
import { DiffView } from "./diff-view.js";
import { $, el, keyedList } from "./dom.js";
import { activityOf, entryOf, isAtWork, on, state } from "./state.js";
import { messageWithId } from "./transcript.js";

const COMPARING_MS = 180_000;
const AGAIN_MS = 2000;
const NO_DIFF = { notes: [], files: [], receipt: "", conversation: "" };

// There the review takes the place of the conversation, as review.css has it.
const isNarrow = matchMedia("(max-width: 60rem)");
const view = new DiffView();
const showFindings = keyedList($("findings"), (text) => el("li", {}, text));
const showActions = keyedList($("review-actions"), ({ id, choice }) => {
  return commandButton(state.room, id, choice, choice[0].startsWith("/pick"));
});
// Null while the pane is closed. `openReview` has its fields.
let review = null;

export const isReviewOpen = () => review !== null;

export function setUpReview() {
  if (history.state === "review") history.back(); // The page was reloaded with the pane open.
  on("review", openReview);
  on("room", closePane);
  on("list", followTheWork);
  on("sent", () => {
    if (isNarrow.matches) closeReview();
  });
  onCommentsChanged(() => {
    if (review) view.drawComments();
  });
  addEventListener("popstate", () => {
    if (review?.hasHistoryEntry) closePane();
  });
  $("show-changes").addEventListener("click", () => (review ? closeReview() : openReview({})));
  $("close-review").addEventListener("click", closeReview);
  $("to-request").addEventListener("click", goToRequest);
  $("refresh").addEventListener("click", () => {
    draw(review.newer);
    $("files").focus();
  });
}

async function openReview({ receipt = "", attempt = "", path }) {
  const query = new URLSearchParams({ receipt, attempt }).toString();
  if (review?.query !== query) {
    review?.request.abort();
    // Where the pane covers the conversation, Back closes it.
    const addsEntry = !review && isNarrow.matches;
    if (addsEntry) history.pushState("review", "");
    review = {
      query,
      attempt,
      opener: document.activeElement,
      hasHistoryEntry: addsEntry || Boolean(review?.hasHistoryEntry),
      request: new AbortController(),
      roomVersion: versionOfRoom(),
      isCurrent: false, // True from a diff's arrival until the room's next message or turn.
      diff: NO_DIFF, // What is drawn.
      newer: null, // What has come since, and differs.
    };
    $("review-title").textContent = attempt ? `Attempt ${attempt}` : "Changes";
    draw({ ...NO_DIFF, notes: ["Comparing…"] });
  }
  drawPane();
  $("review-title").focus();
  const diff = await fetchDiff();
  if (!diff) return;
  draw(diff);
  view.goTo(path);
}

export function closeReview() {
  if (review?.hasHistoryEntry) history.back();
  closePane();
}

const waitingEntry = () => state.conversations.find((entry) => activityOf(entry) === "waiting");

function goToRequest() {
  if (activityOf(entryOf(state.room)) === "waiting") closeReview();
  else location.replace(`#${waitingEntry().room}`);
}

function closePane() {
  if (!review) return;
  const { opener, request } = review;
  const hadFocus = $("review").contains(document.activeElement);
  review = null;
  request.abort();
  view.show(NO_DIFF, null);
  drawPane();
  if (hadFocus) (opener.isConnected ? opener : $("show-changes")).focus({ preventScroll: true });
}

function drawPane() {
  $("review").hidden = !review;
  $("review-waits").hidden = !waitingEntry();
  $("show-changes").ariaExpanded = Boolean(review);
  document.body.classList.toggle("reviewing", Boolean(review));
}

// It differs after each message and each turn, any of which may have changed the work.
function versionOfRoom() {
  const entry = entryOf(state.room);
  return `${entry?.at} ${isAtWork(entry)}`;
}

async function followTheWork() {
  if (!review) return;
  drawPane();
  if (!state.isConnected) review.roomVersion = ""; // So that it asks again once cauce is back.
  if (!state.isConnected || review.roomVersion === versionOfRoom()) return;
  Object.assign(review, { roomVersion: versionOfRoom(), isCurrent: false });
  drawActions();
  if (isAtWork(entryOf(state.room))) return;
  const diff = await fetchDiff();
  if (!diff) return;
  const isSameConversation = diff.conversation === review.diff.conversation;
  const bothHaveLines = diff.files.length > 0 && review.diff.files.length > 0;
  const isAnotherChange = isSameConversation && bothHaveLines && !hasSameLines(diff);
  if (isAnotherChange) {
    review.newer = diff;
    drawActions();
  } else {
    draw(diff);
  }
}

// Null if cauce is away, or the pane has been closed or has asked again. A refusal comes as a note.
async function fetchDiff() {
  review.request.abort();
  review.request = new AbortController();
  const { signal } = review.request;
  try {
    const path = `rooms/${state.room}/diff?${review.query}`;
    const diff = await read(path, { signal, patienceMs: COMPARING_MS });
    if (signal.aborted) return null;
    review.isCurrent = true;
    return diff;
  } catch (error) {
    if (signal.aborted) return null;
    if (error instanceof Refused) return { ...NO_DIFF, notes: [error.message] };
    review.roomVersion = "";
    setTimeout(followTheWork, AGAIN_MS);
    return null;
  }
}

function hasSameLines(diff) {
  const lines = ({ notes, files, conversation }) => JSON.stringify([notes, files, conversation]);
  return lines(diff) === lines(review.diff);
}

function draw(diff) {
  if (!hasSameLines(diff)) view.show(diff, destinationOf(diff));
  Object.assign(review, { diff, newer: null });
  drawActions();
}

// Where comments go, as comments.js describes it. Null where none can be made.
function destinationOf({ conversation, receipt }) {
  if (!conversation) return null;
  const replyTo = messageWithId(receipt)?.isOfAFiring
    ? { id: receipt, opening: "The receipt" }
    : null;
  return { room: state.room, conversation, replyTo };
}

// The receipt's own buttons, which cauce refuses if the work has changed since that receipt.
function drawActions() {
  const { attempt, diff, newer, isCurrent } = review;
  if (!isCurrent && $("review-actions").contains(document.activeElement)) $("files").focus();
  const card = diff.files.length && isCurrent && !newer ? messageWithId(diff.receipt) : null;
  const isForThis = ([key]) =>
    attempt ? key === `/pick ${attempt}` : /^\/(merge|pr|undo)$/.test(key);
  showActions(card?.choices.filter(isForThis).map((choice) => ({ id: card.id, choice })) ?? []);
  showFindings(card?.findings(attempt) ?? []);
  $("review-stale").hidden = !newer;
}

// The view follows the end of the conversation, until the person scrolls up.

import { $ } from "./dom.js";
import { on } from "./state.js";
import { openPrompt } from "./transcript.js";

const AT_END_PX = 4;
const MARGIN_PX = 30;
// Less of a prompt than this tells the person nothing.
const READABLE_PX = 80;

const view = $("scroll");
let follows = true;
let lastTop = 0;
let lastPrompt;

export function setUpScrolling() {
  view.addEventListener("scroll", onScroll);
  // A smooth scroll begins slowly, and the next words would pull it back first.
  view.addEventListener("wheel", (event) => event.deltaY < 0 && stopFollowing(), { passive: true });
  view.addEventListener("keydown", (event) => {
    if (["ArrowUp", "PageUp", "Home"].includes(event.key) && !event.target.matches("textarea"))
      stopFollowing();
  });
  const resizes = new ResizeObserver(onGrowth);
  resizes.observe(view);
  resizes.observe($("content"));
  on("room", followTheEnd);
  on("sent", followTheEnd);
  on("messages", onGrowth);
  document.addEventListener("visibilitychange", drawSign);
  $("to-end").addEventListener("click", () => {
    const prompt = openPrompt();
    if (prompt && $("to-end").matches(".waiting")) scrollToMessage(prompt);
    else followTheEnd();
  });
}

export function scrollToMessage({ element }) {
  follows = false;
  element.scrollIntoView({ block: "start" });
  element.focus({ preventScroll: true });
  onScroll();
}

const distanceFromEnd = () => view.scrollHeight - view.scrollTop - view.clientHeight;

function followTheEnd() {
  follows = true;
  lastTop = view.scrollTop;
  onGrowth();
}

function stopFollowing() {
  if (view.scrollTop > 0) follows = false;
}

function onScroll() {
  const wentUp = view.scrollTop < lastTop;
  // Text that shrinks moves the view up too, but leaves it at the very end.
  if (wentUp && distanceFromEnd() > 1) follows = false;
  else if (!wentUp && distanceFromEnd() <= AT_END_PX) follows = true;
  lastTop = view.scrollTop;
  drawSign();
}

function onGrowth() {
  if (view.scrollTop !== lastTop) onScroll(); // Its event comes only with the next frame.
  if (follows) {
    view.scrollTop = view.scrollHeight;
    lastTop = view.scrollTop;
  }
  showStartOfNewPrompt();
  drawSign();
}

// Of one that is taller than the view, the end would show the buttons without what they allow.
function showStartOfNewPrompt() {
  const prompt = openPrompt();
  const isNew = prompt && prompt !== lastPrompt;
  lastPrompt = prompt;
  if (!isNew || !follows || prompt.element.offsetHeight + MARGIN_PX <= view.clientHeight) return;
  follows = false;
  prompt.element.scrollIntoView({ block: "start" });
  lastTop = view.scrollTop;
}

// How many pixels of the element's height are in the view.
function heightInView(element) {
  const [inner, outer] = [element.getBoundingClientRect(), view.getBoundingClientRect()];
  return Math.min(inner.bottom, outer.bottom) - Math.max(inner.top, outer.top);
}

// Leads to a prompt that waits out of sight, or else to the end.
function drawSign() {
  const prompt = openPrompt();
  const waitsUnseen = Boolean(prompt) && heightInView(prompt.element) < READABLE_PX;
  if (prompt && !waitsUnseen && !document.hidden)
    prompt.seenAt = Math.min(prompt.seenAt, performance.now());
  const label = waitsUnseen ? "A request waits for you" : "↓ Latest";
  const sign = $("to-end");
  sign.hidden = !waitsUnseen && (follows || distanceFromEnd() <= AT_END_PX);
  sign.className = waitsUnseen ? "waiting" : "";
  if (sign.textContent !== label) sign.textContent = label;
}

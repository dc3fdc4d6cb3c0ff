// The view follows the end of the conversation, until the person scrolls up.

import { $ } from "./dom.js";
import { on } from "./state.js";
import { openPrompt } from "./transcript.js";

const AT_END_PX = 4;

const view = $("scroll");
let follows = true;
let lastTop = 0;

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
  drawSign();
}

// Leads to a prompt that waits out of sight, or else to the end.
function drawSign() {
  const prompt = openPrompt()?.element.getBoundingClientRect();
  const seen = view.getBoundingClientRect();
  const waitsUnseen = Boolean(prompt) && (prompt.bottom < seen.top || prompt.top > seen.bottom);
  const label = waitsUnseen ? "A request waits for you" : "↓ Latest";
  const sign = $("to-end");
  sign.hidden = !waitsUnseen && (follows || distanceFromEnd() <= AT_END_PX);
  sign.className = waitsUnseen ? "waiting" : "";
  if (sign.textContent !== label) sign.textContent = label;
}

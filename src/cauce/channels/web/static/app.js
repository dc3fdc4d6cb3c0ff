// Starts each part of the page. What belongs to none of them is here: the drawer, the theme and Esc.

import { setUpAccess } from "./access.js";
import { newId } from "./api.js";
import { setUpAttention } from "./attention.js";
import { setUpComposer } from "./composer.js";
import { $, isComposing, showBanner } from "./dom.js";
import { setUpHeader } from "./header.js";
import { install } from "./install.js";
import { setUpNavigation } from "./navigation.js";
import { setUpOutbox } from "./outbox.js";
import { setUpPending } from "./pending.js";
import { closeReview, isReviewOpen, setUpReview } from "./review.js";
import { setUpScrolling } from "./scrolling.js";
import { setUpSidebar } from "./sidebar.js";
import { state } from "./state.js";
import { setUpStatus } from "./status.js";
import { setUpTranscript } from "./transcript.js";

const isDrawerOpen = () => document.body.classList.contains("drawer");

function showDrawer(isOpen) {
  if (isOpen === isDrawerOpen()) return;
  document.body.classList.toggle("drawer", isOpen);
  $("menu").ariaExpanded = isOpen;
  $("main").inert = isOpen;
  $("review").inert = isOpen;
  $(isOpen ? "new" : "menu").focus();
}

function setUpDrawer() {
  $("menu").addEventListener("click", () => showDrawer(true));
  $("scrim").addEventListener("click", () => showDrawer(false));
  $("side").addEventListener("click", (event) => {
    if (event.target.closest("a, #new")) showDrawer(false);
  });
  addEventListener("hashchange", () => showDrawer(false));
  $("new").addEventListener("click", () => {
    location.hash = newId();
  });
}

function setUpTheme() {
  const { style } = document.documentElement;
  style.colorScheme = localStorage.getItem("theme") ?? "";
  $("theme").addEventListener("click", () => {
    const isDark = style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
    localStorage.setItem("theme", style.colorScheme);
  });
}

// It stops the turn only where it can mean nothing else.
function onEscape(event) {
  if (event.key !== "Escape" || event.repeat || isComposing(event)) return;
  if (document.querySelector("dialog[open]")) return;
  const isInAnotherField =
    event.target !== $("text") && event.target.matches("input, textarea, select");
  if (isDrawerOpen()) showDrawer(false);
  else if (isInAnotherField) return;
  else if (isReviewOpen()) closeReview();
  else if (state.room && !$("stop").hidden) $("stop").click();
}

setUpTheme();
await setUpAccess();
setUpDrawer();
setUpTranscript();
setUpPending();
setUpScrolling();
setUpComposer();
setUpHeader();
setUpSidebar();
setUpReview();
setUpStatus();
setUpAttention();
setUpNavigation();
setUpOutbox();
addEventListener("keydown", onEscape);
$("dismiss").addEventListener("click", () => showBanner(null));
install().catch(() => {}); // The page works without it.

// The token. It comes from the link or the form, and is kept only once cauce has accepted it.

import { token } from "./api.js";
import { $ } from "./dom.js";
import { on } from "./state.js";

const dialog = $("sign-in");

export async function setUpAccess() {
  on("refused", askForToken);
  dialog.addEventListener("cancel", (event) => event.preventDefault());
  $("sign-in-form").addEventListener("submit", signIn);
  addEventListener("storage", (event) => {
    if (event.key === "token") dialog.close();
  });
  await takeTokenFromLink();
}

async function takeTokenFromLink() {
  const linked = tokenIn(location.search);
  if (!linked) return;
  try {
    await tryToken(linked);
  } catch {
    // cauce is away and cannot check it. It is kept only if it replaces no other.
    if (!token()) localStorage.setItem("token", linked);
  }
  history.replaceState(null, "", location.pathname + location.hash);
}

// In a query, `+` reads as a space.
const tokenIn = (query) => new URLSearchParams(query).get("token")?.replaceAll(" ", "+");

// Throws if cauce cannot say. The second request only sets the cookie that opens the page.
async function tryToken(candidate) {
  if (!/^[ -~]+$/.test(candidate)) return false;
  const headers = { Authorization: `Bearer ${candidate}` };
  const response = await fetch("api/agents", { headers });
  if (response.status === 401) return false;
  if (!response.ok) throw new Error(response.statusText);
  localStorage.setItem("token", candidate);
  await fetch("./", { headers });
  return true;
}

function askForToken() {
  if (dialog.open) return;
  $("sign-in-problem").textContent = token()
    ? "The token that this browser had is no longer accepted."
    : "";
  dialog.showModal();
}

async function signIn(event) {
  event.preventDefault();
  const typed = $("token").value.trim();
  const candidate = (URL.canParse(typed) && tokenIn(new URL(typed).search)) || typed;
  try {
    if (await tryToken(candidate)) {
      $("token").value = "";
      dialog.close();
    } else {
      $("sign-in-problem").textContent = "That is not the token.";
    }
  } catch {
    $("sign-in-problem").textContent = "cauce cannot be reached.";
  }
}

// The two dialogs by which a conversation is renamed or deleted.

import { call, newId, read } from "./api.js";
import { $, showBanner, showIfFails } from "./dom.js";
import { clearDraft, draftOf } from "./drafts.js";
import { discard, unsent } from "./outbox.js";
import { entryOf, state } from "./state.js";
import { keysUnder, removeBytes, save } from "./storage.js";
import { counted } from "./wording.js";

export async function renameOrDelete(room) {
  const { title } = entryOf(room);
  $("name").value = title;
  const choice = await ask($("rename"));
  if (choice === "rename" && $("name").value !== title) {
    await showIfFails(call(`rooms/${room}`, { method: "PATCH", json: { title: $("name").value } }));
  } else if (choice === "delete" && (await isSure(room, title))) {
    await showIfFails(remove(room));
  }
}

// Resolves with the value of the button that closed the dialog. Esc gives none.
function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }),
  );
}

async function isSure(room, title) {
  const earlier = state.conversations.filter(
    (entry) => entry.room === room && entry.earlier,
  ).length;
  const others = earlier
    ? `, and so will the ${counted(earlier, "earlier conversation")} listed under it`
    : "";
  $("delete-what").textContent =
    `“${title}” will be deleted with its messages, attachments and schedules${others}.`;
  return (await ask($("delete"))) === "delete";
}

async function remove(room) {
  const { branches } = await read(`rooms/${room}`, { method: "DELETE" });
  for (const file of draftOf(room).files) removeBytes(file.id);
  clearDraft(room);
  for (const message of unsent().filter((each) => each.room === room)) discard(message);
  for (const key of [...keysUnder(`comments/${room}/`), ...keysUnder(`answer/${room}/`)])
    save(key, null);
  if (state.room === room) {
    location.hash = newId();
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  }
  $("new").focus();
  if (!branches.length) return;
  showBanner(
    `Deleted. Its work stays in the worktree of ${branches.join(", ")}, which “cauce worktrees” lists.`,
  );
}

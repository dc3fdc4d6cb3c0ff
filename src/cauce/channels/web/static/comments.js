// Comments on the lines of a change. Each is kept as it is typed, and all go as one message.
//
// A place is `{ path, number, isRemoved, code }`. The number of a removed line is its old one.
// A destination is where the comments go: `{ room, conversation, replyTo }`. Only a reply reaches
// the conversation of a firing.

import { newId } from "./api.js";
import { button, el, growToFit } from "./dom.js";
import { send } from "./outbox.js";
import { keysUnder, load, onSaved, save } from "./storage.js";

const QUOTED_CHARS = 300;

const keyOf = ({ room, conversation }, id = "") => `comments/${room}/${conversation}/${id}`;

export const onCommentsChanged = (listener) => onSaved("comments/", listener);

export function commentsIn(destination) {
  const comments = keysUnder(keyOf(destination)).map(load).filter(Boolean);
  return comments.sort(
    (one, other) => one.path.localeCompare(other.path) || one.number - other.number,
  );
}

export const newComment = (place) => ({
  ...place,
  code: place.code.slice(0, QUOTED_CHARS),
  id: newId(),
  text: "",
});

export function isAt(comment, { path, number, isRemoved, code }) {
  const isThere =
    comment.path === path && comment.number === number && comment.isRemoved === isRemoved;
  return isThere && comment.code === code.slice(0, QUOTED_CHARS);
}

export const placeInWords = ({ number, isRemoved }) =>
  `${isRemoved ? "removed line" : "line"} ${number}`;

export function sendComments(destination) {
  const comments = commentsIn(destination);
  if (!comments.length) return;
  const parts = comments.map(
    (each) => `${each.path}, ${placeInWords(each)}:\n> ${each.code}\n\n${each.text.trim()}`,
  );
  const opening = comments.length > 1 ? "My comments on the change." : "My comment on the change.";
  send(destination.room, { text: [opening, ...parts].join("\n\n"), replyTo: destination.replyTo });
  for (const { id } of comments) save(keyOf(destination, id), null);
}

// `onClose` is called before the form goes, so that the focus can move.
export function commentForm(destination, comment, onClose) {
  const key = keyOf(destination, comment.id);
  const label = `Comment on ${comment.path}, ${placeInWords(comment)}`;
  const field = el("textarea", {
    rows: 2,
    ariaLabel: label,
    placeholder: label,
    required: true,
    value: comment.text,
  });
  const remove = button("Remove", () => {
    onClose();
    save(key, null);
    form.remove();
  });
  const submit = el("button", { type: "submit", className: "primary" }, "Send to the agent");
  const form = el(
    "form",
    { className: "comment-form" },
    field,
    el("div", { className: "actions" }, submit, remove),
  );
  form.dataset.key = key;
  field.addEventListener("input", () => {
    save(key, field.value.trim() ? { ...comment, text: field.value } : null);
    growToFit(field);
  });
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    onClose();
    sendComments(destination);
  });
  return form;
}

// Those that have been sent or removed, here or in another tab. An empty one was never stored.
export function removeClosedForms(parent) {
  for (const form of parent.querySelectorAll(".comment-form")) {
    if (form.elements[0].value.trim() && !load(form.dataset.key)) form.remove();
  }
}

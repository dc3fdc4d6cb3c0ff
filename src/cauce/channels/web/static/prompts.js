// The forms under a prompt: an approval, a plan or a question.
//
// A choice is a press. Words are a message that replies to the prompt, as they would be if typed.

import { button, el, growToFit, submitOnEnter } from "./dom.js";
import { addToDraft } from "./drafts.js";
import { send } from "./outbox.js";
import { choiceButton, withdrawPress } from "./presses.js";
import { load, save } from "./storage.js";

const denial = (words) => `no, ${words}`;
const OWN_WORDS = {
  label: "Or answer in your own words",
  submit: "Answer",
  message: (words) => words,
};
const WORDS = {
  approval: {
    label: "Why not, or what to do instead",
    submit: "Deny and say why",
    message: denial,
  },
  plan: { label: "Your comments on the plan", submit: "Send back with comments", message: denial },
  question: OWN_WORDS,
  "multiple choice": OWN_WORDS,
};

export const isPromptForm = (form) => Object.hasOwn(WORDS, form);

export function promptControls(room, { id, form, choices }) {
  const words = wordsForm(room, id, WORDS[form]);
  if (form === "multiple choice") return [checkboxes(room, id, choices), words];
  const buttons = choices.map((choice) =>
    choiceButton(room, id, choice, choice[0] === "yes" ? "primary" : ""),
  );
  if (form === "approval" && !load(keyOf(room, id))) {
    words.hidden = true;
    const open = button("Deny with a reason…", () => {
      words.hidden = false;
      words.elements[0].focus();
      open.remove();
    });
    buttons.push(open);
  }
  return [el("div", { className: "actions" }, ...buttons), words];
}

// A prompt can close while the person is writing under it. Those words move to the composer.
export function rescueWords(room, id) {
  const words = load(keyOf(room, id));
  if (!words) return;
  save(keyOf(room, id), null);
  addToDraft(room, words);
}

const keyOf = (room, id) => `answer/${room}/${id}`;

function answer(room, id, text) {
  withdrawPress(id);
  send(room, { text, replyTo: { id }, isAnswer: true });
}

function wordsForm(room, id, { label, submit, message }) {
  const key = keyOf(room, id);
  const field = el("textarea", {
    rows: 1,
    ariaLabel: label,
    placeholder: label,
    required: true,
    value: load(key) ?? "",
  });
  field.addEventListener("input", () => {
    save(key, field.value || null);
    growToFit(field);
  });
  submitOnEnter(field);
  const form = el("form", { className: "words" }, field, el("button", { type: "submit" }, submit));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!field.value.trim()) return;
    answer(room, id, message(field.value.trim()));
    field.value = "";
    save(key, null);
  });
  return form;
}

function checkboxes(room, id, choices) {
  const boxes = choices.map(([value]) => el("input", { type: "checkbox", value }));
  const labels = choices.map(([, label], place) => el("label", {}, boxes[place], label));
  const submit = el("button", { type: "submit", className: "primary" }, "Send these");
  const form = el("form", { className: "actions" }, ...labels, submit);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const picked = boxes.filter((box) => box.checked).map((box) => box.value);
    if (picked.length) answer(room, id, picked.join(", "));
    form.reset();
  });
  return form;
}

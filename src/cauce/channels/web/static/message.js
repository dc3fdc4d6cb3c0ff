// One message of the open conversation: its text, its form and its files.

import { cardControls, openFileOnClick } from "./cards.js";
import { $, button, el } from "./dom.js";
import { changeDraft } from "./drafts.js";
import { fileElement } from "./files.js";
import { patch } from "./nodes.js";
import { outline } from "./outline.js";
import { isPromptForm, promptControls, rescueWords } from "./prompts.js";
import { dateAndTime } from "./wording.js";

const REPLY_OPENING_CHARS = 40;
// As agent/work/check.py and receipt.py begin them.
const FINDING = /^([✅❌⚠⏹⏳]|Nothing was checked)/u;

export class Message {
  form = "";
  choices = [];
  isOfAFiring = false;
  // When it first came into view, by `performance.now()`.
  seenAt = Infinity;
  #room;
  #body = el("div", { className: "body" });
  #controls = el("div", { className: "controls" });
  #blocks = [];
  #views = [];
  #drawnControls = "";

  constructor(room, { id, author, at }) {
    this.id = id;
    this.author = author;
    this.at = at;
    this.#room = room;
    const ariaLabel = `${author === "person" ? "You" : "Agent"}, ${dateAndTime(at)}`;
    this.element = el("article", { ariaLabel, tabIndex: -1 }, this.#body, this.#controls);
    if (author === "person") this.element.title = dateAndTime(at);
    this.#body.addEventListener("click", (event) => openFileOnClick(event, this));
  }

  get isOpenPrompt() {
    return isPromptForm(this.form) && this.choices.length > 0;
  }

  // What a receipt says of the check and its warnings; or what a race says of that attempt.
  findings(attempt) {
    const lines = attempt ? `[data-attempt="${attempt}"] p` : ":scope > p";
    const texts = [...this.#body.querySelectorAll(lines)].map((line) => line.textContent);
    return attempt ? texts : texts.filter((text) => FINDING.test(text));
  }

  // Of the blocks, the first `kept` are as they were.
  update({ kept, blocks, choices, files, form, repliable }) {
    this.#blocks = [...this.#blocks.slice(0, kept), ...blocks];
    this.choices = choices;
    this.isOfAFiring = Boolean(repliable);
    this.form = form || formOf(choices);
    this.element.className = `message ${this.author} ${this.#classOfForm()}`.trim();
    patch(this.#body, this.#views, outline(this.#blocks.flat(), this.form));
    const controls = JSON.stringify([choices, files, repliable]);
    if (controls !== this.#drawnControls) {
      this.#drawnControls = controls;
      this.#drawControls(files, repliable);
    }
  }

  remove() {
    this.element.remove();
    rescueWords(this.#room, this.id);
  }

  #classOfForm() {
    if (!isPromptForm(this.form)) return this.form;
    return `${this.isOpenPrompt ? "prompt" : "answered"} ${this.form === "plan" ? "plan" : ""}`;
  }

  #drawControls(files, repliable) {
    const controls = files.map(fileElement);
    if (this.isOpenPrompt) {
      controls.push(...promptControls(this.#room, this));
    } else {
      rescueWords(this.#room, this.id);
      controls.push(...cardControls(this.#room, this, this.#body));
    }
    if (repliable) controls.push(button("↩ Reply", () => this.#reply(), "chip"));
    this.#controls.replaceChildren(...controls);
  }

  // What a trigger has started is a conversation of its own, and only a reply goes on with it.
  #reply() {
    const opening = this.#body.textContent.slice(0, REPLY_OPENING_CHARS);
    changeDraft(this.#room, { replyTo: { id: this.id, opening } });
    $("text").focus();
  }
}

// For a message that was stored without its form.
function formOf(choices) {
  if (!choices.length) return "";
  if (choices[0][0].startsWith("/")) return "receipt";
  return choices[0][0] === "yes" ? "approval" : "question";
}

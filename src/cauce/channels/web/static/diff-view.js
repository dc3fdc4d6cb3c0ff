// The files of the change that is under review, with their totals and their comments.

import {
  commentForm,
  commentsIn,
  placeInWords,
  removeClosedForms,
  sendComments,
} from "./comments.js";
import { $, button, el } from "./dom.js";
import { FileDiff } from "./file-diff.js";
import { counted } from "./wording.js";

const GITS_TOTALS = /^\d+ files? changed/;

const scroller = $("files");

export class DiffView {
  #files = [];
  #destination = null;

  constructor() {
    $("send-comments").addEventListener("click", () => {
      scroller.focus();
      sendComments(this.#destination);
    });
  }

  // `destination` is null where no comment can be made.
  show({ notes, files }, destination) {
    const top = scroller.scrollTop;
    for (const file of this.#files) file.close();
    this.#destination = destination;
    this.#files = files.map((file) => new FileDiff(file, destination, scroller));
    scroller.replaceChildren(...this.#outdatedComments());
    if (files.length > 1) scroller.append(this.#contents());
    for (const file of this.#files) scroller.append(file.element);
    scroller.scrollTop = top;
    $("review-notes").textContent = this.#summary(notes);
    this.drawComments();
  }

  goTo(path) {
    const file = this.#files.find((each) => each.path === path);
    if (!file) return;
    file.element.open = true;
    file.element.scrollIntoView();
    file.element.firstChild.focus({ preventScroll: true });
  }

  drawComments() {
    removeClosedForms(scroller);
    const count = this.#comments().length;
    $("review-foot").hidden = !count;
    $("send-comments").textContent = `Send ${counted(count, "comment")}`;
  }

  #comments() {
    return this.#destination ? commentsIn(this.#destination) : [];
  }

  #summary(notes) {
    const files = this.#files;
    const others = notes.filter((note) => !GITS_TOTALS.test(note));
    if (!files.length) return others.join(" · ") || "Nothing has changed.";
    const sum = (count) => files.reduce((total, file) => total + file[count], 0).toLocaleString();
    const totals = `${counted(files.length, "file")}, +${sum("added")} −${sum("removed")}`;
    return [totals, ...others].join(" · ");
  }

  #contents() {
    const list = el("ul");
    for (const file of this.#files) {
      const link = button(file.path, () => this.goTo(file.path), "plain path");
      list.append(el("li", {}, link, file.counts()));
    }
    const summary = el("summary", {}, `Go to one of ${counted(this.#files.length, "file")}`);
    return el("details", { className: "contents" }, summary, list);
  }

  // Those whose line has changed since they were written.
  #outdatedComments() {
    const isOutdated = (comment) => !this.#files.some((file) => file.holds(comment));
    return this.#comments()
      .filter(isOutdated)
      .map((comment) => {
        const form = commentForm(this.#destination, comment, () => scroller.focus());
        const place = `On ${comment.path}, ${placeInWords(comment)}, as it was: `;
        form.prepend(el("p", {}, place, el("code", {}, comment.code)));
        return form;
      });
  }
}

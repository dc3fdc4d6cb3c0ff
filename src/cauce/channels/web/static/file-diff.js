// One file of a change: its lines with their numbers, colours and comments.
//
// The lines are in chunks. A chunk is an empty box of about the right height until it comes near
// the view, so that opening a change costs little however long it is.

import { commentForm, commentsIn, isAt, newComment, placeInWords } from "./comments.js";
import { button, el } from "./dom.js";
import { byLine, coloured, piecesOf } from "./highlight.js";

const CHUNK_LINES = 100;
const LINE_REM = 1.5;
const SHOWN_CHARS = 2000;
const KINDS = { "+": "added", "-": "removed", " ": "context" };
const ARROWS = { ArrowDown: 1, ArrowUp: -1 };

export class FileDiff {
  #lines;
  #destination;
  #nearView;
  #chunks = [];
  #rows = new Map();
  #isColoured = false;

  // `destination` is null where no comment can be made. It scrolls within `scroller`.
  constructor({ path, facts, hunks }, destination, scroller) {
    this.path = path;
    this.#lines = readLines(hunks);
    this.#destination = destination;
    this.added = this.#lines.filter((line) => line.kind === "added").length;
    this.removed = this.#lines.filter((line) => line.kind === "removed").length;
    this.#nearView = new IntersectionObserver((seen) => this.#onSeen(seen), {
      root: scroller,
      rootMargin: "150%",
    });
    for (let first = 0; first < this.#lines.length; first += CHUNK_LINES) this.#addChunk(first);
    const name = el("span", { className: "path" }, path);
    const summary = el(
      "summary",
      {},
      name,
      el("span", { className: "quiet" }, facts.join(", ")),
      this.counts(),
    );
    this.element = el("details", { className: "file-diff", open: true }, summary, ...this.#chunks);
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    this.element.addEventListener("click", (event) => this.#onClick(event));
  }

  counts() {
    const added = el("span", { className: "good" }, `+${this.added.toLocaleString()}`);
    const removed = el("span", { className: "bad" }, `−${this.removed.toLocaleString()}`);
    return el("span", { className: "counts" }, added, " ", removed);
  }

  holds(comment) {
    return (
      comment.path === this.path &&
      this.#lines.some((line) => line.sign && isAt(comment, this.#placeOf(line)))
    );
  }

  close() {
    this.#nearView.disconnect();
  }

  #placeOf(line) {
    const isRemoved = line.kind === "removed";
    return { path: this.path, number: isRemoved ? line.old : line.new, isRemoved, code: line.text };
  }

  #addChunk(first) {
    const chunk = el("div", { className: "chunk" });
    chunk.dataset.first = first;
    chunk.style.height = `${Math.min(CHUNK_LINES, this.#lines.length - first) * LINE_REM}rem`;
    this.#chunks.push(chunk);
    this.#nearView.observe(chunk);
  }

  #onSeen(sightings) {
    for (const { target, isIntersecting } of sightings) {
      if (isIntersecting) this.#fill(target);
    }
  }

  #fill(chunk) {
    if (chunk.hasChildNodes()) return;
    this.#nearView.unobserve(chunk);
    const comments = this.#destination ? commentsIn(this.#destination) : [];
    const first = Number(chunk.dataset.first);
    for (const [offset, line] of this.#lines.slice(first, first + CHUNK_LINES).entries()) {
      const row = this.#row(line, first + offset);
      chunk.append(row);
      const comment = line.sign && comments.find((each) => isAt(each, this.#placeOf(line)));
      if (comment) this.#openComment(row, comment);
    }
    chunk.style.containIntrinsicHeight = `auto ${chunk.style.height}`;
    chunk.style.height = "";
    this.#colour();
  }

  #row(line, index) {
    if (!line.sign) return el("div", { className: "diff-line note" }, line.text);
    const numbers = el(this.#destination ? "button" : "span", { className: "numbers" });
    // The style sheet shows them, so that they are not copied with the code.
    Object.assign(numbers.dataset, { old: line.old ?? "", new: line.new ?? "" });
    if (this.#destination) {
      // Tab stops at the first line of a file, and the arrows go on from there.
      const ariaLabel = `Comment on ${placeInWords(this.#placeOf(line))}`;
      Object.assign(numbers, {
        type: "button",
        ariaLabel,
        value: index,
        tabIndex: this.#rows.size ? -1 : 0,
      });
    }
    const row = el(
      "div",
      { className: `diff-line ${line.kind}` },
      numbers,
      el("span", {}, line.sign),
      codeOf(line),
    );
    this.#rows.set(index, row);
    return row;
  }

  // Each side is coloured as one text, so that a string or a comment may span lines.
  async #colour() {
    if (this.#isColoured) return;
    this.#isColoured = true;
    for (const side of this.removed ? ["old", "new"] : ["new"]) {
      const lines = this.#lines.filter((line) => line[side]);
      const text = lines.map((line) => line.text.slice(0, SHOWN_CHARS)).join("\n");
      const pieces = byLine(await piecesOf({ text, filename: this.path }));
      for (const [place, line] of lines.entries()) line.pieces = pieces[place];
    }
    for (const [index, row] of this.#rows) row.lastChild.replaceWith(codeOf(this.#lines[index]));
  }

  #onClick(event) {
    const numbers = event.target.closest("button.numbers");
    if (!numbers) return;
    const row = numbers.parentElement;
    if (!row.nextElementSibling?.matches(".comment-form")) {
      this.#openComment(row, newComment(this.#placeOf(this.#lines[numbers.value])));
    }
    row.nextElementSibling.elements[0].focus();
  }

  #openComment(row, comment) {
    row.after(commentForm(this.#destination, comment, () => row.firstChild.focus()));
  }

  #onKey(event) {
    const step = ARROWS[event.key];
    if (!step || !event.target.matches("button.numbers")) return;
    event.preventDefault();
    let index = Number(event.target.value) + step;
    while (this.#lines[index] && !this.#lines[index].sign) index += step;
    if (!this.#lines[index]) return;
    this.#fill(this.#chunks[Math.floor(index / CHUNK_LINES)]);
    this.#rows.get(index).firstChild.focus();
  }
}

// A line of code has a `sign`, and a number on each side that has it. Any other line is a note.
function readLines(hunks) {
  const lines = [];
  const next = { old: 0, new: 0 };
  for (const text of hunks ? hunks.split("\n") : []) {
    const start = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (start) Object.assign(next, { old: Number(start[1]), new: Number(start[2]) });
    const kind = KINDS[text[0]];
    if (!kind) {
      lines.push({ text });
      continue;
    }
    const line = { kind, sign: text[0], text: text.slice(1) };
    if (kind !== "added") line.old = next.old++;
    if (kind !== "removed") line.new = next.new++;
    lines.push(line);
  }
  return lines;
}

function codeOf({ text, pieces }) {
  const code = el("code", {}, pieces ? coloured(pieces) : text.slice(0, SHOWN_CHARS));
  const left = text.length - SHOWN_CHARS;
  if (left <= 0) return code;
  const showAll = () => code.replaceChildren(text);
  code.append(button(`… and ${left.toLocaleString()} more characters`, showAll, "chip"));
  return code;
}

// A block of code, with its Copy button. It stays the same element while its text grows.

import { pause } from "./api.js";
import { button, el, whenInView } from "./dom.js";
import { coloured, piecesOf } from "./highlight.js";

const COLOUR_EVERY_MS = 400;
const COPIED_MS = 1500;
const DIFF_LINES = { "+": "added", "-": "removed" };

export class CodeBlock {
  #code = el("code");
  #language;
  #text = "";
  #colouredText = "";
  #isColouring = false;

  constructor(text, language, label = language) {
    this.#language = language.toLowerCase();
    const copy = button("Copy", () => this.#copy(copy), "copy plain");
    this.element = el(
      "figure",
      {},
      el("figcaption", {}, label, copy),
      el("pre", { tabIndex: 0 }, this.#code),
    );
    this.setText(text);
  }

  setText(text) {
    if (this.#language === "diff") this.#code.replaceChildren(diffLines(text));
    else if (text.startsWith(this.#text)) this.#code.append(text.slice(this.#text.length));
    else this.#code.replaceChildren(text);
    this.#text = text;
    // Only what comes into view is coloured, since a conversation may hold thousands of blocks.
    if (this.#language && this.#language !== "diff") whenInView(this.element, () => this.#colour());
  }

  async #colour() {
    if (this.#isColouring) return;
    this.#isColouring = true;
    while (this.#colouredText !== this.#text && this.element.isConnected) {
      const text = this.#text;
      const pieces = await piecesOf({ text, language: this.#language });
      // New elements would take away what the person has selected.
      const isSelected =
        !getSelection().isCollapsed && getSelection().containsNode(this.#code, true);
      if (this.#text.startsWith(text) && !isSelected) {
        this.#code.replaceChildren(coloured(pieces), this.#text.slice(text.length));
      }
      this.#colouredText = text;
      await pause(COLOUR_EVERY_MS);
    }
    this.#isColouring = false;
  }

  async #copy(pressed) {
    try {
      await navigator.clipboard.writeText(this.#text);
      pressed.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(this.#code); // Plain HTTP has no clipboard.
      pressed.textContent = "Selected";
    }
    await pause(COPIED_MS);
    pressed.textContent = "Copy";
  }
}

function diffLines(text) {
  const lines = text.split(/(?<=\n)/).map((line) => {
    const kind = /^(---|\+\+\+) |^@@/.test(line) ? "comment" : (DIFF_LINES[line[0]] ?? "");
    return [`line ${kind}`, line];
  });
  return coloured(lines);
}

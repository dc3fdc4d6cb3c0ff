// Colours for code. cauce works them out, and gives them as pieces: `[kind, text]`.

import { read } from "./api.js";
import { el } from "./dom.js";

const AT_ONCE = 20;
const MAX_CHARS = 2_000_000;

let waiting = [];
let isAsking = false;

// `code` is `{ text, language, filename }`. Without an answer, the text is one plain piece.
export function piecesOf(code) {
  if (code.text.length > MAX_CHARS) return Promise.resolve([["", code.text]]);
  return new Promise((resolve) => {
    waiting.push({ code, resolve });
    queueMicrotask(askForAll);
  });
}

// One request at a time, so that they never take the connections that a message needs.
async function askForAll() {
  if (isAsking) return;
  isAsking = true;
  while (waiting.length) {
    const batch = waiting.slice(0, AT_ONCE);
    waiting = waiting.slice(AT_ONCE);
    const answer = await read("highlight", {
      json: { codes: batch.map((each) => each.code) },
    }).catch(() => null);
    for (const [place, { code, resolve }] of batch.entries())
      resolve(answer?.pieces[place] ?? [["", code.text]]);
  }
  isAsking = false;
}

export function coloured(pieces) {
  const fragment = new DocumentFragment();
  for (const [kind, text] of pieces)
    fragment.append(kind ? el("span", { className: kind }, text) : text);
  return fragment;
}

export function byLine(pieces) {
  const lines = [[]];
  for (const [kind, text] of pieces) {
    for (const [place, part] of text.split("\n").entries()) {
      if (place > 0) lines.push([]);
      if (part) lines.at(-1).push([kind, part]);
    }
  }
  return lines;
}

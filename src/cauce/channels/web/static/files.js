// A message's files. A picture is shown, and anything can be saved.

import { call } from "./api.js";
import { $, button, el, showIfFails, whenInView } from "./dom.js";

// Not SVG, which is a document and may hold a script.
const PICTURES = {
  png: "png",
  jpg: "jpeg",
  jpeg: "jpeg",
  gif: "gif",
  webp: "webp",
  avif: "avif",
  bmp: "bmp",
};
const SAVING_MS = 60_000;

export function fileElement([id, name]) {
  const element = el(
    "div",
    { className: "file" },
    button(`↓ ${name}`, () => showIfFails(download(id, name)), "chip"),
  );
  const ending = name.split(".").at(-1).toLowerCase();
  if (Object.hasOwn(PICTURES, ending))
    element.prepend(preview(id, name, `image/${PICTURES[ending]}`));
  return element;
}

// A file is fetched with the token, which neither a link nor an `img` can send.
async function addressOf(id, type) {
  const bytes = await (await call(`files/${id}`)).arrayBuffer();
  return URL.createObjectURL(new Blob([bytes], { type }));
}

async function download(id, name) {
  const href = await addressOf(id, "application/octet-stream");
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

async function picture(id, name, type) {
  const image = el("img", { src: await addressOf(id, type), alt: name });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

function preview(id, name, type) {
  const enlarge = async () => {
    $("picture-frame").replaceChildren(await picture(id, name, type));
    $("picture").showModal();
  };
  const frame = button("", () => showIfFails(enlarge()), "preview");
  frame.ariaLabel = `Enlarge ${name}`;
  const show = async () => frame.replaceChildren(await picture(id, name, type));
  // A file that is no picture after all can still be saved.
  whenInView(frame, () => show().catch(() => frame.remove()));
  return frame;
}

// Calls to cauce. One that fails is either `Refused`, or `Away`, and then may be tried again.

import { emit } from "./state.js";

const AWAY = [502, 503, 504];
const ANSWER_MS = 30_000;
const AGAIN_MS = 1000;

export class Refused extends Error {}

class Away extends Error {
  constructor(message = "cauce cannot be reached.") {
    super(message);
  }
}

export const token = () => localStorage.getItem("token") ?? "";

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(9));
  return inHex(bytes);
}

export function inHex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// With `json` it is a POST, unless `method` says otherwise. `patienceMs` is for the headers.
export async function call(
  path,
  { json, method = json ? "POST" : "GET", signal, patienceMs = ANSWER_MS } = {},
) {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), patienceMs);
  const sentToken = token();
  let response;
  try {
    response = await fetch(`api/${path}`, {
      method,
      headers: { Authorization: `Bearer ${sentToken}` },
      body: json && JSON.stringify(json),
      signal: signal ? AbortSignal.any([signal, timeout.signal]) : timeout.signal,
    });
  } catch {
    throw new Away();
  } finally {
    clearTimeout(timer);
  }
  if (response.ok) return response;
  throw failure(
    response.status,
    response.headers.get("Content-Type"),
    await response.text(),
    sentToken,
  );
}

export const read = async (path, options) => (await call(path, options)).json();

// For calls that carry their own id, and so may be repeated.
export async function callWithRetries(path, options) {
  for (;;) {
    try {
      return await call(path, options);
    } catch (error) {
      if (error instanceof Refused || options.signal?.aborted) throw error;
      await pause(AGAIN_MS);
    }
  }
}

// By XMLHttpRequest, since fetch does not say how much has been sent.
export function upload(path, bytes, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const sentToken = token();
    let watchdog;
    const expectProgress = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => request.abort(), 2 * ANSWER_MS);
    };
    request.upload.onprogress = (event) => {
      expectProgress();
      onProgress(event.loaded);
    };
    request.onloadend = () => {
      clearTimeout(watchdog);
      if (request.status === 200) resolve();
      else if (request.status === 0) reject(new Away());
      else
        reject(
          failure(
            request.status,
            request.getResponseHeader("Content-Type"),
            request.responseText,
            sentToken,
          ),
        );
    };
    signal.addEventListener("abort", () => request.abort());
    request.open("PUT", `api/${path}`);
    request.setRequestHeader("Authorization", `Bearer ${sentToken}`);
    request.send(bytes);
    expectProgress();
  });
}

function failure(status, contentType, text, sentToken) {
  if (status === 401) {
    if (sentToken === token()) emit("refused");
    return new Away("cauce has refused the token.");
  }
  if (AWAY.includes(status)) return new Away();
  if (contentType?.startsWith("text/plain")) return new Refused(text);
  // cauce's own refusals are plain text.
  return new Refused(
    status === 413 ? "It is too large for the proxy." : `The proxy answered with ${status}.`,
  );
}

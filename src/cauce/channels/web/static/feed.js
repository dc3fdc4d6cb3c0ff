// Follows a room and the list of conversations. Each connection begins with all of both.

import { call, inHex, pause, Refused, token } from "./api.js";

const SILENCE_MS = 25_000; // The server writes at least every 10 s.
const AGAIN_MS = 700;

// Until `signal` aborts. `onNews` is also told whether this is the first of its connection.
export async function follow(room, signal, onNews, onLost) {
  const path = `rooms/${room}/events?list`;
  while (!signal.aborted) {
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    let watchdog = setTimeout(() => attempt.abort(), SILENCE_MS);
    let isFirst = true;
    const onLine = (line) => {
      if (either.aborted) return;
      clearTimeout(watchdog);
      watchdog = setTimeout(() => attempt.abort(), SILENCE_MS);
      onNews(JSON.parse(line), isFirst);
      isFirst = false;
    };
    let refusal = "";
    try {
      // A socket does not say why it failed, and Firefox delays the next after each failure.
      await call("agents", { signal: either });
      const hasOpened = await throughSocket(path, either, onLine);
      if (!hasOpened) await throughResponse(path, either, onLine);
    } catch (error) {
      if (error instanceof Refused) refusal = error.message;
    }
    clearTimeout(watchdog);
    attempt.abort();
    if (!signal.aborted) onLost(refusal);
    await pause(AGAIN_MS);
  }
}

// Resolves at its end, with whether it ever opened. A proxy may pass on no socket.
function throughSocket(path, signal, onLine) {
  return new Promise((resolve) => {
    const address = new URL(`api/${path}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    const socket = new WebSocket(address, ["cauce", inHex(new TextEncoder().encode(token()))]);
    let hasOpened = false;
    socket.onopen = () => {
      hasOpened = true;
    };
    socket.onmessage = (event) => onLine(event.data);
    socket.onclose = () => resolve(hasOpened);
    signal.addEventListener("abort", () => {
      socket.close();
      resolve(true); // On a dead network, the close would take long to come.
    });
  });
}

async function throughResponse(path, signal, onLine) {
  const response = await call(path, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let held = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = held + lines[0];
    held = lines.pop();
    for (const line of lines) onLine(line);
  }
}

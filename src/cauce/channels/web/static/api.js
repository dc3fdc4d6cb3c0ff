// Calls to cauce. The token comes from the link, and is then kept out of the address bar.

const linked = new URLSearchParams(location.search).get("token");
if (linked) {
  localStorage.setItem("token", linked.replaceAll(" ", "+"));
  history.replaceState(null, "", location.pathname + location.hash);
}

const SILENCE_MS = 25000; // The server writes at least every 10 s.

export class Refused extends Error {}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(9));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export async function call(path, { json, ...options } = {}) {
  const response = await fetch(`api/${path}`, {
    headers: { Authorization: `Bearer ${localStorage.getItem("token")}` },
    ...(json && { method: "POST", body: JSON.stringify(json) }),
    ...options,
  });
  if ([502, 503, 504].includes(response.status)) throw new Error("cauce is away");
  if (!response.ok) throw new Refused(await response.text());
  return response;
}

// For calls that carry their own id, and so may be repeated.
export async function insist(path, options) {
  for (;;) {
    try {
      return await call(path, options);
    } catch (error) {
      if (error instanceof Refused || options.signal?.aborted) throw error;
      await pause(1000);
    }
  }
}

// Follows a room until `signal` aborts. Each connection begins with all of its messages.
export async function follow(room, signal, onState, onProblem) {
  while (!signal.aborted) {
    const attempt = new AbortController();
    const abort = () => attempt.abort();
    signal.addEventListener("abort", abort);
    let watchdog = setTimeout(abort, SILENCE_MS);
    let problem = "Reconnecting…";
    try {
      const response = await call(`rooms/${room}/events`, { signal: attempt.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let held = "";
      let first = true;
      for (let read; !(read = await reader.read()).done && !signal.aborted; ) {
        clearTimeout(watchdog);
        watchdog = setTimeout(abort, SILENCE_MS);
        const lines = read.value.split("\n");
        lines[0] = held + lines[0];
        held = lines.pop();
        for (const line of lines) {
          onState(JSON.parse(line), first);
          first = false;
        }
      }
    } catch (error) {
      if (error instanceof Refused) problem = error.message;
    }
    clearTimeout(watchdog);
    signal.removeEventListener("abort", abort);
    if (!signal.aborted) onProblem(problem);
    await pause(700);
  }
}

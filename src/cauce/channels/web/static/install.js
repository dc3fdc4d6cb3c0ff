// Registers the service worker, and keeps the copy of the page from which it serves.
// A browser offers both only over TLS or on this machine.

const WORKER = "service-worker.js";

export async function install() {
  if (!navigator.serviceWorker) return;
  navigator.serviceWorker.addEventListener("message", (event) => {
    location.hash = event.data.room;
  });
  // The only policy that the page may make. It gives one address, whatever it is asked for.
  const policy = window.trustedTypes?.createPolicy("service-worker", {
    createScriptURL: () => WORKER,
  });
  await navigator.serviceWorker.register(policy?.createScriptURL(WORKER) ?? WORKER);
  await keepCopy();
}

async function keepCopy() {
  const folder = new URL("static/", location.href).href;
  const loaded = performance.getEntriesByType("resource").map((each) => each.name);
  const files = new Set([
    `${folder}index.html`,
    ...loaded.filter((name) => name.startsWith(folder)),
  ]);
  const cache = await caches.open("page");
  await cache.addAll([...files]);
}

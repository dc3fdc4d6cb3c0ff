// Opens the page while cauce is away, from the copy that install.js keeps, and serves a tap on a
// notification. It never touches the API.

const AWAY = [502, 503, 504];
const home = new URL("./", location.href);

addEventListener("install", () => self.skipWaiting());
addEventListener("activate", (event) => event.waitUntil(self.clients.claim()));

addEventListener("fetch", (event) => {
  const { pathname } = new URL(event.request.url);
  if (pathname === home.pathname) {
    event.respondWith(freshOrKept(event.request, "static/index.html"));
  } else if (pathname.startsWith(`${home.pathname}static/`)) {
    event.respondWith(freshOrKept(event.request, event.request.url));
  }
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(showRoom(event.notification.data));
});

async function freshOrKept(request, keptAs) {
  const response = await fetch(request).catch(() => Response.error());
  if (response.type !== "error" && !AWAY.includes(response.status)) return response;
  return (await caches.match(keptAs)) ?? response;
}

async function showRoom(room) {
  const tabs = await self.clients.matchAll({ type: "window" });
  const tab = tabs.find((each) => each.url.endsWith(`#${room}`)) ?? tabs[0];
  if (!tab) return self.clients.openWindow(`${home}#${room}`);
  tab.postMessage({ room });
  return tab.focus();
}

"""Who may reach the page. It drives a shell, so every request is checked."""

import hmac
import ipaddress
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types service-worker"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
"""A picture is fetched with the token, and so is shown from a `blob:`. The one policy for trusted
types gives the address of the page's service worker, and can make no HTML and no script."""
PAGE = Path(__file__).with_name("static") / "index.html"
SOCKET_PROTOCOL = "cauce"
"""A browser lets a WebSocket send one header: its protocols. The other is the token, in hex."""
_PUBLIC = ("/static/", "/service-worker.js")
_YEAR_SECS = 365 * 86400


class Guard:
    """Checks each request's host, origin and token. The `Web` channel makes one for each run.

    The API takes the token only in a header. A browser sends cookies to every port of a host,
    where the agent may run a server of its own, so the cookie opens the empty page and no more.
    """

    def __init__(self, token: str, names: list[str]) -> None:
        self._token = token
        self._cookie_value = hmac.new(token.encode(), b"page", "sha256").hexdigest()
        self._cookie_name = f"cauce-{self._cookie_value[:8]}"
        self._names = {"localhost", *filter(None, map(_host, names))}

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_own_host(_host(request.host)):
            raise web.HTTPForbidden(text="This host name is not in `public_hosts`.")
        if not self._is_own_origin(request):
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        if request.path.startswith(_PUBLIC):
            return await handler(request)
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.path != "/":
            if not (_equal(given, self._token) or self._is_socket_with_token(request)):
                raise web.HTTPUnauthorized(text="Open the link that cauce printed at its start.")
            return await handler(request)
        # In a query, `+` reads as a space.
        linked = _equal(request.query.get("token", given).replace(" ", "+"), self._token)
        if not (linked or _equal(request.cookies.get(self._cookie_name, ""), self._cookie_value)):
            # The page holds no data. It asks for the token once the API has refused it.
            raise web.HTTPUnauthorized(text=PAGE.read_text("utf-8"), content_type="text/html")
        response = await handler(request)
        response.set_cookie(
            self._cookie_name,
            self._cookie_value,
            max_age=_YEAR_SECS,
            httponly=True,
            samesite="Strict",
        )
        return response

    def _is_own_origin(self, request: web.Request) -> bool:
        """A proxy may rewrite `Host`, so a public name counts too. Another local port does not."""
        origin = request.headers.get("Origin")
        if origin is None or origin.partition("://")[2].lower() == request.host.lower():
            return True
        return _host(origin) in self._names - {"localhost"}

    def _is_socket_with_token(self, request: web.Request) -> bool:
        protocols = request.headers.get("Sec-WebSocket-Protocol", "").replace(" ", "")
        return _equal(protocols, f"{SOCKET_PROTOCOL},{self._token.encode().hex()}")

    def _is_own_host(self, host: str) -> bool:
        """Another site can point its own name here, but it cannot make an address its own."""
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return host in self._names
        return True


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _host(address: str) -> str:
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


def _equal(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())

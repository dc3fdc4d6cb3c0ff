"""Kept-alive HTTP connections to one service, through the proxy that the environment names."""

from urllib.parse import urlsplit
from urllib.request import (  # type: ignore[attr-defined]
    getproxies,
    proxy_bypass,
    proxy_bypass_environment,
)

import aiohttp

from cauce.core.environment import Environment


def proxy_for(url: str, environ: Environment) -> str | None:
    """By `environ`, where `https_proxy` wins over `HTTPS_PROXY`, or else by the system."""
    parts = urlsplit(url)
    named = {
        name.lower().removesuffix("_proxy"): environ[name]
        for name in sorted(environ)
        if name.lower().endswith("_proxy")
    }
    if named:
        bypass = proxy_bypass_environment(parts.netloc, named)
    else:
        named, bypass = getproxies(), proxy_bypass(parts.netloc)
    return None if bypass else named.get(parts.scheme) or None


class Connections:
    """The connections of one provider or channel, opened when they are first needed.

    aiohttp's own `trust_env` takes two trips to a thread for each request, and reads .netrc.
    """

    def __init__(self, url: str, environ: Environment) -> None:
        self._url = url
        self._environ = environ
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None or self._session.closed:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=proxy_for(self._url, self._environ),
            )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()

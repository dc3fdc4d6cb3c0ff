"""An HTTP proxy for one server, which fails as it is told to."""

from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from tests.support.model_server import serving


@asynccontextmanager
async def faulty_proxy(target, fault):
    """Yields its address. `fault(request)` gives None, seconds to wait, "down" or "lost"."""

    async def relay(request):
        if (chosen := fault(request)) == "down":
            return web.Response(status=503, text="down")
        if isinstance(chosen, float):
            refusal = {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": int(chosen * 1000)}
            return web.json_response(refusal, status=429)
        headers = {
            k: v for k, v in request.headers.items() if k in ("Authorization", "Content-Type")
        }
        url, body = URL(target + request.raw_path, encoded=True), await request.read()
        async with http.request(request.method, url, data=body, headers=headers) as response:
            answer = await response.read()
        if chosen == "lost" and request.transport:
            request.transport.abort()
        return web.Response(status=response.status, body=answer, content_type=response.content_type)

    app = web.Application(client_max_size=32 << 20)
    app.router.add_route("*", "/{path:.*}", relay)
    async with aiohttp.ClientSession() as http, serving(app) as url:
        yield url

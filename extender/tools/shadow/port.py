"""How the summary gets from the service to the command. It names pods, so it is not on the status port."""

from collections.abc import Callable

import aiohttp
import msgspec
from aiohttp import web

from extender.base.errors import InputError
from extender.tools.shadow.ledger import Summary

_PATH = "/shadow"


def summary_app(summary: Callable[[], Summary]) -> web.Application:
    async def answer(_: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(summary()), content_type="application/json")

    app = web.Application()
    app.add_routes([web.get(_PATH, answer)])
    return app


async def fetch_summary(url: str) -> Summary:
    url = url if "://" in url else f"http://{url}"
    try:
        async with aiohttp.request("GET", url.rstrip("/") + _PATH, timeout=aiohttp.ClientTimeout(30)) as response:
            response.raise_for_status()
            return msgspec.json.decode(await response.read(), type=Summary)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        expected = "the --listen address of `serve --shadow`"
        raise InputError(f"no summary from {url} ({error}); expected {expected}") from None

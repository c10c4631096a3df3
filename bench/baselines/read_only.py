"""The floor for any aiohttp service: read the body, and answer with a constant."""

import sys

import uvloop
from aiohttp import web


async def read(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(body=b"{}", content_type="application/json")


if __name__ == "__main__":
    app = web.Application(client_max_size=2**28)
    app.router.add_post("/{verb}", read)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())

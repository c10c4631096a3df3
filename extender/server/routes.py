"""The HTTP applications: one for the verbs, and one for status that changes nothing."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import cache, partial

import orjson
import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler

from extender import metrics
from extender.server import wire
from extender.server.names import PADDING
from extender.server.verbs import Verbs

Trouble = Callable[[], str | None]  # why we cannot answer now, if we cannot


def _error(status: int, message: str) -> web.Response:
    response = web.Response(status=status, body=orjson.dumps({"Error": message}), content_type="application/json")
    if status != 400:
        response.force_close()  # so that a caller behind a Service moves to another replica
    return response


async def _body(request: web.Request) -> bytes:
    """With one copy of the bytes, where `request.read` and padding them afterwards would make three."""
    chunks: list[bytes] = []
    size = 0
    while max(size, request.content_length or 0) <= wire.MAX_BODY_BYTES:
        if not (chunk := await request.content.readany()):
            return b"".join([*chunks, PADDING])
        chunks.append(chunk)
        size += len(chunk)
    raise wire.TooLarge(f"request body: larger than the limit of {wire.MAX_BODY_BYTES // 2**20} MiB")


def _route(name: str, verb: Callable[[bytes], Awaitable[bytes]], trouble: Trouble) -> Handler:
    seconds = metrics.VERB_SECONDS.labels(name)
    answered = cache(partial(metrics.REQUESTS.labels, name))

    async def answer(request: web.Request) -> web.Response:
        try:
            body = await _body(request)
            if reason := trouble():
                return _error(503, f"not ready: {reason}")
            return web.Response(body=await verb(body), content_type="application/json")
        except wire.BadRequest as error:
            return _error(error.status, str(error))

    def count(status: int, elapsed: float) -> None:
        seconds.observe(elapsed)
        answered(status).inc()

    async def measured(request: web.Request) -> web.Response:
        started, status = time.perf_counter(), 500
        try:
            response = await answer(request)
            status = response.status
            return response
        finally:
            asyncio.get_running_loop().call_soon(count, status, time.perf_counter() - started)  # after the answer

    return measured


def verbs_app(verbs: Verbs, trouble: Trouble) -> web.Application:
    app = web.Application()
    for verb in (verbs.filter, verbs.prioritize, verbs.preempt, verbs.bind):
        app.router.add_post(f"/{verb.__name__}", _route(verb.__name__, verb, trouble))
    return app


def status_app(trouble: Trouble) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = trouble()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def scrape(_: web.Request) -> web.Response:
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=prometheus_client.generate_latest(), headers={"Content-Type": content_type})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    return app

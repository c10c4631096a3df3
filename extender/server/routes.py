"""The routes: the verbs, and on another port the status, which changes nothing."""

import io
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

import orjson
import prometheus_client
from aiohttp import web

from extender.server import metrics, wire
from extender.server.gauges import gauge_text
from extender.server.names import PADDING
from extender.state import Cluster

NotReadyReason = Callable[[], str | None]  # why we cannot answer now, if we cannot
Verb = Callable[[bytes], Awaitable[bytes]]
Admit = Callable[[], Awaitable[str | None]]  # the same, after a wait for trouble that is about to pass


async def _body_of(request: web.Request) -> bytes:
    """Padded for the kernels. `request.read` would hold a large body twice. Raises BadRequest."""
    body, size = io.BytesIO(), request.content_length or 0
    try:
        while size <= wire.MAX_BODY_BYTES and body.write(await request.content.readany()):
            size = body.tell()
    except ConnectionError as error:
        raise wire.BadRequest(f"request body: {error}") from None
    if size > wire.MAX_BODY_BYTES:
        raise wire.TooLarge(f"request body: larger than the limit of {wire.MAX_BODY_BYTES // 2**20} MiB")
    body.write(PADDING)
    return body.getvalue()


async def _answer(verb: Verb, admit: Admit, request: web.Request) -> web.Response:
    started, status = time.perf_counter(), 500
    try:
        body = await _body_of(request)
        if reason := await admit():
            status, answer = 503, orjson.dumps({"Error": f"not ready: {reason}"})
        else:
            status, answer = 200, await verb(body)
    except wire.BadRequest as error:
        status, answer = error.status, orjson.dumps({"Error": str(error)})
    finally:
        metrics.VERB_SECONDS.labels(verb.__name__).observe(time.perf_counter() - started)
        metrics.REQUESTS.labels(verb.__name__, status).inc()
    response = web.Response(status=status, body=answer, content_type="application/json")
    if status in (413, 503):  # the body is unread, or a caller behind a Service should move to another replica
        response.force_close()
    return response


def verbs_app(verbs: Iterable[Verb], admit: Admit) -> web.Application:
    app = web.Application()
    for verb in verbs:
        metrics.VERB_SECONDS.labels(verb.__name__)
        app.router.add_post(f"/{verb.__name__}", partial(_answer, verb, admit))
    return app


def status_app(not_ready_reason: NotReadyReason, cluster: Cluster) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = not_ready_reason()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def scrape(_: web.Request) -> web.Response:
        gauges = await gauge_text(cluster)
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=prometheus_client.generate_latest() + gauges, headers={"Content-Type": content_type})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    return app

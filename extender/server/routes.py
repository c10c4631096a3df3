"""The routes: the verbs, and on another port the status, which changes nothing."""

import time
from collections.abc import Awaitable, Callable
from functools import cache, partial

import prometheus_client
from aiohttp import web

from extender import metrics
from extender.runtime.pacing import Later
from extender.server import wire
from extender.server.gauges import gauge_text
from extender.server.http import Handler, Response, error
from extender.server.verbs import Verbs
from extender.state.cluster import Cluster

Trouble = Callable[[], str | None]  # why we cannot answer now, if we cannot
Admit = Callable[[], Awaitable[str | None]]  # the same, after a wait for trouble that is about to pass


def _route(name: str, verb: Callable[[bytes], Awaitable[bytes]], admit: Admit, later: Later) -> Handler:
    seconds = metrics.VERB_SECONDS.labels(name)
    answered = cache(partial(metrics.REQUESTS.labels, name))

    def count(status: int, elapsed: float) -> None:
        seconds.observe(elapsed)
        answered(status).inc()

    async def answer(body: bytes | None) -> Response:
        started, response = time.perf_counter(), Response(500, b"")
        try:
            if body is None:
                response = error(413, f"request body: larger than the limit of {wire.MAX_BODY_BYTES // 2**20} MiB")
            elif reason := await admit():
                response = error(503, f"not ready: {reason}")
            else:
                response = Response(200, await verb(body))
        except wire.BadRequest as fault:
            response = error(fault.status, str(fault))
        finally:
            later(count, response.status, time.perf_counter() - started)
        return response

    return answer


def verb_routes(verbs: Verbs, admit: Admit) -> dict[bytes, Handler]:
    served = verbs.filter, verbs.prioritize, verbs.preempt, verbs.bind
    return {f"/{verb.__name__}".encode(): _route(verb.__name__, verb, admit, verbs.later) for verb in served}


def status_app(trouble: Trouble, cluster: Cluster, later: Later) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = trouble()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def scrape(_: web.Request) -> web.Response:
        gauges = await gauge_text(cluster)
        later.catch_up()
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=prometheus_client.generate_latest() + gauges, headers={"Content-Type": content_type})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    return app

"""An API server that serves a World, as a real one cannot hold 150,000 pods beside a benchmark on two cores.

Pod events are numbered: version n is the creation, binding or deletion of a passing pod.
"""

import asyncio
import sys
import time
from collections.abc import Callable

import orjson
import uvloop
from aiohttp import web

from bench.world import Json, World
from extender.features.recommend.objects import HPAS, PROFILES, RECOMMENDATIONS
from tests.support import build

FIRST_PASSING_POD = 10**7
_STEP = 0.005


class Api:
    def __init__(self, world: World) -> None:
        self._world = world
        self._version, self._rate, self._since = 3, 0.0, time.monotonic()
        self._oldest_watch = 0.0
        self._first_list = 0.0
        self._sent = self._version

        def rendered(make: Callable[[int], Json], count: int) -> tuple[Callable[[int], bytes], int]:
            return [orjson.dumps(make(number)) for number in range(count)].__getitem__, count

        self._lists = {
            "/api/v1/nodes": rendered(world.node, world.nodes),
            "/api/v1/pods": (world.pod, world.pods),
            "/api/v1/services": rendered(world.service, world.workloads),
            "/api/v1/persistentvolumeclaims": rendered(world.pvc, world.datasets),
            "/apis/data.fluid.io/v1alpha1/datasets": rendered(world.dataset, world.datasets),
            "/apis/scheduling.alibabacloud.com/v1alpha1/resourcepolicies": rendered(world.policy, world.policies),
            "/apis/metrics.k8s.io/v1beta1/nodes": (lambda number: orjson.dumps(world.reading(number)), world.nodes),
        }

    def _current(self) -> int:
        return self._version + int((time.monotonic() - self._since) * self._rate)

    def _event(self, version: int) -> bytes:
        number, stage = divmod(version - 1, 3)
        pod = self._world.pod(FIRST_PASSING_POD + number, version, bound=stage > 0)
        return b'{"type":"%b","object":%b}\n' % ((b"ADDED", b"MODIFIED", b"DELETED")[stage], pod)

    def _control(self, orders: Json) -> web.Response:
        self._version, self._since = self._current() + orders.get("events", 0), time.monotonic()
        self._rate = orders.get("rate", self._rate)
        if orders.get("profile"):
            world, everything = self._world, build.profile(namespaces=["*"])
            stored = [orjson.dumps(world.recommendation(number)) for number in range(world.workloads)]
            self._lists[RECOMMENDATIONS.at().path] = stored.__getitem__, len(stored)
            self._lists[HPAS.at().path] = lambda number: orjson.dumps(build.hpa(f"app-{number}")), len(stored)
            self._lists[PROFILES.at().path] = lambda _: orjson.dumps(everything), 1
        if orders.get("expire"):
            self._oldest_watch = time.monotonic()
        return web.json_response({"firstList": self._first_list, "behind": self._version - self._sent})

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/control":
            return self._control(await request.json())
        if request.path == "/apis/metrics.k8s.io/v1beta1/pods":
            return await self._pod_metrics(request)
        if request.method != "GET" or request.path not in self._lists:
            return web.json_response({}, status=404 if request.method == "GET" else 200)
        if "watch" in request.query:
            return await self._watch(request)
        self._first_list = self._first_list or time.time()
        item, count = self._lists[request.path]
        start, version = map(int, (request.query.get("continue") or f"0/{self._current()}").split("/"))
        end = count if "metrics" in request.path else min(start + int(request.query["limit"]), count)  # never paged
        metadata = {"resourceVersion": str(version), "continue": f"{end}/{version}" * (end < count)}
        items = b",".join(map(item, range(start, end)))
        return web.Response(body=b'{"metadata":%b,"items":[%b]}' % (orjson.dumps(metadata), items))

    async def _pod_metrics(self, request: web.BaseRequest) -> web.StreamResponse:
        """Never paged, as by metrics-server."""
        response, world = web.StreamResponse(), self._world
        await response.prepare(request)
        for start in range(0, world.pods, 200):
            items = (orjson.dumps(world.pod_reading(number)) for number in range(start, min(start + 200, world.pods)))
            await response.write((b"," if start else b'{"items":[') + b",".join(items))
            await asyncio.sleep(0)
        await response.write(b"]}")
        return response

    async def _watch(self, request: web.BaseRequest) -> web.StreamResponse:
        response, version, started = web.StreamResponse(), int(request.query["resourceVersion"]), time.monotonic()
        await response.prepare(request)
        while time.monotonic() < started + int(request.query["timeoutSeconds"]):
            if started < self._oldest_watch:
                await response.write(b'{"type":"ERROR","object":{"code":410,"message":"too old"}}\n')
                break
            due = range(version + 1, min(self._current(), version + 200) + 1) if request.path.endswith("/pods") else ()
            if due:
                await response.write(b"".join(map(self._event, due)))
                self._sent = version = due[-1]
            await asyncio.sleep(0 if len(due) == 200 else _STEP if request.path.endswith("/pods") else 0.1)
        return response


async def main(port: int, nodes: int, pods: int, replicas: int) -> None:
    runner = web.ServerRunner(web.Server(Api(World(nodes, pods, replicas=replicas)).handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(*map(int, sys.argv[1:])))

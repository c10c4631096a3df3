"""Small servers around the real API server: a metrics API, and a relay that can misbehave."""

import asyncio
import ssl
import threading
import time
from contextlib import suppress

import aiohttp
from aiohttp import web

from tests.support import build
from tests.support.control_plane import ADMIN_TOKEN
from tests.support.processes import free_port, status_of, until


class Server:
    """Serves `handle` over HTTPS from a thread."""

    def __init__(self, plane):
        self.plane, self.port = plane, free_port()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    async def _start(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.plane.cert_file, self.plane.key_file)
        self._runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=tls, backlog=1024).start()

    async def _stop(self):
        await self._runner.cleanup()

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()


def metrics_api_objects(port):
    """They have the API server pass metrics.k8s.io on to this port of its loopback."""
    service = {"namespace": "default", "name": f"metrics-{port}"}
    spec = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    return [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": service,
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        },
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1beta1.metrics.k8s.io"},
            "spec": spec | {"service": service | {"port": port}, "insecureSkipTLSVerify": True},
        },
    ]


class MetricsApi(Server):
    """metrics.k8s.io behind the real aggregator. Tests set `nodes` and `pods` to cores in use."""

    def __init__(self, plane):
        super().__init__(plane)
        self.nodes, self.pods, self.pod_memory = dict, dict, "1Mi"
        self.frozen_at, self.is_down, self.serves_pods, self.pod_requests = None, False, True, 0
        self._objects = metrics_api_objects(self.port)

    def __enter__(self):
        super().__enter__()
        for one in self._objects:
            self.plane.create(one)
        until(lambda: status_of(f"{self.plane.url}/apis/metrics.k8s.io/v1beta1/nodes", self.plane.http) == 200)
        return self

    def __exit__(self, *_):
        for one in reversed(self._objects):
            self.plane.delete(one)
        super().__exit__()

    async def handle(self, request):
        at, path = self.frozen_at or time.time(), request.path
        if path == "/apis/metrics.k8s.io/v1beta1":
            discovery = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "metrics.k8s.io/v1beta1"}
            return web.json_response(discovery | {"resources": []})
        if self.is_down:
            return web.Response(status=503)
        if path.endswith("/nodes"):
            cores = await asyncio.to_thread(self.nodes)
            return web.json_response({"items": [build.reading(name, used, at=at) for name, used in cores.items()]})
        if "/pods" not in path:
            return web.Response(status=404)
        self.pod_requests += "/namespaces/" in path  # the rebalancer's, and not the poll of all pods
        if not self.serves_pods:
            return web.Response(status=404)
        items = {
            name: {
                "metadata": {"name": name, "namespace": "default"},
                "timestamp": build.stamp(at),
                "containers": [{"name": "main", "usage": {"cpu": str(used), "memory": self.pod_memory}}],
            }
            for name, used in (await asyncio.to_thread(self.pods)).items()
        }
        if path.endswith("/pods"):
            return web.json_response({"items": list(items.values())})
        found = items.get(path.rpartition("/")[2])
        return web.json_response(found or {}, status=200 if found else 404)


class Relay(Server):
    """Passes calls on to the API server, with the faults of a network in between."""

    def __init__(self, plane, user=None):
        super().__init__(plane)
        self.kubeconfig = plane.write_kubeconfig(
            f"relay-{self.port}", user or {"token": ADMIN_TOKEN}, f"https://127.0.0.1:{self.port}"
        )
        self.calls = []
        self.events_late_by = {}  # by plural
        self.silences_watches = False  # a watch that meets this stays open and never says another word
        self.loses_binding_answers = False
        self.holds_bindings = False  # until this is unset, whether or not the caller is still there
        self.calls_late_by = 0
        self.refusal = lambda request: None  # or a status with which to answer

    async def _start(self):
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, ssl=self.plane.tls))
        self._late_calls = set()
        await super()._start()

    async def _stop(self):
        for call in self._late_calls:
            call.cancel()
        await super()._stop()
        await self._session.close()

    async def handle(self, request):
        self.calls.append((request.method, request.path_qs))
        if status := self.refusal(request):
            return web.Response(status=status, headers={"Retry-After": "1"} if status == 429 else None)
        passing = self._pass_on(request, await request.read())
        if "watch" in request.query:
            return await passing
        self._late_calls.add(call := asyncio.create_task(passing))
        call.add_done_callback(self._late_calls.discard)
        return await asyncio.shield(call)

    async def _pass_on(self, request, body):
        headers = {key: request.headers[key] for key in ("Authorization", "Content-Type") if key in request.headers}
        url, is_binding = self.plane.url + request.path_qs, request.path.endswith("/binding")
        while self.holds_bindings and is_binding:
            await asyncio.sleep(0.05)
        await asyncio.sleep(self.calls_late_by)
        with suppress(aiohttp.ClientError, ConnectionError):
            async with self._session.request(request.method, url, headers=headers, data=body or None) as real:
                if self.loses_binding_answers and is_binding:
                    return web.Response(status=502)
                if "watch" not in request.query or real.status != 200:
                    return web.Response(status=real.status, body=await real.read())
                return await self._stream(request, real)
        return web.Response(status=502)

    async def _stream(self, request, real):
        response, queue = web.StreamResponse(), asyncio.Queue()
        await response.prepare(request)

        async def read():
            with suppress(aiohttp.ClientError):
                async for chunk in real.content.iter_any():
                    queue.put_nowait((time.monotonic(), chunk))
            queue.put_nowait((0, b""))

        async with asyncio.TaskGroup() as group:
            group.create_task(read())
            while True:
                arrived, chunk = await queue.get()
                if self.silences_watches:
                    await asyncio.Future()
                if not chunk:
                    return response
                if late_by := self.events_late_by.get(request.path.rpartition("/")[2]):
                    await asyncio.sleep(arrived + late_by - time.monotonic())
                with suppress(ConnectionError):
                    await response.write(chunk)

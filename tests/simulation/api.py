"""An API server in memory, and the unreliable links to it. A link stands in for aiohttp's session."""

import asyncio
from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace

import aiohttp
import orjson

from extender.kube.client import Client
from extender.kube.credentials import Credentials
from tests.simulation.clock import EPOCH
from tests.support.build import stamp

SERVED = "nodes", "pods", "persistentvolumeclaims", "resourcepolicies", "leases", "events"
SERVED += "namespaces", "poddisruptionbudgets", "configmaps", "storageclasses", "csistoragecapacities"


def merged(old, change):
    if not isinstance(change, dict):
        return change
    old = old if isinstance(old, dict) else {}
    both = old | {key: merged(old.get(key), value) for key, value in change.items()}
    return {key: value for key, value in both.items() if value is not None}


class Api:
    """Objects are never changed in place, so the history can share them."""

    def __init__(self, loop):
        self.loop, self.version = loop, 10
        self.objects, self.history, self.watchers = defaultdict(dict), defaultdict(list), defaultdict(list)
        self.oldest_version, self.down_until = 0, 0.0

    def _publish(self, plural, kind, item):
        self.version += 1
        item = merged(item, {"metadata": {"resourceVersion": str(self.version)}})
        self.objects[plural].pop(item["metadata"]["name"], None)
        if kind != "DELETED":
            self.objects[plural][item["metadata"]["name"]] = item
        self.history[plural].append((self.version, kind, item))
        for watcher in list(self.watchers[plural]):
            watcher(self.version, kind, item)
        return item

    def create(self, plural, item):
        birth = {"uid": item["metadata"]["name"], "creationTimestamp": stamp(EPOCH + self.loop.now)}
        return self._publish(plural, "ADDED", merged(item, {"metadata": birth}))

    def patch(self, plural, name, change):
        old = self.objects[plural].get(name)
        return old if old is None or (new := merged(old, change)) == old else self._publish(plural, "MODIFIED", new)

    def delete(self, plural, name):
        if name in self.objects[plural]:
            self._publish(plural, "DELETED", self.objects[plural][name])

    def terminate(self, name, grace):
        self.patch("pods", name, {"metadata": {"deletionTimestamp": stamp(EPOCH + self.loop.now)}})
        self.loop.happen(grace, self.delete, "pods", name)

    def bind(self, name, node, annotations=None):
        pod = self.objects["pods"].get(name)
        if pod is None or "nodeName" in pod["spec"] or "deletionTimestamp" in pod["metadata"]:
            return False
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(EPOCH + self.loop.now)}
        change = {"metadata": {"annotations": annotations or {}}, "spec": {"nodeName": node}}
        return self.patch("pods", name, change | {"status": {"conditions": [scheduled]}})

    def restart(self, seconds):
        self.down_until, self.oldest_version = self.loop.now + seconds, self.version
        for watcher in [one for watchers in self.watchers.values() for one in watchers if isinstance(one, Watch)]:
            watcher.end()

    def answer(self, method, steps, body):
        plural, name, subresource = [*steps, "", ""][:3]
        if plural not in SERVED:
            return 404, {}
        if method == "POST" and not name:
            is_new = body["metadata"]["name"] not in self.objects[plural]
            return (201, self.create(plural, body)) if is_new else (409, {})
        if not name:
            return 200, {"metadata": {"resourceVersion": str(self.version)}, "items": [*self.objects[plural].values()]}
        if (item := self.objects[plural].get(name)) is None or method == "GET":
            return (200, item) if item else (404, {})
        if body.get("metadata", {}).get("resourceVersion") not in (None, "", item["metadata"]["resourceVersion"]):
            return 409, {}
        if subresource == "binding":
            return 201 if self.bind(name, body["target"]["name"], body["metadata"]["annotations"]) else 409, {}
        return 200, self.patch(plural, name, body)


class Response(nullcontext):
    def __init__(self, status, body=None, headers=None, watch=None):
        super().__init__(self)
        self.status, self.headers, self.content, self._body = status, headers or {}, watch, orjson.dumps(body)

    async def read(self):
        return self._body


class Watch:
    def __init__(self, link, plural, query, patience):
        self._link, self._plural, self._patience = link, plural, patience
        self._lines, self._due, self.is_silent = asyncio.Queue(), 0.0, False
        api, since = link.api, int(query["resourceVersion"])
        api.watchers[plural].append(self)
        link.watches[plural] = self
        if since < api.oldest_version and any(since < one[0] <= api.oldest_version for one in api.history[plural]):
            self(0, "ERROR", {"code": 410, "message": "too old"})
            self.end()
        for event in api.history[plural]:
            if event[0] > since and self in api.watchers[plural]:
                self(*event)
        api.loop.happen(int(query["timeoutSeconds"]), self.end)

    def _send(self, version, line):
        loop = self._link.api.loop
        self._due = max(self._due, loop.now + self._link.faults.lag(self._plural)) + 1e-6
        if not self.is_silent:
            loop.happen(self._due - loop.now, self._lines.put_nowait, (version, line))

    def __call__(self, version, kind, item):
        self._send(version, orjson.dumps({"type": kind, "object": item}) + b"\n")

    def end(self):
        if self in (watchers := self._link.api.watchers[self._plural]):
            watchers.remove(self)
            self._send(0, b"")

    async def iter_any(self):
        while True:
            async with asyncio.timeout(self._patience):
                version, line = await self._lines.get()
            if not line:
                return
            yield line
            self._link.shown[self._plural] = max(version, self._link.shown[self._plural])


class Faults:
    """What is wrong with one link. Each fault lasts until its time."""

    def __init__(self, loop, random):
        self._loop, self.random, self._until = loop, random, {}

    def start(self, fault, seconds, value=True):
        self._until[fault] = self._loop.now + seconds, value

    def __getitem__(self, fault):
        until, value = self._until.get(fault, (0, 0))
        return value if self._loop.now < until else 0

    def strikes(self, fault):
        return self.random.random() < self[fault]

    def lag(self, plural):
        return self.random.uniform(0.001, 0.01) + self[f"late {plural}"]

    def delay(self, is_write):
        """Each call has its own, so that they overtake one another."""
        late = self["slow calls"] + self["late writes"] * is_write
        return self.random.uniform(0.001, 0.01) + self.random.random() * late


class Link:
    def __init__(self, api, process, faults):
        self.api, self.faults, self._process = api, faults, process
        self.watches, self.shown, self.listed_at = {}, defaultdict(int), 0.0
        self.client = Client(self, None, Credentials("http://api", {}, {"proxy": "this link"}))
        self.client._loaded_at = float("inf")  # there are no credentials to read again

    async def request(self, method, url, *, data, timeout, **_):
        loop, faults = self.api.loop, self.faults
        if not self._process.is_alive or loop.now < self.api.down_until:
            raise aiohttp.ClientOSError("connection refused")
        steps = url.path.split("/")[4 if url.path.startswith("/apis/") else 3 :]
        call = SimpleNamespace(method=method, query=url.query, body=data and orjson.loads(data), timeout=timeout)
        call.steps, call.answer = steps[2:] if steps[0] == "namespaces" and steps[2:] else steps, loop.create_future()
        if method != "GET" and faults.strikes("abandoned writes"):  # a gateway gives up, and the write goes on
            call.answer.set_result(Response(504))
            loop.happen(faults.random.uniform(0, 10), self._arrive, call)
        elif not faults.strikes("lost calls"):
            loop.happen(faults.delay(method != "GET"), self._arrive, call)
        async with asyncio.timeout(timeout.total or timeout.sock_read):
            return await call.answer

    def _arrive(self, call):
        api, faults, plural = self.api, self.faults, call.steps[0]
        if api.loop.now < api.down_until:
            response = Response(503)
        elif faults.strikes("throttling"):
            response = Response(429, headers={"Retry-After": "1"})
        elif "watch" in call.query and plural in SERVED:
            response = Response(200, watch=Watch(self, plural, call.query, call.timeout.sock_read))
        else:
            response = Response(*api.answer(call.method, call.steps, call.body))
            if call.steps == ["pods"] and call.query["limit"] != "1":
                self.listed_at = api.loop.now
            if faults.strikes("lost answers"):
                response = Response(502)
        api.loop.happen(faults.delay(False), lambda: call.answer.done() or call.answer.set_result(response))

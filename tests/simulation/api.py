"""An API server in memory, and the unreliable links to it. A link stands in for aiohttp's session."""

import asyncio
from collections import defaultdict
from contextlib import nullcontext

import aiohttp
import orjson

from extender.kube.client import Client
from extender.kube.credentials import Credentials
from tests.simulation.clock import EPOCH
from tests.support.build import stamp

SERVED = "nodes", "pods", "persistentvolumeclaims", "resourcepolicies", "leases", "events", "services"
SERVED += "namespaces", "poddisruptionbudgets", "configmaps", "storageclasses", "csistoragecapacities"
SERVED += ("clusterresourcepolicies",)


def merged(old, change):
    if not isinstance(change, dict):
        return change
    old = old if isinstance(old, dict) else {}
    both = old | {key: merged(old.get(key), value) for key, value in change.items()}
    return {key: value for key, value in both.items() if value is not None}


class Api:
    """Objects are never changed in place, so the history can share them."""

    served = SERVED

    def __init__(self, loop):
        self.loop, self.version, self.rights_used = loop, 10, set()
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

    def set_status(self, name, status):
        self.patch("pods", name, {"status": status})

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

    def selects(self, _call, _item):
        return True

    def answer(self, call):
        method, plural, name, body = call.method, call.plural, call.name, call.body
        if plural not in self.served:
            return 404, {}
        if method == "POST" and not name:
            is_new = body["metadata"]["name"] not in self.objects[plural]
            return (201, self.create(plural, body)) if is_new else (409, {})
        if not name:
            return self._list(call, self.objects[plural].values())
        if (item := self.objects[plural].get(name)) is None or method == "GET":
            return (200, item) if item else (404, {})
        if body.get("metadata", {}).get("resourceVersion") not in (None, "", item["metadata"]["resourceVersion"]):
            return 409, {}
        if call.subresource == "binding":
            return 201 if self.bind(name, body["target"]["name"], body["metadata"]["annotations"]) else 409, {}
        return self._change(call, item)

    def _list(self, call, items):
        items = [item for item in items if self.selects(call, item)]
        return 200, {"metadata": {"resourceVersion": str(self.version)}, "items": items}

    def _change(self, call, _item):
        return 200, self.patch(call.plural, call.name, call.body)


class Call:
    def __init__(self, link, method, url, body, timeout):
        self.link, self.method, self.query, self.body, self.timeout = link, method, url.query, body, timeout
        steps = url.path.split("/")[1:]
        self.group, steps = (steps[1], steps[3:]) if steps[0] == "apis" else ("", steps[2:])
        self.namespace, steps = (steps[1], steps[2:]) if steps[0] == "namespaces" and steps[2:] else ("", steps)
        self.plural, self.name, self.subresource = [*steps, "", ""][:3]
        self.sent_at, self.answer = link.api.loop.now, link.api.loop.create_future()
        self.answer_delay, self.status_heard = 0.0, None

    @property
    def verb(self):
        read = "get" if self.name else "watch" if "watch" in self.query else "list"
        return {"GET": read, "POST": "create", "PUT": "update"}.get(self.method, self.method.lower())

    @property
    def right(self):
        """What RBAC would be asked."""
        field, _, value = self.query.get("fieldSelector", "").partition("=")
        name = value if field == "metadata.name" else self.name
        return self.verb, self.group, self.plural, self.subresource, self.namespace, name


class Response(nullcontext):
    def __init__(self, status, body=None, headers=None, watch=None):
        super().__init__(self)
        self.status, self.headers, self.content, self._body = status, headers or {}, watch or self, orjson.dumps(body)

    async def read(self):
        return self._body

    async def iter_chunked(self, _size):
        yield self._body


class Watch:
    def __init__(self, call):
        link, plural, query = call.link, call.plural, call.query
        self._call, self._link, self._plural, self._patience = call, link, plural, call.timeout.sock_read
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
        if kind == "ERROR" or self._link.api.selects(self._call, item):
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
            if "labelSelector" not in self._call.query:  # that of the CNI's agents may be ahead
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
        self.client = Client(self, self, None, Credentials("http://api", {}, {"proxy": "this link"}))
        self.client._loaded_at = float("inf")  # there are no credentials to read again

    async def request(self, method, url, *, data, timeout, **_):
        loop, faults = self.api.loop, self.faults
        if not self._process.is_alive or loop.now < self.api.down_until:
            raise aiohttp.ClientOSError("connection refused")
        call = Call(self, method, url, data and orjson.loads(data), timeout)
        self.api.rights_used.add(call.right)
        if method != "GET" and faults.strikes("abandoned writes"):  # a gateway gives up, and the write goes on
            call.answer.set_result(Response(504))
            loop.happen(faults.random.uniform(0, 10), self._arrive, call)
        elif not faults.strikes("lost calls"):
            loop.happen(faults.delay(method != "GET"), self._arrive, call)
        async with asyncio.timeout(timeout.total or timeout.sock_read):
            response = await call.answer
        call.status_heard = response.status
        return response

    def _arrive(self, call):
        api, faults = self.api, self.faults
        if api.loop.now < api.down_until:
            response = Response(503)
        elif faults.strikes("throttling"):
            response = Response(429, headers={"Retry-After": "1"})
        elif call.verb == "watch" and call.plural in api.served:
            response = Response(200, watch=Watch(call))
        else:
            response = Response(*api.answer(call))
            if (call.verb, call.group, call.plural) == ("list", "", "pods") and call.query["limit"] != "1":
                self.listed_at = api.loop.now
            if faults.strikes("lost answers"):
                response = Response(502)
        delay = faults.delay(False) + call.answer_delay
        api.loop.happen(delay, lambda: call.answer.done() or call.answer.set_result(response))

"""A model of kube-scheduler: its queue, assumed pods, volume binding, preemption and Lease. Each pod takes a core."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from tests.simulation.clock import EPOCH, Process
from tests.support.build import SELECTED_NODE

LEASE = "scheduler"


class CallFailed(Exception):
    pass


def name_of(item):
    return item["metadata"]["name"]


def priority_of(pod):
    return pod["spec"].get("priority", 0)


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def is_stand_in(pod):
    return pod["spec"].get("schedulerName") == "scheduler-extender-stand-in"


class Scheduler(Process):
    def __init__(self, story, hostname, call):
        super().__init__(story.loop)
        self._story, self._api, self._random, self._call = story, story.api, story.random, call
        self._identity = f"{hostname}_{story.random.getrandbits(32)}"
        self._pods, self._assumed, self._nominated, self._snapshot = {}, {}, {}, {}
        self._ready_at, self._attempts, self._parked, self._moves = {}, {}, {}, 0
        self._in_flight, self._changed, self._due = set(), asyncio.Event(), 0.0
        self._api.watchers["pods"].append(self._watch)
        self._api.watchers["nodes"].append(lambda *_: self._unpark())
        for pod in self._api.objects["pods"].values():
            self._see("ADDED", pod)
        self.watch_over(self._elect())

    def _watch(self, _version, kind, pod):
        if self.is_alive:
            self._due = max(self._due, self.loop.now + self._random.uniform(0.001, 0.02), self.paused_until) + 1e-6
            self.loop.happen(self._due - self.loop.now, self._see, kind, pod)

    def _see(self, kind, pod):
        if is_stand_in(pod):
            return
        name, old = name_of(pod), self._pods.get(name_of(pod))
        self._pods[name] = pod
        if kind == "DELETED" or "nodeName" in pod["spec"]:
            for table in (self._assumed, self._nominated, self._ready_at, self._parked):
                table.pop(name, None)
        elif old is None:
            self._ready_at[name] = 0
            if node := pod["status"].get("nominatedNodeName"):
                self._nominated[name] = node
        elif any(old["metadata"].get(key) != pod["metadata"].get(key) for key in ("labels", "annotations")):
            self._moves += 1
            if name in self._parked:
                self._ready_at[name] = self._parked.pop(name)
        if kind == "DELETED":
            del self._pods[name]
            self._unpark()
        self._changed.set()

    def _unpark(self):
        self._ready_at |= self._parked
        self._parked, self._moves = {}, self._moves + 1
        self._changed.set()

    def _write_lease(self, **spec):
        now = datetime.fromtimestamp(EPOCH + self.loop.now, UTC).isoformat()
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": 15, "renewTime": now} | spec
        is_ours = self._api.objects["leases"][LEASE]["spec"].get("holderIdentity") == self._identity
        self._api.patch("leases", LEASE, {"spec": spec | ({} if is_ours else {"acquireTime": now})})

    async def _elect(self):
        """A leader finds out only after ten seconds of failing to renew, and schedules until then."""
        seen, seen_at, leads, failing_since = None, 0.0, False, None
        while failing_since is None or self.loop.now < failing_since + 10:
            spec, is_up = self._api.objects["leases"][LEASE]["spec"], self.loop.now >= self._api.down_until
            if is_up and spec != seen:
                seen, seen_at = spec, self.loop.now
            if is_up and (spec.get("holderIdentity") in ("", None, self._identity) or self.loop.now > seen_at + 15):
                self._write_lease()
                if not leads:
                    self.watch_over(self._schedule())
                leads, failing_since = True, None
            elif leads:
                failing_since = failing_since or self.loop.now
            await asyncio.sleep(2)
        self.kill()

    def stop(self):
        """As on SIGTERM."""
        if self.is_alive and self._api.objects["leases"][LEASE]["spec"].get("holderIdentity") == self._identity:
            self._write_lease(holderIdentity="")
        self.kill()

    async def _schedule(self):
        while True:
            self._changed.clear()
            if ready := [name for name, at in self._ready_at.items() if at <= self.loop.now]:
                self._random.shuffle(ready)
                name = max(ready, key=lambda name: priority_of(self._pods[name]))
                del self._ready_at[name]
                if not is_terminating(self._pods[name]):
                    await self._cycle(self._pods[name])
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(self._ready_at.values(), default=None)):
                        await self._changed.wait()

    def _take_snapshot(self):
        """A whole cycle, preemption included, sees each node's pods as they were when it began."""
        self._snapshot = defaultdict(list)
        for name, pod in self._pods.items():
            self._snapshot[pod["spec"].get("nodeName", self._assumed.get(name))].append(pod)

    def _occupants(self, node, pod):
        coming = (self._pods[name] for name, at in self._nominated.items() if at == node and name != name_of(pod))
        return self._snapshot[node], sum(priority_of(one) >= priority_of(pod) for one in coming)

    def _shortfall(self, node, pod):
        here, coming = self._occupants(node, pod)
        return len(here) + coming + 1 - int(self._api.objects["nodes"][node]["status"]["allocatable"]["cpu"])

    async def _cycle(self, pod):
        name, moves = name_of(pod), self._moves
        self._take_snapshot()
        reachable = self._story.reachable(pod)
        fitting = [node for node in reachable if self._shortfall(node, pod) <= 0]
        try:
            passed = await self._filter(pod, [node for node in fitting if node == self._nominated.get(name)])
            if passed := passed or await self._filter(pod, fitting):
                self._assumed[name] = node = self._random.choice(passed)
                self._nominated.pop(name, None)
                return self.watch_over(self._bind(pod, node))
            nominated = await self._preempt(pod, [node for node in reachable if node not in fitting], fitting)
            self._fail(name, "Unschedulable", nominated, parks=moves == self._moves)
        except CallFailed:
            self._story.checker.excuse(name)
            self._fail(name, "SchedulerError", None, parks=False)

    async def _filter(self, pod, nodes):
        return (await self._call("filter", {"Pod": pod, "NodeNames": nodes}))["NodeNames"] if nodes else []

    async def _preempt(self, pod, full, refused):
        """Returns the node that the pod is nominated for from now on."""

        def lower(node):
            return [one for one in self._occupants(node, pod)[0] if priority_of(one) < priority_of(pod)]

        nominated = self._nominated.get(name_of(pod))
        if nominated and nominated not in refused and any(map(is_terminating, lower(nominated))):
            return nominated
        victims = {
            node: lower(node)[:needed]
            for node in full
            if 0 < (needed := self._shortfall(node, pod)) <= len(lower(node))
        }
        if not victims:
            return None
        offer = {node: {"Pods": [{"UID": name_of(one)} for one in pods]} for node, pods in victims.items()}
        if not (
            kept := (await self._call("preempt", {"Pod": pod, "NodeNameToMetaVictims": offer}))["NodeNameToMetaVictims"]
        ):
            return nominated
        node = self._random.choice(list(kept))
        self._story.preempt(name_of(pod), node, [one["UID"] for one in kept[node]["Pods"]])
        return node

    def _fail(self, name, reason, nominated, parks, is_written=True):
        if name not in self._pods or "nodeName" in self._pods[name]["spec"]:
            return
        self._attempts[name] = self._attempts.get(name, 0) + 1
        (self._parked if parks else self._ready_at)[name] = self.loop.now + min(2 ** (self._attempts[name] - 1), 10)
        self._nominated.pop(name, None)
        if nominated:
            self._nominated[name] = nominated
        self._changed.set()
        if is_written and "nodeName" not in self._api.objects["pods"].get(name, {"spec": {}})["spec"]:
            condition = {"type": "PodScheduled", "status": "False", "reason": reason}
            self._api.set_status(name, {"conditions": [condition], "nominatedNodeName": nominated})

    async def _bind(self, pod, node):
        name, pvcs = name_of(pod), self._api.objects["persistentvolumeclaims"]
        if name in pvcs and not pvcs[name]["spec"].get("volumeName"):
            self._api.patch("persistentvolumeclaims", name, {"metadata": {"annotations": {SELECTED_NODE: node}}})
            while not pvcs[name]["spec"].get("volumeName") and name in self._pods:
                await asyncio.sleep(1)
        try:
            if self._story.has_bind_verb:
                binding = {"PodName": name, "PodNamespace": "default", "PodUID": name, "Node": node}
                is_bound = not (await self._call("bind", binding))["Error"]
            else:
                await asyncio.sleep(self._random.uniform(0.001, 0.05))
                is_bound = self._api.bind(name, node)
        except CallFailed:
            is_bound = False
        if not is_bound:
            self._story.checker.excuse(name)
            self._assumed.pop(name, None)
            self._unpark()
            # Its write of the pod's status voids our binding, unless the same fault swallows that write too.
            self._fail(name, "SchedulerError", None, parks=False, is_written=self._random.random() < 0.3)

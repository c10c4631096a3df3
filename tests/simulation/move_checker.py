"""Holds the invariants of evictions and of steering an autoscaler, against what the API stores."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.simulation.checker import Checker
from tests.simulation.control_plane import app_of, is_ready, reason_of
from tests.simulation.neighbours import cores_of
from tests.simulation.scheduler import is_stand_in, is_terminating, name_of
from tests.support.limits import pool_of

REST, REPLACEMENT_GRACE = 60, 120  # the load window, and the key of that name
_VAIN_RESCUES = 2  # of a workload with one replica
_LONGEST_IGNORANCE = 60  # of a replica that still writes


class Eviction(NamedTuple):
    at: float
    call: object
    was_running: bool


class MoveChecker(Checker):
    def __init__(self, api, caps, kubelets, autoscaler):
        super().__init__(api, caps, 0)
        self._kubelets, self._autoscaler = kubelets, autoscaler
        self._evictions = defaultdict(list)  # by app
        self._created_at, self._recorded_at = {}, {}  # by the pod's name
        self._ready, self._lost = set(), defaultdict(list)  # by app: when ready pods went that we did not evict
        api.on_eviction.append(self._on_eviction)
        api.watchers["events"].append(self._on_event)

    def _check_order(self, *_):
        """Here a node may also be passed over for its heat, or for its sandboxes."""

    def _on_write(self, version, kind, pod):
        super()._on_write(version, kind, pod)
        name, now = name_of(pod), self._api.loop.now
        if kind == "ADDED":
            self._created_at[name] = now
            self.counts["stand-ins"] += is_stand_in(pod)
        elif is_ready(pod):
            self._ready.add(name)
        elif name in self._ready:
            self._ready.remove(name)
            self._lost[app_of(pod)].append(now)

    def _on_event(self, _version, _kind, event):
        if "scheduler-extender/move" in event["metadata"].get("annotations", {}):
            self._recorded_at.setdefault(event["involvedObject"]["name"], self._api.loop.now)

    def _is_known(self, earlier, link):
        """By a clear answer, or by an event that was there when this replica looked for them."""
        recorded_at = self._recorded_at.get(earlier.call.name)
        if earlier.call.link is link:
            return earlier.call.status_heard == 201 or recorded_at is not None
        selector = "reason=Rebalanced" if earlier.was_running else "reason=EvictedForIp"
        looks = [at for call, at in self._heard_by(link) if call.query.get("fieldSelector") == selector]
        return recorded_at is not None and recorded_at < max(looks, default=math.inf)

    def _heard_by(self, link):
        return ((call, at) for call, at in self._api.answered if call.link is link and call.status_heard == 200)

    def _on_eviction(self, call, pod):
        app, name, now = app_of(pod), name_of(pod), self._api.loop.now
        earlier = [one for one in self._evictions[app] if one.at < call.sent_at]
        known = [one for one in earlier if self._is_known(one, call.link)]
        self._evictions[app].append(Eviction(now, call, is_ready(pod)))
        self._ready.discard(name)
        self.counts["moves" if is_ready(pod) else "rescues"] += 1
        if is_ready(pod):
            self.counts["moves after a failover"] += any(one.call.link is not call.link for one in known)
            self._check_move(call.link, app, name, [one.at for one in known if one.was_running])
        elif app in self._kubelets.broken:
            assert len(known) < _VAIN_RESCUES, f"{app} is rescued in vain again"

    def _check_move(self, link, app, name, earlier):
        """A rest lasts while the replica's window has a reading from before the move. Dates are in whole seconds."""
        now, created_at = self._api.loop.now, self._created_at[name]
        others = sum(map(is_ready, self._api.pods(app))) - 1
        may_seem_ready = sum(now < at + _LONGEST_IGNORANCE for at in self._lost[app])
        assert others + may_seem_ready, f"{name} is evicted, and {app} has no replica to spare"
        readings = [at for call, at in self._heard_by(link) if call.plural == "nodes" and call.group]
        for at in earlier:
            rests_until = max((one for one in readings if one < at), default=-math.inf) + REST - 1
            assert now >= rests_until, f"{name} is evicted within the rest after the move at {at:.2f}"
            is_protected = at < created_at and now < created_at + REPLACEMENT_GRACE - 1
            assert not is_protected, f"{name} is evicted within its grace after the move at {at:.2f}"

    def waiting(self):
        pods = (pod for pod in self._pods.values() if not is_stand_in(pod) and not is_terminating(pod))
        return [pod for pod in pods if "nodeName" not in pod["spec"]]

    def _with_an_ip(self):
        on_node = Counter(pod["spec"].get("nodeName") for pod in self._pods.values())
        return {name: on_node[name] for name in self._nodes if on_node[name] < self._kubelets.ips_of(name)}

    def unfinished(self, _reachable):
        """Our own taint is no excuse for a pod that waits."""
        free = [name for name, pods in self._with_an_ip().items() if pods < cores_of(self._nodes[name])]
        in_unit = self.limits.usage()[1]
        for pod in self.waiting():
            if room := self.limits.with_room(pod, free):
                yield f"{name_of(pod)} is Pending beside room on {room}"
            for pool in self._autoscaler.growable():
                if not self.limits.takes_room(pod) or in_unit[pool] < self.limits.caps.get(pool, 0):
                    yield f"{name_of(pod)} is Pending, and {pool} could grow"
        hidden = [name_of(pod) for pod in self.waiting() if reason_of(pod) == "AwaitingNode"]
        if len(hidden) > sum(map(is_stand_in, self._pods.values())):
            yield f"{hidden} are hidden, and not all have a stand-in"

    def leftovers(self, is_asked_for):
        """Once no pod waits. Where steering was asked for, a node without a free IP keeps its taint."""
        yield from (f"the stand-in {name} is left" for name, pod in self._pods.items() if is_stand_in(pod))
        for name in self._with_an_ip() if is_asked_for else self._nodes:
            if self._nodes[name]["spec"]["taints"]:
                yield f"the taint on {name} of {pool_of(self._nodes[name])} is left"

"""A story of moves that replace first, with a fault at every step, and with drains, rollouts and scale-ins between."""

from random import Random
from types import SimpleNamespace

from extender.features.registry import Config
from tests.simulation.checker import Checker
from tests.simulation.control_plane import ControlPlane, app_of, is_ready, is_released
from tests.simulation.move_story import FAULT_SECONDS, QUICK, MoveStory
from tests.simulation.neighbours import Budgets, Kubelets, ReplicaSets
from tests.simulation.scheduler import LEASE, is_terminating, name_of
from tests.simulation.story import FAULTS, Host, Story
from tests.support import build

_DRAIN = SimpleNamespace(link=None, body={"deleteOptions": {"preconditions": {}}})


class SurgeChecker(Checker):
    """None of our evictions leaves a workload with fewer ready pods than it has replicas."""

    def __init__(self, api):
        super().__init__(api, {"a": 99}, 0)
        self.upset = set()  # the apps that something else has cost a pod, of which a late watch may not know
        api.on_eviction.append(self._on_eviction)

    def _check_order(self, *_):
        """Here a node may also be passed over for its heat."""

    def _on_eviction(self, call, pod):
        app = app_of(pod)
        if call.link is None:
            self.upset |= set() if is_released(pod) else {app}
            return
        assert app != "frozen", "a budget that allows no eviction was slipped past"
        self.counts["replaced first" if is_released(pod) else "evicted first"] += 1
        staying = sum(is_ready(one) for one in self._api.pods(app) if one is not pod)
        wanted = self._api.objects["replicasets"][f"{app}-1"]["spec"]["replicas"]
        assert staying >= wanted or app in self.upset, (
            f"{name_of(pod)} is evicted, and {app} has {staying} ready pods left"
        )


class SurgeStory(MoveStory):
    kind = "surging"

    def __init__(self, loop, seed):
        self.loop, self.random, self.api, self.log = loop, Random(f"surging {seed}"), ControlPlane(loop), []
        api, choice = self.api, self.random.choice
        self.wiring, api.grace = choice(["follow", "follow", "elect"]), choice([0, 3])
        switches = {"enabled": True, "replacementTimeout": "40s", "assistDrains": {"enabled": True}}
        switches["consolidate"] = {"enabled": (packs := choice([False, True]))}
        load = QUICK["load"] | {"strategy": "pack" if packs else "spread", "window": "15s"}
        self.config = Config.model_validate(QUICK | {"load": load, "rebalance": QUICK["rebalance"] | switches})
        api.create("resourcepolicies", build.policy(build.unit("a", 99)))
        api.create("leases", {"metadata": {"name": LEASE, "namespace": "default"}, "spec": {}})
        api.create("poddisruptionbudgets", build.keeping("single", {"app": "single"}, 1))
        api.create("poddisruptionbudgets", build.budget("frozen", {"app": "frozen"}))
        self._kubelets, self._replica_sets, self._was_released = Kubelets(api), ReplicaSets(api, self.random), set()
        Budgets(api)
        for index in range(5):
            api.create("nodes", build.node(f"n{index}", {"pool": "a"}, cpu=8, ips=choice([4, 8])))
        self.checker, self._drained = SurgeChecker(api), set()
        self.hosts = [Host(self, name) for name in ("one", "two")]
        api.webhook_servers = lambda: [host.extender for host in self.hosts]
        api.watchers["pods"].append(self._watch)

    def _watch(self, _version, kind, pod):
        """Each step of a move may be the one that a fault hits."""
        name, is_moving = name_of(pod), any(map(is_released, self.api.pods(app_of(pod))))
        was_released = name in self._was_released
        (self._was_released.add if is_released(pod) else self._was_released.discard)(name)
        self.checker.counts["undone"] += was_released and not is_released(pod)
        if was_released != is_released(pod):
            self.log.append(f"{self.loop.now:.2f} {name} is {'given back' if was_released else 'released'}")
        if kind == "DELETED" or self.loop.now > FAULT_SECONDS or not (is_moving or was_released):
            return
        if self.random.random() < 0.25:
            leader = next((one for one in self.hosts if one.extender.replica.is_leader()), self.hosts[0])
            fault = self.random.choice([*FAULTS[self.wiring], *["kill extender", "lost answers"] * 4])
            self.loop.happen(self.random.choice([0, 0, 2]), self._strike, fault, leader)
        if is_released(pod) and not was_released and self.random.random() < 0.5:
            self.loop.happen(self.random.uniform(0, 4), self._interfere, pod)

    def _interfere(self, pod):
        app, what = app_of(pod), self.random.choice(["roll", "scale in", "drain"])
        self.log.append(f"{self.loop.now:.2f} {what}: {name_of(pod)}")
        if what == "drain":
            return self._drain(pod["spec"]["nodeName"])
        self.checker.upset.add(app)
        if what == "roll":
            self._replica_sets.roll(app)
        else:
            self._replica_sets.scale(app, self.api.objects["deployments"][app]["spec"]["replicas"] // 2)

    def _drain(self, node):
        """As kubectl does. It leaves out the node whose pod can never go."""
        if node != "n4" and (node in self._drained or len(self._drained) < 2):
            self._drained.add(node)
            self.api.patch("nodes", node, {"spec": {"unschedulable": True}})
            for pod in (left := self._on(node)):
                self.api.evict(SimpleNamespace(name=name_of(pod), **vars(_DRAIN)))
            if left:
                self.loop.happen(5, self._drain, node)

    def _on(self, node):
        return [
            pod
            for pod in self.api.objects["pods"].values()
            if pod["spec"].get("nodeName") == node and not is_terminating(pod)
        ]

    def _strays(self):
        pods = [pod for pod in self.api.objects["pods"].values() if not is_terminating(pod)]
        found = [f"{name_of(pod)} is still released" for pod in pods if is_released(pod)]
        found += [f"the drain of {node} is stuck" for node in self._drained if self._on(node)]
        for app, deployment in self.api.objects["deployments"].items():
            if len(own := self.api.pods(app)) != deployment["spec"]["replicas"]:
                found.append(f"{app} has {len(own)} pods")
            found += [f"{name_of(pod)} has lost its ReplicaSet" for pod in own if not _is_whole(pod)]
        return found

    def run(self):
        random, deploy = self.random, self._replica_sets.deploy
        deploy("single", 1, ["n0"], min_ready=random.choice([0, 5]))
        deploy("web", 3, ["n1", "n1", "n2"], max_surge=random.choice([1, "100%"]))
        deploy("slow", 1, ["n3"]), deploy("frozen", 1, ["n4"])
        self.loop.happen(2, self._kubelets.unready.add, "slow")
        for _ in range(5):
            self.loop.happen(random.uniform(2, FAULT_SECONDS), self._heat)
        self.loop.happen(random.uniform(2, FAULT_SECONDS), self._drain, "n0")
        self._pass(FAULT_SECONDS + 30)
        self.api.other_load.clear()
        self._settle(self._strays)

    def close(self):
        self.api.on_eviction.clear()
        Story.close(self)


def _is_whole(pod):
    owner, *others = pod["metadata"]["ownerReferences"]
    return (
        not others
        and owner["controller"]
        and owner["name"].endswith(pod["metadata"]["labels"].get("pod-template-hash", "?"))
    )

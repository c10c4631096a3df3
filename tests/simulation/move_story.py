"""A story of hot nodes, failing sandboxes and an autoscaler, under the same faults as the others."""

from random import Random

from extender.features.registry import Config
from tests.simulation.control_plane import ControlPlane, app_of
from tests.simulation.move_checker import REPLACEMENT_GRACE, REST, MoveChecker
from tests.simulation.neighbours import Autoscaler, Budgets, Kubelets, ReplicaSets, admits, cores_of
from tests.simulation.scheduler import LEASE
from tests.simulation.story import FAULTS, Host, Story
from tests.support import build

FAULT_SECONDS = 90
SETTLE_SECONDS = 900  # a unit that was wrongly given up on is asked again after five minutes
_HOT = 0.7
QUICK = {  # the defaults, several times as fast
    "load": {"pollInterval": "5s", "window": f"{REST}s"},
    "ip": {"stuckAfter": "10s", "learntFor": "20s"},
    "autoscaling": {"namespace": "stand-ins", "growthTimeout": "60s"},
    "rebalance": {
        "interval": "5s",
        "sustainedFor": "5s",
        "replacementGrace": f"{REPLACEMENT_GRACE}s",
        "highThresholds": {"cpu": 100 * _HOT},
    },
}


class MoveStory(Story):
    kind, has_webhook, has_bind_verb = "moving", True, True

    def __init__(self, loop, seed):
        self.loop, self.random, self.api, self.log = loop, Random(f"moving {seed}"), ControlPlane(loop), []
        api, choice = self.api, self.random.choice
        self.wiring, api.grace = choice(["follow", "follow", "elect"]), choice([0, 3])
        self._is_roomy = choice([False, True])  # pods are moved only where there is room, and wait only where not
        self._is_steering_asked_for = choice([False, False, True])
        switches = {
            "rebalance": QUICK["rebalance"] | {"enabled": True},
            "autoscaling": QUICK["autoscaling"] | {"enabled": self._is_steering_asked_for or "auto"},
        }
        self.config = Config.model_validate(QUICK | switches | {"shortlist": choice([1, 3])})
        caps = {pool: choice([4, 99] if self._is_roomy else [2, 4, 99]) for pool in "abc"[: choice([1, 2, 3])]}
        units = [build.unit(pool, cap, podLabels=choice([{}, {"unit": pool}])) for pool, cap in caps.items()]
        api.create("resourcepolicies", build.policy(*units))
        api.create("leases", {"metadata": {"name": LEASE, "namespace": "default"}, "spec": {}})
        api.create("poddisruptionbudgets", build.budget("api", {"app": "api"}, choice([0, 1, 1])))
        Budgets(api)
        self._kubelets, self._replica_sets = Kubelets(api), ReplicaSets(api, self.random)
        for index in range(self.random.randint(3, 5) + 3 * self._is_roomy):
            ips, is_published = choice([2, 8, 8, 8] if self._is_roomy else [1, 2, 3, 8]), choice([True, True, False])
            self._kubelets.ips[f"n{index}"] = ips
            labels, cores = {"pool": choice("aabc")}, choice([4, 8])
            api.create("nodes", build.node(f"n{index}", labels, cpu=cores, ips=ips if is_published else None))
        most = {pool: choice([0, 3, 5]) for pool in "abc"}
        self._autoscaler = Autoscaler(api, self.random, most, cpu=4, ips=choice([2, 4]))
        self.checker = MoveChecker(api, caps, self._kubelets, self._autoscaler)
        self.hosts = [Host(self, name) for name in ("one", "two")]
        api.webhook_servers = lambda: [host.extender for host in self.hosts]
        api.on_eviction.append(self._after_eviction)

    def reachable(self, pod):
        return [name for name, node in self.api.objects["nodes"].items() if admits(node, pod)]

    def _add_pods(self):
        app, replicas = self.random.choice(["web", "web", "api"]), self.random.randint(2, 5 if self._is_roomy else 9)
        self.log.append(f"{self.loop.now:.2f} {app} is scaled to {replicas}")
        self._replica_sets.scale(app, replicas)

    def _churn(self):
        if self.random.random() < 0.2:
            self._add_pods()

    def _heat(self):
        """By so much that one pod fewer would cool the node."""
        api = self.api
        if running := api.running():
            name = self.random.choice(running)["spec"]["nodeName"]
            limit = _HOT * cores_of(api.objects["nodes"][name])
            api.other_load[name] = max(limit + api.pod_load * (0.5 - len(api.running(name))), 0)
            self.log.append(f"{self.loop.now:.2f} {name} gets hot")

    def _after_eviction(self, call, pod):
        """A fault does most harm in the middle of a move, and with cause for another."""
        random = self.random
        self.log.append(f"{self.loop.now:.2f} {call.name} is evicted from {pod['spec'].get('nodeName')}")
        if self.loop.now < FAULT_SECONDS and random.random() < 0.6:
            host = next(host for host in self.hosts if host.faults is call.link.faults)
            fault = random.choice([*FAULTS[self.wiring], *["kill extender"] * 4])
            self.loop.happen(random.choice([0, 1, 1]), self._strike, fault, host)
            self.loop.happen(random.uniform(2, 10), self._heat)

    def _settle(self, unfinished):
        deadline = self.loop.now + SETTLE_SECONDS
        while (found := unfinished()) and self.loop.now < deadline:
            self._pass(3)
        assert not found, found

    def _leftovers(self):
        """The pods that can go nowhere are scaled away."""
        for app in sorted({app_of(pod) for pod in self.checker.waiting()}):
            self._replica_sets.scale(app, sum("nodeName" in pod["spec"] for pod in self.api.pods(app)))
        return list(self.checker.leftovers(self._is_steering_asked_for))

    def run(self):
        random, scale = self.random, self._replica_sets.scale
        plot = {self._add_pods: 2, self._heat: 5, self._spell_of_faults: random.randint(1, 4)}
        for action, times in plot.items():
            for _ in range(times):
                self.loop.happen(random.uniform(2, FAULT_SECONDS), action)
        scale("web", random.randint(2, 5)), scale("api", random.randint(2, 3)), scale("single", 1)
        if random.random() < 0.3:
            self._kubelets.broken.add("broken")
            scale("broken", 1)
            self.loop.happen(FAULT_SECONDS, scale, "broken", 0)
        self._pass(FAULT_SECONDS + 30)
        self._settle(self._unfinished)
        self._settle(self._leftovers)
        self.checker.counts["nodes bought"] += len(self._autoscaler.bought)

    def close(self):
        self._autoscaler.is_running = False
        self.api.on_eviction.clear()
        super().close()

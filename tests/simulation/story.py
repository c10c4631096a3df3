"""One seed's story: two real replicas, their schedulers, a workload, and a spell of faults."""

import asyncio
import logging
import random
from contextlib import contextmanager
from random import Random

import orjson

from extender.app.replica import Lease, LiveReplica
from extender.features.registry import Config, new_cluster
from extender.server.names import PADDING
from tests.simulation.api import Api, Faults, Link
from tests.simulation.checker import Checker
from tests.simulation.clock import Loop, Process
from tests.simulation.rights import not_permitted
from tests.simulation.scheduler import LEASE, CallFailed, Scheduler, is_terminating, name_of
from tests.support import build

FAULT_SECONDS, SETTLE_SECONDS = 50, 240
_WATCHES = "late watch", "silent watch"
_CALLS = "slow calls", "late writes", "abandoned writes", "lost calls", "lost answers", "throttling"
_PROCESSES = "kill host", "kill extender", "pause host", "pause extender", "stop scheduler"
# Each wiring meets the faults through which docs/operations.md promises exact limits for it.
FAULTS = {
    "follow": (*_WATCHES, *_CALLS, *_PROCESSES, "restart API"),
    "elect": (*_WATCHES, *_CALLS, "kill extender", "pause extender", "restart API"),
    "no lease": (*_WATCHES, "lost calls", "lost answers", "throttling", "kill host", "kill extender", "restart API"),
    "no bind verb": ("late watch", *_CALLS),
}


class Extender(Process):
    def __init__(self, story, hostname, faults):
        super().__init__(story.loop)
        self.link = Link(story.api, self, faults)
        lease = Lease("default", "ours", hostname, True) if story.wiring == "elect" else None
        lease = Lease("default", LEASE, hostname, False) if story.wiring == "follow" else lease
        self.replica = LiveReplica(new_cluster(story.config), self.link.client, lease, has_webhook=story.has_webhook)
        for job in self.replica.jobs().values():
            self.watch_over(job())
        self._checker = story.checker

    async def _answer(self, verb, request):
        if await self.replica.admit():
            return None
        answer = orjson.loads(await getattr(self.replica.verbs, verb)(orjson.dumps(request) + PADDING))
        self._checker.answered(self.link, verb, request, answer)
        return answer

    async def call(self, verb, request):
        """The work goes on when the caller gives up."""
        await asyncio.sleep(0.001)
        if self.is_alive:
            await asyncio.wait([work := self.start(self._answer(verb, request))], timeout=10)
            if work.done() and not work.cancelled() and work.result():
                return work.result()
        raise CallFailed


class Host:
    def __init__(self, story, name):
        self.story, self.name, self.faults = story, name, Faults(story.loop, story.random)
        self.extender = self.scheduler = None

    def revive(self):
        story = self.story
        if not (self.extender and self.extender.is_alive):
            self.extender = Extender(story, self.name, self.faults)
        if not (self.scheduler and self.scheduler.is_alive):
            self.scheduler = Scheduler(story, self.name, self._call)

    def _call(self, verb, request):
        """With a Lease of the extenders' own, a Service leads to the one that is ready."""
        hosts = self.story.hosts if self.story.wiring == "elect" else ()
        ready = (one.extender for one in hosts if one.extender.is_alive and not one.extender.replica.not_ready_reason())
        return next(ready, self.extender).call(verb, request)


class Story:
    """Of placing pods."""

    kind, has_webhook = "placing", False

    def __init__(self, loop, seed):
        self.loop, self.random, self.api = loop, Random(seed), Api(loop)
        choice, self.log = self.random.choice, []
        self.wiring = choice(["follow"] * 5 + list(FAULTS))
        self.has_bind_verb, cooldown = self.wiring != "no bind verb", choice([0, 0, 8])
        config = {"shortlist": choice([0, 1, 3]), "ip": {"cooldown": f"{cooldown}s"}, "load": {"source": "none"}}
        self.config = Config.model_validate(config)
        caps = {pool: choice([1, 2, 4, 99]) for pool in "abc"[: choice([1, 2, 3])]}
        units = [build.unit(pool, cap, podLabels=choice([{}, {"unit": pool}])) for pool, cap in caps.items()]
        self.api.create("resourcepolicies", build.policy(*units))
        self.api.create("leases", {"metadata": {"name": LEASE}, "spec": {}})
        self.checker, self._made = Checker(self.api, caps, cooldown), 0
        self.api.watchers["persistentvolumeclaims"].append(self._provision)
        for _ in range(self.random.randint(2, 5)):
            self._add_node()
        self.hosts = [Host(self, name) for name in ("one", "two")[: 1 + self.has_bind_verb]]

    def _add_node(self):
        choice, name = self.random.choice, f"n{len(self.api.objects['nodes'])}"
        self.api.create(
            "nodes",
            build.node(name, {"pool": choice("aabc")}, cpu=choice([2, 2, 8, 8]), ips=choice([1, 2, 2, 3, None])),
        )

    def _add_pods(self):
        choice = self.random.choice
        labels, priority = choice([{"app": "web"}] * 3 + [{}]), choice([0, 0, 0, 1000])
        has_volume, on_host = self.random.random() < 0.2, self.random.random() < 0.05
        for _ in range(self.random.randint(1, 2 if priority else 6)):
            self._made += 1
            name = f"p{self._made}"
            if has_volume:
                self.api.create(
                    "persistentvolumeclaims", {"metadata": {"name": name, "namespace": "default"}, "spec": {}}
                )
            self.api.create(
                "pods", build.pod(name, labels, cpu=1, pvcs=[name] * has_volume, priority=priority, hostNetwork=on_host)
            )

    def _delete_pods(self):
        names = list(self.api.objects["pods"])
        for name in self.random.sample(names, min(len(names), self.random.randint(1, 3))):
            self.api.terminate(name, self.random.choice([0, 0, 3]))

    def _provision(self, _version, kind, pvc):
        if kind == "MODIFIED" and not pvc["spec"]:
            done = {
                "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
                "spec": {"volumeName": "v"},
            }
            self.loop.happen(
                self.random.choice([1, 5, 45]), self.api.patch, "persistentvolumeclaims", name_of(pvc), done
            )

    def reachable(self, pod):
        """A volume ties its pod to one node."""
        pvc = self.api.objects["persistentvolumeclaims"].get(name_of(pod), {"metadata": {}})
        node = pvc["metadata"].get("annotations", {}).get(build.SELECTED_NODE)
        return [node] if node else list(self.api.objects["nodes"])

    def preempt(self, name, node, victims):
        self.log.append(f"{self.loop.now:.2f} {name} preempts {victims} on {node}")
        pods = self.api.objects["pods"]
        if any(victim in pods and not is_terminating(pods[victim]) for victim in victims):
            self.checker.preempted(name, node)
        for victim in victims:
            self.api.terminate(victim, self.random.choice([0, 0, 4]))

    def _churn(self):
        """Room is freed and fought over at once."""
        self._delete_pods()
        if sum("nodeName" not in pod["spec"] for pod in self.api.objects["pods"].values()) < 5:
            self._add_pods()

    def _spell_of_faults(self):
        """Faults do most harm together, and with pods on their way."""
        random, faults = self.random, FAULTS[self.wiring]
        holder = self.api.objects["leases"][LEASE]["spec"].get("holderIdentity", "")
        leader = next((host for host in self.hosts if holder.startswith(host.name)), self.hosts[0])
        fault = random.choice(faults)
        self._strike(fault, random.choice(self.hosts if fault in _WATCHES else [*self.hosts, leader, leader]))
        for _ in range(2):
            self.loop.happen(random.uniform(0, 2), self._churn)
        if (endings := [one for one in faults if one in _PROCESSES]) and random.random() < 0.5:
            self.loop.happen(delay := random.uniform(1, 4), self._strike, random.choice(endings), leader)
            self.loop.happen(delay + random.uniform(0, 3), self._add_pods)

    def _strike(self, fault, host):
        random, seconds = self.random, self.random.uniform(2, 25)
        watched = random.choice(["pods", "pods", "nodes", "persistentvolumeclaims"])
        self.log.append(f"{self.loop.now:.2f} {fault} on {host.name} for {seconds:.1f}s ({watched})")
        self.checker.counts[fault] += 1
        targets = [host.extender, host.scheduler] if fault.endswith("host") else [host.extender]
        if fault == "late watch":
            host.faults.start(f"late {watched}", seconds, random.uniform(0.5, 5))
        elif fault == "silent watch":
            if watch := host.extender.link.watches.get(watched):
                watch.is_silent = True
        elif fault in _CALLS:
            host.faults.start(fault, seconds, {"slow calls": 4, "late writes": 40}.get(fault, 0.5))
        elif fault == "restart API":
            self.api.restart(seconds / 3)
        elif fault == "stop scheduler":
            host.scheduler.stop()
        for process in targets if fault in _PROCESSES and fault != "stop scheduler" else ():
            if fault.startswith("kill"):
                process.kill()
            else:
                process.paused_until = max(process.paused_until, self.loop.now + seconds)

    def _pass(self, seconds):
        """The kubelet starts what has ended."""
        for _ in range(seconds):
            for host in self.hosts:
                if self.random.random() < 0.4 or host.extender is None:
                    host.revive()
            self.loop.run_for(1)

    def _unfinished(self):
        """Nominated pods that can go nowhere keep their reservations."""
        reservations = [one for host in self.hosts for one in host.extender.replica.cluster.reservations.open.values()]
        left = [f"{one.pod.name} is still {one.stage}" for one in reservations if one.stage.name != "NOMINATED"]
        return [*self.checker.unfinished(self.reachable), *left]

    def run(self):
        uniform = self.random.uniform
        plot = {self._add_pods: 2, self._churn: 6, self._add_node: 2, self._spell_of_faults: self.random.randint(1, 6)}
        for action, times in plot.items():
            for _ in range(times):
                self.loop.happen(uniform(2, FAULT_SECONDS), action)
        self._add_pods()
        self._pass(FAULT_SECONDS + 10)
        while (unfinished := self._unfinished()) and self.loop.now < FAULT_SECONDS + SETTLE_SECONDS:
            self._pass(3)
        assert not unfinished, unfinished

    def close(self):
        self.api.watchers.clear()
        for process in [one for host in self.hosts for one in (host.extender, host.scheduler) if one]:
            process.paused_until = 0
            process.kill()
        self.loop.run_for(100)


class _Crashes(logging.Handler):
    """A task that had to be started again is a failure too."""

    def __init__(self, loop):
        super().__init__(logging.ERROR)
        self._loop = loop

    def emit(self, record):
        self._loop.errors.append(record.exc_info[1])


@contextmanager
def failing_on_crashes(loop):
    logger = logging.getLogger("extender")
    logger.addHandler(crashes := _Crashes(loop))
    try:
        yield
    finally:
        logger.removeHandler(crashes)


def tell(seed, kind=Story):
    """Returns the finished story. A failure names the seed, and lists the faults."""
    random.seed(seed)  # for the jitter of back-offs
    with Loop().running() as loop, failing_on_crashes(loop):
        story = kind(loop, seed)
        try:
            story.run()
            assert not (calls := not_permitted(story)), f"no permission covers {calls}"
        except Exception as error:
            heading = f"seed {seed}, {story.kind}, {story.wiring}, at {loop.now:.2f}s: {error!r}"
            raise AssertionError("\n".join([heading, *story.log])) from error
        finally:
            story.close()
    return story

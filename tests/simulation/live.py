"""For the tests of controllers: one live replica that leads, with the models of all around it, and no faults."""

import random
from contextlib import contextmanager
from unittest.mock import Mock

from extender.features.registry import Config
from tests.simulation.api import merged
from tests.simulation.clock import Loop
from tests.simulation.control_plane import ControlPlane, reason_of
from tests.simulation.move_story import QUICK
from tests.simulation.neighbours import Budgets, Kubelets, ReplicaSets, admits
from tests.simulation.rights import not_permitted
from tests.simulation.scheduler import LEASE, is_stand_in, name_of
from tests.simulation.story import Host, failing_on_crashes
from tests.support.build import pool

_PLURALS = {"ResourcePolicy": "resourcepolicies", "ClusterResourcePolicy": "clusterresourcepolicies"}


class Site:
    wiring, has_bind_verb = "elect", True

    def __init__(self, loop, has_webhook, config):
        self.loop, self.api, self.random, self.checker = loop, ControlPlane(loop), random.Random(0), Mock()
        self.has_webhook, self.config = has_webhook, Config.model_validate(merged(QUICK | {"shortlist": 1}, config))
        self.kubelets, self.replica_sets = Kubelets(self.api), ReplicaSets(self.api, self.random)
        self.scale, self.deploy = self.replica_sets.scale, self.replica_sets.deploy
        Budgets(self.api)
        self.api.create("leases", {"metadata": {"name": LEASE, "namespace": "default"}, "spec": {}})
        self.hosts = [host := Host(self, "one")]
        self.api.webhook_servers = lambda: [host.extender] * has_webhook
        self.nodes, self.pods = self.api.objects["nodes"], self.api.objects["pods"]
        self.may_exceed_its_rights = False

    @property
    def extender(self):
        return self.hosts[0].extender

    @property
    def cluster(self):
        return self.extender.replica.cluster

    def reachable(self, pod):
        return [name for name, node in self.nodes.items() if admits(node, pod)]

    def add(self, *manifests):
        for one in manifests:
            self.api.create(_PLURALS.get(one["kind"], f"{one['kind'].lower()}s"), one)

    def wait(self, seconds):
        self.loop.run_for(seconds)

    def wait_for(self, holds, seconds=60):
        deadline = self.loop.now + seconds
        while not holds():
            assert self.loop.now < deadline
            self.wait(0.1)

    def fail_over(self, **changes):
        """Returns once a new process leads, with these changes to the config."""
        self.extender.kill()
        self.config = self.config.model_copy(
            update={name: getattr(self.config, name).model_copy(update=keys) for name, keys in changes.items()}
        )
        self.api.delete("leases", "ours")
        self.start()

    def start(self):
        self.hosts[0].revive()
        self.wait_for(self.extender.replica.is_leader)
        self.wait(2)

    def placed(self, app):
        """The nodes of its pods. One that waits has the reason instead."""
        return sorted(pod["spec"].get("nodeName") or reason_of(pod) for pod in self.api.pods(app))

    def stand_ins(self):
        return {name_of(pod): pod for pod in self.pods.values() if is_stand_in(pod)}

    def events(self, reason):
        return [event for event in self.api.objects["events"].values() if event["reason"] == reason]

    def evictions(self):
        """The pods for which one was asked, whatever the answer."""
        return [call.name for call, _ in self.api.answered if call.subresource == "eviction"]

    def answer_with(self, subresource, answer):
        """`answer` takes the server's place: it is given the call, and returns the status."""
        serve = self.api.answer

        def answering(call):
            if call.subresource != subresource:
                return serve(call)
            self.api.answered.append((call, self.loop.now))
            return answer(call), {}

        self.api.answer = answering


@contextmanager
def live(*manifests, has_webhook=True, **config):
    """The config is laid over QUICK. A task that crashes fails the test, as does a call beyond the permissions."""
    random.seed(0)
    with Loop().running() as loop, failing_on_crashes(loop):
        site = Site(loop, has_webhook, config)
        site.add(*manifests)
        try:
            site.start()
            yield site
        finally:
            site.extender.kill(), site.hosts[0].scheduler.kill()
            site.api.watchers.clear()
            loop.run_for(30)
    assert site.may_exceed_its_rights or not not_permitted(site), not_permitted(site)


@contextmanager
def with_a_hot_node(*manifests, **rebalance):
    """a-0 would be cool without web-p0 or web-p1, and a-2 is empty."""
    with live(*pool("a", 3, cpu=4), *manifests, rebalance={"enabled": True} | rebalance) as site:
        site.scale("web", 3, on=["a-0", "a-0", "a-1"])
        site.api.other_load["a-0"] = 1.5
        yield site

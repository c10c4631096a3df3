"""The real kube-scheduler places a case's pods and logs its scores. We then judge each pod as it stood at its turn."""

import re
from collections import Counter, defaultdict
from random import Random

import numpy as np

from extender.scheduling.plugin import Profile
from extender.tools.simulate.model.plugins import HostPorts
from extender.tools.simulate.model.schedulers import Stock
from tests.differential.cases import NAMESPACES, PLUGINS
from tests.support import build
from tests.support.control_plane import collection_of, path_of
from tests.support.processes import until
from tests.support.world import START, World

_TURN = re.compile(r'"Attempting to schedule pod" pod="(\S+)"')
_SCORE = re.compile(r'"Plugin scored node for pod" pod="(\S+)" plugin="(\w+)" node="(\w+)" score=(\d+)')


def _pods(plane):
    return {
        f"{one['metadata']['namespace']}/{one['metadata']['name']}": one
        for one in plane.call("GET", "/api/v1/pods")["items"]
    }


def _schedule(plane, case):
    """Returns the pods as they end up, and kube-scheduler's log."""
    for name, labels in NAMESPACES.items():
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}}, allow=[409])
    made = [*case.nodes, *case.owners, *case.services, *case.running, *case.pending]
    try:
        plane.create(*made)
        for one in case.terminating:
            plane.delete(one)
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "podInitialBackoffSeconds": 600,  # so that each pod has one turn
            "podMaxBackoffSeconds": 600,
            "profiles": case.profiles,
        }
        with plane.scheduler(config, "--vmodule=schedule_one=10") as scheduler:
            scheduler.wait_for(lambda: len(set(_TURN.findall(scheduler.log()))) == len(case.pending))
            until(
                lambda: all(
                    one["spec"].get("nodeName") or one["status"].get("conditions") for one in _pods(plane).values()
                )
            )
            with scheduler.paused():
                return _pods(plane), scheduler.log()
    finally:
        for path in {collection_of(one) for one in made if one["kind"] != "Service"} | {*map(path_of, case.services)}:
            plane.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}, allow=[404])


def _as_running(pod):
    """For so long that its node's reading covers it."""
    metadata = pod["metadata"] | {"creationTimestamp": build.stamp(START - 3600)}
    return pod | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {"phase": "Running"}}


class Comparison:
    def __init__(self):
        self.cases = self.undecided = 0  # the latter have all nodes tied
        self.differences = []
        self.wrong_without = Counter()  # by plugin, the picks that leaving it out would spoil

    def add(self, plane, case):
        pods, log = _schedule(plane, case)
        scores = defaultdict(lambda: defaultdict(dict))
        for key, plugin, node, score in _SCORE.findall(log):
            scores[key][node][plugin] = int(score)
        namespaces = [
            {"kind": "Namespace", "metadata": {"name": name, "labels": one}} for name, one in NAMESPACES.items()
        ]
        world = World(*namespaces, *case.nodes, *case.services, profiles=case.profiles)
        for node in case.nodes:
            size = node["status"]["allocatable"]
            world.add(
                build.reading(node["metadata"]["name"], int(size["cpu"]) / 4, f"{int(size['memory'][:-2]) // 4}Gi")
            )
        world.add(*(_as_running(one) for key, one in pods.items() if "/old-" in key))
        last_turns = reversed(dict.fromkeys(reversed(_TURN.findall(log))))
        for key in (key for key in last_turns if pods[key]["spec"].get("nodeName")):
            if scores[key]:  # with one feasible node, nothing is scored
                self._judge(world, key, pods[key], scores[key])
            world.add(_as_running(pods[key]))

    def _judge(self, world, key, pod, real):
        theirs = {node: sum(of.get(plugin, 0) for plugin in PLUGINS) for node, of in real.items()}
        best = {node for node, total in theirs.items() if total == max(theirs.values())}
        self.cases += 1
        self.undecided += len(best) == len(real)
        if (ours := world.best(pod, real)) not in best:
            shares = world.decide(pod, real).ranking.shares
            self.differences.append(f"{key}: we pick {ours}, not one of {best}\n{dict(real)}\n{shares}\n{pod['spec']}")
        scorers = world.cluster[Profile].scorers
        every = scorers.copy()
        for plugin in PLUGINS:
            scorers[:] = (one for one in every if getattr(one, "plugin", None) != plugin)
            self.wrong_without[plugin] += world.best(pod, real) not in best
        scorers[:] = every
        self._judge_the_model(world, key, pod, real)

    def _judge_the_model(self, world, key, pod, real):
        """The simulator's stock scheduler has the same nodes to choose from, and the same totals up to a constant."""
        model, record, (names, rows) = (
            Stock(world.cluster, Random(0), HostPorts()),
            world.record(pod),
            world.offer(real),
        )
        gaps = model.scores(record, rows) - np.array([sum(real[name].values()) for name in names])
        if np.ptp(gaps) or set(model.feasible_rows(record)) != set(rows):
            self.differences.append(f"{key}: the stock model is off by {gaps}\n{dict(real)}\n{pod['spec']}")

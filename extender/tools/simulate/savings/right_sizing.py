"""Gives each pod the requests that are recommended for it."""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from extender.features.recommend.objects import WORKLOADS, ContainerRecommendation
from extender.kube import objects, resources
from extender.kube.quantity import Quantity, amounts, spelled
from extender.moves.candidate import Candidate
from extender.scheduling import Placement, Terms
from extender.state import RESOURCES, Workload
from extender.state.pods.resources import resources_of
from extender.tools.manifests import read_each
from extender.tools.recommend.advice import Target, Targets
from extender.tools.simulate.savings.sandbox import Sandbox
from extender.tools.simulate.scenario.setting import Setting

# One reading misses the peaks, so its margins are wide.
GUESSED_MARGINS = {"cpu": 1.5, "memory": 1.4}
_LEAST_GUESS = {"cpu": 10, "memory": 32 * 2**20}


def add_guesses(targets: Targets, setting: Setting) -> None:
    """From the one reading of each container, in the busiest replica."""
    owners = {pod.key: pod.workload for pod in setting.snapshot.measured}
    peaks = defaultdict[tuple[Workload, str], dict[str, float]](lambda: dict(_LEAST_GUESS))
    for item in read_each(setting.manifests, resources.POD_METRICS, objects.PodMetrics):
        if (workload := owners.get(item.key)) and workload.kind in WORKLOADS:
            for container in item.containers:
                used, peak = amounts(container.usage, "usage"), peaks[workload, container.name]
                peak |= {name: max(peak[name], GUESSED_MARGINS[name] * used.get(name, 0)) for name in RESOURCES}
    for (workload, name), peak in peaks.items():
        targets.add(workload, ContainerRecommendation(name, {key: spelled(key, one) for key, one in peak.items()}))


def _resized(container: objects.Container, targets: dict[str, Target]) -> objects.Container:
    if (target := targets.get(container.name)) is None:
        return container
    wanted = {name: amount for name, amount in target.amounts.items() if name not in target.scaled_on}
    requests: dict[str, Quantity] = {name: spelled(name, amount) for name, amount in wanted.items()}
    return replace(container, resources=replace(container.resources, requests=container.resources.requests | requests))


def _with_targets(candidate: Candidate, targets: dict[str, Target]) -> Candidate:
    spec = candidate.source.spec
    containers = tuple(_resized(one, targets) for one in spec.containers or ())
    init_containers = tuple(_resized(one, targets) if one.is_sidecar else one for one in spec.init_containers)
    source = replace(candidate.source, spec=replace(spec, containers=containers, init_containers=init_containers))
    source.status = replace(source.status, container_statuses=(), init_container_statuses=())  # they hold the old ones
    return candidate._replace(source=source)


def _growth(candidate: Candidate) -> list[int]:
    new, old = resources_of(candidate.source.spec, candidate.source.status), candidate.pod.resources
    return [new.requests.get(name, 0) - old.requests.get(name, 0) for name in RESOURCES]


def _resize(sandbox: Sandbox, candidate: Candidate) -> None:
    """In place if there is room, or else on another node, which may be a new one."""
    pod, source, nodes = candidate.pod, candidate.source, sandbox.cluster.nodes
    free = [nodes.allocatable[name][pod.row] - nodes.requested[name][pod.row] for name in RESOURCES]
    if (np.array(_growth(candidate)) <= np.maximum(free, 0)).all() or not sandbox.could_go_elsewhere(pod):
        sandbox.swap(candidate, replace(pod, resources=resources_of(source.spec, source.status)))
        return
    for may_add in (False, True):
        new = sandbox.add_node_like(pod.node) if may_add else None
        if isinstance(placement := candidate.place(sandbox.plan(), Terms(), ~nodes.virtual), Placement):
            sandbox.move(candidate, placement)
            return
        if new:
            sandbox.remove_node(new)


def right_size(sandbox: Sandbox, targets: Targets) -> None:
    """Those that shrink go first, and make room for those that grow."""
    pods = (pod for pod in sandbox.pods() if sandbox.setting.comes_through_us(pod))
    advised = ((pod, targets.of.get(pod.workload)) for pod in pods if pod.workload)
    candidates = [_with_targets(sandbox.candidate(pod), its) for pod, its in advised if its]
    for candidate in sorted(candidates, key=lambda one: max(_growth(one)) > 0):
        if any(_growth(candidate)):
            _resize(sandbox, candidate)
            sandbox.rolled.add(candidate.pod.key)

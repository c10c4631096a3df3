"""Moves the fewest pods that bring a hot node under its thresholds."""

from collections.abc import Generator, Iterator

from extender.base.jit import Floats
from extender.features.rebalance.heat import Heat
from extender.features.rebalance.planning import NO_WORSE_OFF, Plan, Planning, Step
from extender.features.rebalance.relief import relieve
from extender.features.rebalance.stays_cool import high_marks, stays_cool
from extender.kube.quantity import spelled
from extender.moves.candidate import Candidate
from extender.moves.move import AWAIT_SECONDS
from extender.moves.proposal import Aim
from extender.scheduling import Terms
from extender.state import RESOURCES, Cluster, Load, Pod

MOVED = "Rebalanced"
STAYS_HOT = "NodeStaysHot"
_OVERDUE_SECONDS = 60  # a pod that is still there so long after its grace has ended is stuck


def _held_memory(pod: Pod, used: float) -> float:
    """A pod with a disk may fill its limit with page cache, which metrics-server counts as use."""
    return min(used, pod.resources.assumed[1]) if pod.has_disks else used


def excess_of(cluster: Cluster, name: str, candidates: list[Candidate], now: float) -> Floats:
    """What is above the thresholds, and will neither end soon nor be dropped by the kernel."""
    nodes, usage, row = cluster.nodes, cluster.usage, cluster.nodes.row_of[name]
    measured, used = {one.pod.uid: one.load for one in candidates}, usage.latest[row].copy()

    def load_of(pod: Pod) -> Load:
        return measured.get(pod.uid) or usage.of_pod(pod, now) or cluster.estimates.of(pod, now)

    pods = nodes.details[row].pods
    if usage.source == "metrics-server":
        reserve = nodes.machine_size[row, 1] - nodes.size[row, 1]
        used[1] = min(used[1], reserve + sum(_held_memory(pod, load_of(pod)[1]) for pod in pods))
    for pod in pods:
        if pod.release or (pod.terminating and now - _OVERDUE_SECONDS < pod.gone_by < now + AWAIT_SECONDS):
            used -= load_of(pod)
    excess: Floats = used - high_marks(cluster, row)
    return excess


class HotNodes:
    name, reason, aim, needs_usage = "hot-node", MOVED, Aim.RELIEF, True

    def __init__(self, heat: Heat) -> None:
        self._heat = heat

    def batches(self, planning: Planning) -> Iterator[list[Pod]]:
        cluster, hot = planning.cluster, self._heat.sustained(planning.now)
        has_room = hot and stays_cool(cluster, cluster.reservations.held, (0.0, 0.0), planning.now).any()
        for name in hot:
            if planning.gate.is_spent or name in planning.gate.resting_nodes or name not in cluster.nodes.row_of:
                continue
            pods, made = list(cluster.nodes.details[cluster.nodes.row_of[name]].pods), len(planning.plan.trials)
            yield planning.movable(pods, self.aim) if has_room else []
            if len(planning.plan.trials) == made and name in cluster.nodes.row_of and self._is_hot(planning, name):
                why = (
                    planning.why_they_stay([pod for pod in pods if pod.is_reschedulable])
                    if has_room
                    else "no node is cool"
                )
                planning.tell(name, STAYS_HOT, f"No moves would bring it under its thresholds{f': {why}' * bool(why)}")

    def _is_hot(self, planning: Planning, name: str) -> bool:
        return bool((excess_of(planning.cluster, name, [], planning.now) > 0).any())

    def steps(self, planning: Planning, candidates: list[Candidate]) -> Iterator[Step]:
        name = candidates[0].pod.node
        excess = excess_of(planning.cluster, name, candidates, planning.now)
        candidates = [one for one in candidates if planning.ways(one, self.aim)]
        while candidates and (yield from self._relief(planning, candidates, excess)):
            candidates = [one for one in candidates if planning.may_fetch(one.pod, self.aim)]

    def _relief(self, planning: Planning, candidates: list[Candidate], excess: Floats) -> Generator[Step, None, bool]:
        """Returns whether the first move was refused, so that other pods should be tried."""
        nodes, made_before = planning.cluster.nodes, len(planning.plan.trials)
        plans: list[Plan] = []
        for terms in (NO_WORSE_OFF, NO_WORSE_OFF._replace(uneven_zones=True)):  # heat outweighs default spreading

            def find(candidate: Candidate, first: list[Plan], terms: Terms = terms) -> Plan | None:
                resting = nodes.mask_of(planning.gate.resting_nodes)
                return planning.find(candidate, self.aim, terms, nodes.present, first, resting)

            plans = plans or (yield from relieve(candidates, excess, find))
        for candidate, placement in plans:
            yield from planning.through_gate(self, candidate, placement, _why(planning, candidate, excess))
            if planning.gate.is_backed_off(candidate.pod):
                return len(planning.plan.trials) == made_before
        return False


def _why(planning: Planning, candidate: Candidate, excess: Floats) -> str:
    cluster, row = planning.cluster, candidate.pod.row
    figures = [
        f"{resource} at {cluster.usage.latest[row, index] / max(cluster.nodes.size[row, index], 1):.0%} "
        f"(threshold {planning.config.high_thresholds[resource]:g}%), "
        f"of which this pod uses {spelled(resource, candidate.load[index])}"
        for index, resource in enumerate(RESOURCES)
        if excess[index] > 0
    ]
    return f"{candidate.pod.node} has stayed hot, with {' and '.join(figures)}"

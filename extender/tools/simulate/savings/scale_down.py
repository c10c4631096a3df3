"""The two ways in which a node goes: an autoscaler drains it by requests, or we empty it by real use."""

import numpy as np

from extender.features.rebalance import spare_nodes
from extender.features.rebalance.consolidation import Consolidation
from extender.features.rebalance.hot_nodes import MOVED
from extender.features.rebalance.planning import Plan, Planning, result_of
from extender.moves.gate import budget_objection
from extender.moves.opt_outs import SAFE_TO_EVICT, has_opted_out
from extender.moves.proposal import Aim
from extender.scheduling import Placement, Terms
from extender.state import Pod
from extender.state.schedulers import AnyScheduler
from extender.tools.simulate.model.autoscaler import DRAINED_BELOW, must_stay
from extender.tools.simulate.savings.sandbox import Sandbox


def _removable(sandbox: Sandbox) -> list[str]:
    """The dearest first, and then the lightest."""
    nodes, fullness = sandbox.cluster.nodes, sandbox.cluster.nodes.fullness()
    names = (name for name, node in sandbox.nodes.items() if not (must_stay(node) or nodes.virtual[nodes.row_of[name]]))
    return sorted(names, key=lambda name: (-round(sandbox.quote(name).price, 4), fullness[nodes.row_of[name]]))


def _to_move(sandbox: Sandbox, name: str) -> list[Pod]:
    return [pod for pod in sandbox.pods_on(name) if pod.is_reschedulable]


def _empty(sandbox: Sandbox, name: str, plans: list[Plan]) -> None:
    for plan in plans:
        sandbox.move(*plan)
    sandbox.moves += len(plans)
    sandbox.remove_node(name)


def _may_be_drained(sandbox: Sandbox, pod: Pod) -> bool:
    """As Cluster Autoscaler has it by default."""
    source, cluster = sandbox.candidate(pod).source, sandbox.cluster
    budgets = cluster.budgets.selecting(pod.namespace, pod.labels)
    if budget_objection(cluster, pod) or cluster.budgets.split([pod])[1] or has_opted_out(source, sandbox.now):
        return False
    has_local_files = any(one.empty_dir or one.host_path for one in source.spec.volumes)
    is_harmless = pod.workload and not has_local_files and (budgets or pod.namespace != "kube-system")
    return sandbox.could_go_elsewhere(pod) and bool(is_harmless or source.metadata.annotations.get(SAFE_TO_EVICT))


def scale_down(sandbox: Sandbox) -> None:
    nodes = sandbox.cluster.nodes
    sandbox.place_waiting_pods()
    for name in _removable(sandbox):
        pods, plan, plans = _to_move(sandbox, name), sandbox.plan(), list[Plan]()
        is_light = not pods or nodes.fullness()[nodes.row_of[name]] <= DRAINED_BELOW
        if len(sandbox.nodes) == 1 or not (is_light and all(_may_be_drained(sandbox, pod) for pod in pods)):
            continue
        others = ~(nodes.mask_of([name]) | nodes.virtual)
        for candidate in sorted(
            map(sandbox.candidate, pods), key=lambda one: np.negative(one.pod.resources.assumed).tolist()
        ):
            if not isinstance(placement := candidate.place(plan, Terms(later_unit=False), others), Placement):
                break
            plan.make(placement)
            plans.append(Plan(candidate, placement))
        else:
            _empty(sandbox, name, plans)


def consolidate(sandbox: Sandbox) -> None:
    """With the rebalancer's own gate and planner."""
    cluster = sandbox.cluster
    for name in _removable(sandbox):
        planning, pods = Planning(cluster, AnyScheduler(), MOVED, {}, sandbox.now), _to_move(sandbox, name)
        has_room = (spare_nodes.room_under_target(planning.plan)[cluster.nodes.row_of[name]] > 0).all()
        if not (has_room and all(map(sandbox.could_go_elsewhere, pods))) or spare_nodes.objection_to(
            cluster, name, sandbox.now
        ):
            continue
        candidates = [*map(sandbox.candidate, pods)]
        may_all_move = all(
            planning.may_fetch(one.pod, Aim.PRICE) and planning.ways(one, Aim.PRICE) for one in candidates
        )
        if may_all_move and (plans := result_of(Consolidation(cluster).plans_for(planning, name, candidates))):
            _empty(sandbox, name, plans)

"""Plans the deletion costs of a scale-in group, and a policy's surplus, again once their pods have changed."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from extender.features.resource_policy.scale_in import ScaleInGroup, cells_of, costs_of, scale_in_group_of
from extender.features.resource_policy.scale_in_order import Cell
from extender.features.resource_policy.surplus import surplus_of
from extender.runtime.pacing import in_slices
from extender.state import Cluster, Pod, Policy
from extender.state.units.policy import SURPLUS_COST

_INTERVAL = 0.25
_QUIET_SECONDS = 1  # a lost pod's replacement is usually bound by then, and takes its place with one write
_LONGEST_DELAY = 5


class _Plan(NamedTuple):
    cells: dict[str, Cell]  # by UID, as is the next
    costs: dict[str, int]


class CostPlans:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._plans: dict[ScaleInGroup, _Plan] = {}
        self._surplus: dict[Policy, set[str]] = {}  # UIDs
        self._changed: dict[Policy | ScaleInGroup, tuple[float, float]] = {}  # when first, and when last

    def cost_of(self, pod: Pod) -> int | None:
        if self._is_surplus(pod):
            return SURPLUS_COST
        group = scale_in_group_of(self._cluster, pod)
        return self._plans[group].costs.get(pod.uid) if group and group in self._plans else None

    def _is_surplus(self, pod: Pod) -> bool:
        """Until its policy's turn has come, a pod stays as the last leader marked it."""
        policy = self._cluster.policies.governing(pod)
        if policy in self._surplus:
            return pod.uid in self._surplus[policy]
        return pod.unit_annotations.unit_id is not None and pod.unit_annotations.cost == str(SURPLUS_COST)

    def note(self, pod: Pod) -> None:
        """It has come, gone or changed."""
        now = time.monotonic()
        for changed in self._cluster.policies.governing(pod), scale_in_group_of(self._cluster, pod):
            if changed:
                self._changed[changed] = self._changed.get(changed, (now, now))[0], now

    async def run(self, check: Callable[[Pod], None]) -> None:
        """`check` is called for each pod that may have a new cost."""
        valid = self._cluster.policies.valid
        while True:
            await asyncio.sleep(_INTERVAL)
            self._plans = {one: plan for one, plan in self._plans.items() if valid.get(one.policy.key) is one.policy}
            self._surplus = {policy: uids for policy, uids in self._surplus.items() if valid.get(policy.key) is policy}
            async for changed, (first, last) in in_slices(list(self._changed.items())):
                if time.monotonic() >= min(first + _LONGEST_DELAY, last + _QUIET_SECONDS):
                    del self._changed[changed]
                    pods = self._plan(changed) if isinstance(changed, ScaleInGroup) else self._find_surplus(changed)
                    async for pod in in_slices(pods):
                        check(pod)

    def _find_surplus(self, policy: Policy) -> list[Pod]:
        """Returns the pods that have joined or left it."""
        before = self._surplus.get(policy)
        if before is None:
            before = {pod.uid for members in policy.members for pod in members if self._is_surplus(pod)}
        after = self._surplus[policy] = {pod.uid for pod in surplus_of(self._cluster.nodes, policy)}
        moved = [pod for pod in map(self._cluster.pods.get, before ^ after) if pod]
        for pod in moved:
            self.note(pod)
        return moved

    def _plan(self, group: ScaleInGroup) -> list[Pod]:
        cells = {pod: cell for pod, cell in cells_of(self._cluster, group).items() if not self._is_surplus(pod)}
        by_uid, last = {pod.uid: cell for pod, cell in cells.items()}, self._plans.get(group, _Plan({}, {}))
        if by_uid == last.cells:
            return []
        self._plans[group] = _Plan(by_uid, costs_of(group.policy, cells, last.costs))
        if not cells:
            del self._plans[group]
        return list(cells)

"""Makes kube-scheduler try a rejected pod again once our reason has ended.

Left alone, it waits for a cluster event or five minutes. A change to an annotation wakes it at once.
"""

import asyncio
import heapq
import itertools
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache

from extender.kube.client import Write
from extender.kube.pods import pod_touch
from extender.runtime.pacing import in_slices
from extender.runtime.writes import WriteQueue
from extender.scheduling import NoPlace, Placer, Profile, Terms, WhatIf, fit
from extender.scheduling.rejections import MOST_REMEMBERED, Rejection, is_rejected_by_us
from extender.state import Cluster, Pod, compute_class

_INTERVAL = 0.5
_MOST_PER_ROUND = 32
_EXPECTED_BACK_WITHIN = 3  # so long, the room that a touched pod was woken for is not offered to another
_UNSEEN_POD_SECONDS = 30
_REGROUP_SECONDS = 30


class _Touch(NamedTuple):
    at: float
    times: int


class _Queued(NamedTuple):
    place: int
    group: int
    uid: str


def _in_turns(rejections: Iterable[Rejection]) -> list[Rejection]:
    """In kube-scheduler's order, but that within one priority the namespaces take turns."""
    turns = defaultdict[tuple[int, str], Iterator[int]](itertools.count)
    oldest_first = sorted(rejections, key=lambda one: one.pod.created)
    return sorted(oldest_first, key=lambda one: (-one.pod.priority, next(turns[one.pod.priority, one.pod.namespace])))


class Retries:
    def __init__(self, placer: Placer, writes: WriteQueue) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._rejections = placer.rejections
        self._writes = writes
        self._touches: TTLCache[str, _Touch] = TTLCache(MOST_REMEMBERED, 120, time.time)
        self._groups: list[list[_Queued]] = []
        self._signatures: dict[Pod, Hashable] = {}
        self._era: Hashable = None  # the groups hold for one
        self._grouped_version = 0

    async def run(self) -> None:
        await self._recall_rejections()
        while True:
            await asyncio.sleep(_INTERVAL)
            await self._regroup()
            await self._wake()

    async def _recall_rejections(self) -> None:
        """Pods that a previous process refused carry our reasons in their condition."""
        async for pod in in_slices(list(self._cluster.pending.values())):
            if pod.uid not in self._rejections.by_uid and is_rejected_by_us(pod):
                self._rejections.remember(pod, fit.feasible_rows(self._cluster, pod), time.time())

    async def _regroup(self) -> None:
        """Pods that get the same answer, so that an idle round asks once for them all."""
        cluster, rejections, now = self._cluster, self._rejections, time.time()
        era = cluster.policies.version, now // _REGROUP_SECONDS
        if (era, rejections.version) == (self._era, self._grouped_version):
            return
        known, self._signatures = self._signatures if era == self._era else {}, {}
        self._era, self._grouped_version = era, rejections.version
        groups: dict[Hashable, list[tuple[int, str]]] = {}
        async for place, rejection in in_slices(enumerate(_in_turns(rejections.by_uid.values()))):
            pod, uid = rejection.pod, rejection.pod.uid
            if uid in cluster.reservations.open:  # room may be held for it alone
                groups[uid] = [(place, uid)]
            elif uid in cluster.pending or (uid not in cluster.pods and now < rejection.at + _UNSEEN_POD_SECONDS):
                signature = self._signatures[pod] = known.get(pod) or _equivalence_group(cluster, pod)
                groups.setdefault((signature, rejection.history, rejection.feasible_bits), []).append((place, uid))
            elif rejections.by_uid.get(uid) is rejection:
                del rejections.by_uid[uid]
        self._groups = [
            [_Queued(place, number, uid) for place, uid in one] for number, one in enumerate(groups.values())
        ]

    def _is_due(self, rejection: Rejection, now: float) -> bool:
        """Once for each rejection, and ever more slowly for a pod that keeps coming back."""
        touch = self._touches.get(rejection.pod.uid)
        return touch is None or (rejection.at > touch.at and now >= touch.at + min(2 ** (touch.times - 1), 30))

    def _waiting_pod(self, rejection: Rejection, now: float) -> Pod | None:
        """None if it is not to be woken now."""
        uid = rejection.pod.uid
        pod, touch = self._cluster.pending.get(uid), self._touches.get(uid)
        is_awaited = touch is not None and now < touch.at + _EXPECTED_BACK_WITHIN
        is_rejected = pod is not None and not pod.terminating and uid in self._rejections.by_uid
        return pod if is_rejected and (is_awaited or self._is_due(rejection, now)) else None

    async def _wake(self) -> None:
        """Touch as many as would pass together. Waits end first for a group's oldest, so a rejection ends it."""
        plan, ended, touched = WhatIf(self._cluster, time.time()), set[int](), 0

        def members(number: int) -> Iterator[_Queued]:
            return itertools.takewhile(lambda _: number not in ended, self._groups[number])

        async for _, number, uid in in_slices(heapq.merge(*map(members, range(len(self._groups))))):
            now, rejection = time.time(), self._rejections.by_uid.get(uid)
            if rejection is None or (pod := self._waiting_pod(rejection, now)) is None:
                continue
            context = self._placer.context_of(pod, self._rejections.next_feasible(rejection), now, plan.trials)
            if isinstance(placement := plan.place_in(context, Terms()), NoPlace):
                ended.add(number)
                continue
            if context.own_reservation is None:
                plan.make(placement)
            if self._is_due(rejection, now):
                self._touches[uid] = _Touch(now, self._touches.get(uid, _Touch(0, 0)).times + 1)
                self._writes.add("retry", f"{pod.namespace}/{uid}", partial(self._touch, uid), urgent=True)
                if (touched := touched + 1) == _MOST_PER_ROUND:
                    return

    async def _touch(self, uid: str) -> Write | None:
        pod = self._cluster.pending.get(uid)
        return pod_touch(pod) if pod and uid in self._rejections.by_uid else None


def _equivalence_group(cluster: Cluster, pod: Pod) -> Hashable:
    """All of a pod that a rejection can rest on, but for its age."""
    policy = cluster.policies.governing(pod)
    assignment = policy and (policy, policy.group(pod), compute_class(pod.labels), pod.revision)
    own = pod.namespace, pod.workload, pod.priority, id(pod.resources), pod.needs_ip
    return own, pod.spec.reach, assignment, *(one.signature(pod) for one in cluster[Profile].plugins)

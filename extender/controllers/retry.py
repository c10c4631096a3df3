"""Makes kube-scheduler try a refused pod again once our reason has ended.

Left alone, it waits for a cluster event or five minutes. A change to an annotation wakes it at once.
"""

import asyncio
import time
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache

from extender.cluster.claims import Claim
from extender.cluster.pods import Pod
from extender.config import SAMPLED_SUFFIX
from extender.controllers.writes import WriteQueue
from extender.jit import Ints
from extender.kube.client import Write
from extender.kube.pods import pod_patch
from extender.pacing import in_slices
from extender.placement import fit
from extender.placement.placer import Placer, Refusal
from extender.placement.verdict import VERDICTS

RETRY_ANNOTATION = "scheduler-extender/retry"

_INTERVAL = 0.5
_MOST_PER_ROUND = 32
_EXPECTED_BACK_WITHIN = 3  # so long, the room that a touched pod was woken for is not offered to another
_UNSEEN_POD_SECONDS = 30


class _Touch(NamedTuple):
    at: float
    times: int


class Retries:
    def __init__(self, placer: Placer, writes: WriteQueue) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._writes = writes
        self._touches: TTLCache[str, _Touch] = TTLCache(20_000, 120)

    async def run(self) -> None:
        await self._recall_refusals()
        while True:
            await asyncio.sleep(_INTERVAL)
            self._wake(await self._hopefuls())

    async def _recall_refusals(self) -> None:
        """Pods that a previous process refused carry our reasons in their condition."""
        reasons = {verdict.reason for verdict in VERDICTS.values()}
        async for pod in in_slices(list(self._cluster.pending.values())):
            message = pod.pending.unschedulable_message if pod.pending else ""
            if pod.uid not in self._placer.refusals and any(reason in message for reason in reasons):
                self._placer.remember_refusal(pod, fit.feasible_rows(self._cluster, pod), time.time())

    def _rows(self, pod: Pod, refusal: Refusal) -> Ints:
        is_sampled = pod.spec.scheduler_name.endswith(SAMPLED_SUFFIX)  # its next sample will be another one
        return fit.feasible_rows(self._cluster, pod) if is_sampled else self._placer.offer_of(refusal)

    def _is_due(self, refusal: Refusal, now: float) -> bool:
        """Once for each refusal, and ever more slowly for a pod that keeps coming back."""
        touch = self._touches.get(refusal.pod.uid)
        return touch is None or (refusal.at > touch.at and now >= touch.at + min(2 ** (touch.times - 1), 30))

    async def _hopefuls(self) -> list[Pod]:
        """Refused pods that would each pass now, in the order in which kube-scheduler would take them."""
        hopefuls: list[Pod] = []
        hopeless: set[Hashable] = set()
        refusals = sorted(self._placer.refusals.values(), key=lambda one: (-one.pod.priority, one.pod.created))
        async for refusal in in_slices(refusals):
            now, uid = time.time(), refusal.pod.uid
            pod = self._cluster.pending.get(uid)
            if pod is None or pod.terminating:
                if uid in self._cluster.pods or now > refusal.at + _UNSEEN_POD_SECONDS:
                    self._placer.refusals.pop(uid, None)
                continue
            is_awaited = uid in self._touches and now < self._touches[uid].at + _EXPECTED_BACK_WITHIN
            if len(hopefuls) == _MOST_PER_ROUND or not (is_awaited or self._is_due(refusal, now)):
                continue
            likeness = _likeness(pod, refusal)
            if likeness not in hopeless:
                if self._placer.consider(pod, self._rows(pod, refusal), now).is_refused:
                    hopeless.add(likeness)
                else:
                    hopefuls.append(pod)
        return hopefuls

    def _wake(self, hopefuls: list[Pod]) -> None:
        """Touch as many as would pass together."""
        now, trials = time.time(), list[Claim]()
        for pod in hopefuls:
            refusal = self._placer.refusals.get(pod.uid)
            if refusal is None or pod.uid in self._cluster.claims.open:
                continue
            evaluation = self._placer.consider(pod, self._rows(pod, refusal), now, trials)
            if not evaluation.is_refused:
                best = evaluation.ranking.rows[evaluation.ranking.best(1)]
                trials.append(Claim(pod, best, evaluation.choice.seat, evaluation.view.load, now))
                if self._is_due(refusal, now):
                    self._touches[pod.uid] = _Touch(now, self._touches.get(pod.uid, _Touch(0, 0)).times + 1)
                    self._writes.add("retry", pod.uid, partial(self._touch, pod.uid), urgent=True)

    def _touch(self, uid: str) -> Write | None:
        pod = self._cluster.pending.get(uid)
        return pod_patch(pod, annotations={RETRY_ANNOTATION: f"{time.time():.3f}"}) if pod else None


def _likeness(pod: Pod, refusal: Refusal) -> Hashable:
    """Pods alike in this get the same answer, and the oldest, whose waits end first, is asked first."""
    own = pod.workload, pod.namespace, id(pod.labels), id(pod.demand), pod.needs_ip, *pod.spec.pvc_names
    return own, refusal.history, refusal.offer_bits.tobytes()

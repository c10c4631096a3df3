"""Keeps claims in step with what the cluster shows of a pending pod's node: its nomination, or its new volume."""

import numpy as np

from extender.kube import objects
from extender.state.nodes.nodes import Nodes
from extender.state.nodes.rows import UNKNOWN
from extender.state.pods.pods import Pod
from extender.state.reservations.claims import Claim, Claims, Stage
from extender.state.units.policies import Policies
from extender.state.units.policy import Seat
from extender.state.volumes.pvcs import Pvcs

_LATEST_WATCH = 60


class Holds:
    def __init__(self, claims: Claims, nodes: Nodes, policies: Policies, pending: dict[str, Pod], pvcs: Pvcs) -> None:
        self._claims = claims
        self._nodes = nodes
        self._policies = policies
        self._pending = pending
        self._pvcs = pvcs

    def _nominated_row(self, uid: str) -> int:
        pod = self._pending.get(uid)
        return self._nodes.row_of.get(pod.nominated_node, UNKNOWN) if pod and not pod.terminating else UNKNOWN

    def _volume_row(self, pod: Pod) -> int:
        return self._nodes.row_of.get(self._pvcs.node_of(pod), UNKNOWN)

    def is_awaited(self, claim: Claim) -> bool:
        """Whether kube-scheduler is still getting the node ready for the pod."""
        return claim.stage is Stage.CHOSEN and bool(self._volume_row(claim.pod) or self._nominated_row(claim.pod.uid))

    def recall(self, pod: Pod, now: float) -> None:
        """For a pod that another process may have placed."""
        if pod.uid not in self._claims.open and not pod.terminating:
            if row := self._volume_row(pod):
                self._hold(pod, row, Stage.CHOSEN, now)
            else:
                self.follow_nomination(pod, now)

    def follow_nomination(self, pod: Pod, now: float) -> None:
        if row := self._nominated_row(pod.uid):
            claim = self._claims.open.get(pod.uid)
            if claim is None:
                self._hold(pod, row, Stage.NOMINATED, now)
            elif claim.stage is Stage.NOMINATED and not self._is_news_late(claim, now):
                self._move(claim, row, Stage.NOMINATED)
            elif claim.stage is Stage.OFFERED and row in claim.rows:
                self._move(claim, row, Stage.CHOSEN)

    def follow_volumes(self, claim: Claim) -> None:
        row = self._volume_row(claim.pod)
        if row and (claim.stage is Stage.CHOSEN or (claim.stage is Stage.OFFERED and row in claim.rows)):
            self._move(claim, row, Stage.CHOSEN)

    def set_pvc(self, pvc: objects.PersistentVolumeClaim) -> None:
        if self._pvcs.set_pvc(pvc):
            for claim in list(self._claims.open.values()):
                self.follow_volumes(claim)

    def advance(self, now: float) -> None:
        """Once its own time is up, a nominated claim follows the pod's nomination, or ends."""
        for claim in [claim for claim in self._claims.nominated.values() if claim.lasts_until <= now]:
            if self._is_news_late(claim, now):
                continue
            if row := self._nominated_row(claim.pod.uid):
                self._move(claim, row, Stage.NOMINATED)
            else:
                self._claims.release(claim.pod.uid)

    def _is_news_late(self, claim: Claim, now: float) -> bool:
        """kube-scheduler writes on a pod for which it has preempted, so a watch that shows no write is behind."""
        known, version = self._pending.get(claim.pod.uid), claim.pod.version
        has_news = known is not None and not objects.has_reached(version, known.version)
        return bool(claim.victims and version) and not has_news and now < claim.lasts_until + _LATEST_WATCH

    def reseat(self, namespace: str) -> None:
        for claim in [claim for claim in self._claims.open.values() if claim.pod.namespace == namespace]:
            self._claims.change(claim, claim.stage, claim.rows, self._seat(claim.pod, int(claim.rows[0]), claim.seat))

    def _seat(self, pod: Pod, row: int, earlier: Seat | None) -> Seat | None:
        if (policy := self._policies.governing(pod)) is None:
            return None
        on_node = self._policies.units_on(policy, row)
        kept = (index for index in on_node if earlier and policy.stamps[index] == earlier.stamp)
        index = next(kept, policy.first_with_room(on_node, pod))
        return None if index is None else policy.seats[index]

    def _hold(self, pod: Pod, row: int, stage: Stage, now: float) -> None:
        self._claims.put(Claim(pod, np.array([row]), self._seat(pod, row, None), pod.demand.estimate, now, stage))

    def _move(self, claim: Claim, row: int, stage: Stage) -> None:
        if (claim.stage, len(claim.rows), claim.rows[0]) != (stage, 1, row):
            self._claims.change(claim, stage, np.array([row]), self._seat(claim.pod, row, claim.seat))

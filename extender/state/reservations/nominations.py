"""Keeps reservations in step with what the cluster shows of a pending pod's node: its nomination, or its new volume."""

from dataclasses import dataclass

import numpy as np

from extender.kube import objects
from extender.state.nodes.nodes import Nodes
from extender.state.nodes.rows import UNKNOWN
from extender.state.pods.pods import Pod
from extender.state.reservations.reservations import Reservation, Reservations, Stage
from extender.state.units.policies import Policies
from extender.state.units.policy import PolicyUnit
from extender.state.volumes.pvcs import Pvcs

_LATEST_WATCH = 60


@dataclass
class NominationTracker:
    _reservations: Reservations
    _nodes: Nodes
    _policies: Policies
    _pending: dict[str, Pod]
    _pvcs: Pvcs

    def _nominated_row(self, uid: str) -> int:
        pod = self._pending.get(uid)
        return self._nodes.row_of.get(pod.nominated_node, UNKNOWN) if pod and not pod.terminating else UNKNOWN

    def _volume_row(self, pod: Pod) -> int:
        return self._nodes.row_of.get(self._pvcs.node_of(pod), UNKNOWN)

    def is_awaited(self, reservation: Reservation) -> bool:
        """Whether kube-scheduler is still getting the node ready for the pod."""
        pod = reservation.pod
        return reservation.stage is Stage.CHOSEN and bool(self._volume_row(pod) or self._nominated_row(pod.uid))

    def recall(self, pod: Pod, now: float) -> None:
        """For a pod that another process may have placed."""
        if pod.uid not in self._reservations.open and not pod.terminating:
            if row := self._volume_row(pod):
                self._hold(pod, row, Stage.CHOSEN, now)
            else:
                self.follow_nomination(pod, now)

    def follow_nomination(self, pod: Pod, now: float) -> None:
        if row := self._nominated_row(pod.uid):
            reservation = self._reservations.open.get(pod.uid)
            if reservation is None:
                self._hold(pod, row, Stage.NOMINATED, now)
            elif reservation.stage is Stage.NOMINATED and not self._is_news_late(reservation, now):
                self._move(reservation, row, Stage.NOMINATED)
            elif reservation.stage is Stage.OFFERED and row in reservation.rows:
                self._move(reservation, row, Stage.CHOSEN)

    def follow_volumes(self, reservation: Reservation) -> None:
        row, stage = self._volume_row(reservation.pod), reservation.stage
        if row and (stage is Stage.CHOSEN or (stage is Stage.OFFERED and row in reservation.rows)):
            self._move(reservation, row, Stage.CHOSEN)

    def set_pvc(self, pvc: objects.PersistentVolumeClaim) -> None:
        if self._pvcs.set_pvc(pvc):
            for reservation in list(self._reservations.open.values()):
                self.follow_volumes(reservation)

    def advance(self, now: float) -> None:
        """Once its own time is up, a nominated reservation follows the pod's nomination, or ends."""
        for reservation in [one for one in self._reservations.nominated.values() if one.lasts_until <= now]:
            if self._is_news_late(reservation, now):
                continue
            if row := self._nominated_row(reservation.pod.uid):
                self._move(reservation, row, Stage.NOMINATED)
            else:
                self._reservations.release(reservation.pod.uid)

    def _is_news_late(self, reservation: Reservation, now: float) -> bool:
        """kube-scheduler writes on a pod for which it has preempted, so a watch that shows no write is behind."""
        known, version = self._pending.get(reservation.pod.uid), reservation.pod.version
        has_news = known is not None and not objects.has_reached(version, known.version)
        return bool(reservation.victims and version) and not has_news and now < reservation.lasts_until + _LATEST_WATCH

    def reassign(self, namespaces: set[str]) -> None:
        for reservation in [one for one in self._reservations.open.values() if one.pod.namespace in namespaces]:
            unit = self._unit_for(reservation.pod, int(reservation.rows[0]), reservation.unit)
            self._reservations.change(reservation, reservation.stage, reservation.rows, unit)

    def _unit_for(self, pod: Pod, row: int, earlier: PolicyUnit | None) -> PolicyUnit | None:
        if (policy := self._policies.governing(pod)) is None:
            return None
        on_node = self._policies.units_on(policy, row)
        kept = (index for index in on_node if earlier and policy.unit_ids[index] == earlier.unit_id)
        index = next(kept, policy.first_with_room(on_node, pod))
        return None if index is None else policy.units[index]

    def _hold(self, pod: Pod, row: int, stage: Stage, now: float) -> None:
        unit = self._unit_for(pod, row, None)
        self._reservations.put(Reservation(pod, np.array([row]), unit, pod.resources.estimate, now, stage))

    def _move(self, reservation: Reservation, row: int, stage: Stage) -> None:
        if (reservation.stage, len(reservation.rows), reservation.rows[0]) != (stage, 1, row):
            unit = self._unit_for(reservation.pod, row, reservation.unit)
            self._reservations.change(reservation, stage, np.array([row]), unit)

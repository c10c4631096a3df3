"""Nodes with a PreferNoSchedule taint that the pod does not tolerate come last."""

from typing import ClassVar, Self

import msgspec

from extender.base.jit import Floats, Ints
from extender.kube.objects import Toleration
from extender.scheduling.view import View

_EFFECT = "PreferNoSchedule"


class SoftTaints(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "taints"
    follows_claims: ClassVar[bool] = False

    tolerations: tuple[Toleration, ...]

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        is_in_use = any(taint.startswith(_EFFECT) for taint in view.cluster.nodes.taints.values)
        return cls(view.pod.spec.tolerations) if is_in_use else None

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        costs[:] = view.cluster.nodes.untolerated(self.tolerations, _EFFECT).take(rows)

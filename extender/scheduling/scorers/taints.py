"""Nodes with a PreferNoSchedule taint that the pod does not tolerate come last."""

from typing import Self

from extender.base.jit import Floats, Ints
from extender.kube.objects import Toleration
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Scorer

_EFFECT = "PreferNoSchedule"


class SoftTaints(Scorer, frozen=True):
    name = "taints"

    tolerations: tuple[Toleration, ...]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        is_in_use = any(taint.startswith(_EFFECT) for taint in context.cluster.nodes.taints.values)
        return cls(context.pod.spec.tolerations) if is_in_use else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        costs[:] = context.cluster.nodes.untolerated(self.tolerations, _EFFECT).take(rows)

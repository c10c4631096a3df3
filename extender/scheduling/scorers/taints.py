"""TaintToleration: the fewer PreferNoSchedule taints that the pod does not tolerate, the better."""

from typing import Self

from extender.base.jit import Ints
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import ScorePlugin

_EFFECT = "PreferNoSchedule"


class TaintToleration(ScorePlugin, frozen=True):
    name = "taints"
    plugin = "TaintToleration"

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if any(taint.startswith(_EFFECT) for taint in context.cluster.nodes.taints.values) else None

    def normalized(self, context: SchedulingContext, rows: Ints) -> Ints:
        counts = context.cluster.nodes.count_untolerated(context.pod.spec.tolerations, _EFFECT).take(rows)
        return 100 - 100 * counts // max(int(counts.max()), 1)

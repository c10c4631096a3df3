"""A node whose pods fail to get an IP looks idle, and would draw every new pod. It comes last among equals.

That holds from the first failure, before any limit is learnt, and for namespaces that a limit does not bind.
"""

from typing import Self

from extender.base.jit import Floats, Ints
from extender.features.ips.columns import NodeIps
from extender.features.ips.limit import ANYONE, code_of
from extender.features.ips.limits import IpLimits
from extender.scheduling import SchedulingContext, Scorer
from extender.state import POSSIBLE


class FailingSandboxes(Scorer, frozen=True):
    name = "pods that got no IP"
    shuns = True

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if context.pod.needs_ip and context.cluster[IpLimits].events.has_doubts else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        ips = context.cluster[NodeIps]
        pods = ips.used[rows] + context.reserved.ips[rows, POSSIBLE]
        is_shunned = ips.has_doubt[rows] & (pods >= ips.trusted[rows])
        doubters = ips.doubted_by[rows]
        is_hearsay = is_shunned & (doubters != ANYONE) & (doubters != code_of([context.pod.namespace]))
        if 2 * is_hearsay.sum() > len(rows):  # one namespace must not herd the others' pods onto a few nodes
            is_shunned &= ~is_hearsay
        costs[:] = is_shunned

"""No pod takes a node above its load thresholds, while another node would do."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, FloatCube, Floats, FloatTable, Ints, kernel, unsigned
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.config import RESOURCES
from extender.state.pods.demand import Load
from extender.state.reservations.claims import LIKELY, POSSIBLE

HOT = verdict(Severity.SOFT, "load", "node(s) were above the load threshold")
CLAIMED_HOT = verdict(Severity.CLAIMED, "load", HOT.reason)
MAYBE_HOT = verdict(Severity.MAYBE_SOFT, "load", HOT.reason)
_CODES = HOT.code, CLAIMED_HOT.code, MAYBE_HOT.code

_MOST_OWN_SHARE = 0.5  # of a threshold: however large a pod looks, it never rules out an idle node


@kernel
def _judge(
    rows: Ints,
    fresh_after: float,
    read_at: Floats,
    measured: FloatTable,
    unreported: FloatTable,
    claimed: FloatCube,
    limits: FloatTable,
    load: Load,
    codes: tuple[int, int, int],
    verdicts: Bytes,
) -> None:
    hot, claimed_hot, maybe_hot = codes
    for offer in range(len(rows)):
        row, code = unsigned(rows[offer]), 0
        for resource in range(2):
            limit = limits[row, resource]
            own = min(load[resource], _MOST_OWN_SHARE * limit)
            room = limit - measured[row, resource] - unreported[row, resource] - own
            code = max(
                code,
                (room <= 0) * hot,
                (room <= claimed[row, LIKELY, resource]) * claimed_hot,
                (room <= claimed[row, POSSIBLE, resource]) * maybe_hot,
            )
        verdicts[offer] = max(verdicts[offer], code * (read_at[row] > fresh_after))


class Thresholds(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = True
    verdicts: ClassVar[tuple[Verdict, ...]] = HOT, CLAIMED_HOT, MAYBE_HOT

    load: Load

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls(view.load) if view.cluster.nodes.has_had_thresholds and not view.pod.is_daemon else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        usage = view.cluster.usage
        _judge(
            view.rows,
            usage.fresh_after(view.now),
            usage.read_at,
            usage.measured,
            usage.unreported,
            view.claimed.load,
            view.cluster.nodes.load_limits,
            self.load,
            _CODES,
            verdicts,
        )

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        nodes, usage = view.cluster.nodes, view.cluster.usage
        load = usage.measured[row] + usage.unreported[row] + view.claimed.load[row, LIKELY] + self.load
        limits = zip(RESOURCES, 100 * load / np.maximum(nodes.size[row], 1), nodes.thresholds[row], strict=True)
        over = (f"{name} {used:.0f}% with the pod, limit {most:g}%" for name, used, most in limits if 0 < most < used)
        return Detail(", ".join(over), "let the node cool, or raise load.thresholds")

"""No pod takes a node above its load thresholds, while another node would do."""

from typing import Annotated, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, FloatCube, FloatTable, Ints, kernel, unsigned
from extender.features.load.config import LoadConfig
from extender.kube import objects
from extender.scheduling import Detail, Rule, SchedulingContext, Severity, Status
from extender.scheduling.status import status
from extender.state import LIKELY, POSSIBLE, RESOURCES, UNKNOWN, Cluster, Load, UsageColumns

HOT = status(Severity.SOFT, "load", "node(s) were above the load threshold")
RESERVED_HOT = status(Severity.RESERVED, "load", HOT.reason, wins_ties=True)
MAYBE_HOT = status(Severity.MAYBE_SOFT, "load", HOT.reason, wins_ties=True)
THRESHOLDS_ANNOTATION = "scheduling.koordinator.sh/usage-thresholds"
_Codes = tuple[int, int, int]
_CODES = HOT.code, RESERVED_HOT.code, MAYBE_HOT.code

_MOST_OWN_SHARE = 0.5  # of a threshold: however large a pod looks, it never rules out an idle node


class _Thresholds(objects.Struct):
    usage_thresholds: dict[str, Annotated[float, msgspec.Meta(ge=0, le=100)]] = {}


class NodeThresholds:
    def __init__(self, cluster: Cluster) -> None:
        self._nodes, self._usual = cluster.nodes, cluster.config[LoadConfig].thresholds
        self.percent = np.zeros((cluster.rows.capacity, 2))
        self.limits = np.zeros((cluster.rows.capacity, 2))  # the load from which a node is rejected
        self.is_any_set = False
        cluster.rows.keep(self)
        cluster.rows.taken.subscribe(self._reset)
        cluster.node_set.subscribe(self._set_node)
        cluster.node_removed.subscribe(lambda name: self._reset(self._nodes.row_of.get(name, UNKNOWN)))
        self._reset(UNKNOWN)

    def _reset(self, row: int) -> None:
        self.percent[row], self.limits[row] = 0, np.inf

    def _set_node(self, node: objects.Node, _now: float, errors: list[str]) -> None:
        row, own = self._nodes.row_of[node.metadata.name], {}
        if (text := node.metadata.annotations.get(THRESHOLDS_ANNOTATION)) is not None:
            try:
                own = msgspec.json.decode(text, type=_Thresholds).usage_thresholds
            except (ValueError, RecursionError) as error:
                errors.append(f"annotation {THRESHOLDS_ANNOTATION} is ignored: {error}")
        self._reset(row)
        for index, resource in enumerate(RESOURCES):
            percent = self.percent[row, index] = (own or self._usual).get(resource, 0)
            if percent and (size := self._nodes.size[row, index]):  # Koordinator rounds to a whole percent
                self.limits[row, index], self.is_any_set = (int(percent) + 0.5) / 100 * size, True


@kernel
def _filter(
    rows: Ints, usage: UsageColumns, reserved: FloatCube, limits: FloatTable, load: Load, codes: _Codes, statuses: Bytes
) -> None:
    fresh_after, read_at, measured, unreported = usage
    hot, reserved_hot, maybe_hot = codes
    for index in range(len(rows)):
        row, code = unsigned(rows[index]), 0
        for resource in range(2):
            limit = limits[row, resource]
            own = min(load[resource], _MOST_OWN_SHARE * limit)
            room = limit - measured[row, resource] - unreported[row, resource] - own
            code = max(
                code,
                (room <= 0) * hot,
                (room <= reserved[row, LIKELY, resource]) * reserved_hot,
                (room <= reserved[row, POSSIBLE, resource]) * maybe_hot,
            )
        statuses[index] = max(statuses[index], code * (read_at[row] > fresh_after))


class Thresholds(Rule, frozen=True):
    relaxes = True
    statuses = HOT, RESERVED_HOT, MAYBE_HOT

    load: Load

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls(context.load) if context.cluster[NodeThresholds].is_any_set and not context.pod.is_daemon else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        usage, limits = context.cluster.usage.columns(context.now), context.cluster[NodeThresholds].limits
        _filter(context.rows, usage, context.reserved.load, limits, self.load, _CODES, statuses)

    def explain(self, context: SchedulingContext, status: Status, row: int) -> Detail:
        nodes, usage, thresholds = context.cluster.nodes, context.cluster.usage, context.cluster[NodeThresholds]
        load = usage.measured[row] + usage.unreported[row] + context.reserved.load[row, LIKELY] + self.load
        limits = zip(RESOURCES, 100 * load / np.maximum(nodes.size[row], 1), thresholds.percent[row], strict=True)
        over = (f"{name} {used:.0f}% with the pod, limit {most:g}%" for name, used, most in limits if 0 < most < used)
        return Detail(", ".join(over), "let the node cool, or raise load.thresholds")

"""Which compute classes a virtual node cannot supply, by its own word or from our experience."""

from collections.abc import Mapping

from extender.state.config import PolicyConfig
from extender.state.nodes.nodes import Nodes
from extender.state.pods.pods import Pod
from extender.state.units.policy_spec import CLASS_DEFAULTS


def compute_class(labels: Mapping[str, str]) -> str:
    """Such as `general-purpose/default`."""
    return "/".join(labels.get(key, default) for key, default in CLASS_DEFAULTS.items())


class Inventory:
    def __init__(self, config: PolicyConfig, nodes: Nodes) -> None:
        self._config = config
        self._nodes = nodes
        self._starting: dict[str, Pod] = {}
        self._out_until: dict[tuple[str, str], float] = {}  # by node name and class

    def _mark(self, pod: Pod, noticed: float) -> None:
        key = pod.node, compute_class(pod.labels)
        self._out_until[key] = max(self._out_until.get(key, 0), noticed + self._config.out_of_stock_for)

    def observe(self, pod: Pod, was_known: bool, now: float) -> None:
        """Marks are dated from the pod's own times where possible, so a restart finds the same ones."""
        row = self._nodes.row_of.get(pod.node)
        if row is None or not self._nodes.virtual[row] or pod.started or pod.terminating:
            return
        if pod.failed:
            self._mark(pod, now if was_known else pod.placed_at)
        else:
            self._starting[pod.uid] = pod

    def forget(self, pod: Pod) -> None:
        self._starting.pop(pod.uid, None)

    def advance(self, now: float) -> None:
        timeout = self._config.start_timeout
        for pod in [pod for pod in self._starting.values() if pod.placed_at + timeout <= now]:
            self._mark(self._starting.pop(pod.uid), pod.placed_at + timeout)
        self._out_until = {key: until for key, until in self._out_until.items() if until > now}

    def rows_without(self, pod_labels: Mapping[str, str], unit_labels: Mapping[str, str], now: float) -> list[int]:
        """The nodes that lack the class that the pod would have in the unit."""
        if not (self._out_until or self._nodes.out_of_stock):
            return []
        wanted = compute_class({**pod_labels, **unit_labels})
        spellings = {"*", wanted, wanted.partition("/")[0]}
        row_of = self._nodes.row_of
        marked = (node for (node, one), until in self._out_until.items() if one == wanted and until > now)
        declared = [row for row, classes in self._nodes.out_of_stock.items() if classes & spellings]
        return declared + [row_of[node] for node in marked if node in row_of]

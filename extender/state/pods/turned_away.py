"""The nodes whose kubelet has lately failed a pod in place of starting it, as with `OutOfcpu`."""

from cachetools import LRUCache

from extender.state.pods.pods import Pod, Workload

REMEMBERED_SECONDS = 600
_MOST_KEPT = 1000
_OF_THE_NODE = "OutOf", "Evicted"  # how the reasons begin that another pod would meet too


class TurnedAway:
    """It tells nothing to another namespace, as anyone can make a pod that a kubelet rejects."""

    def __init__(self) -> None:
        self._until: LRUCache[Workload | str, dict[str, float]] = LRUCache(_MOST_KEPT)

    def note(self, pod: Pod, now: float) -> None:
        """Failed pods linger, so one counts from its binding."""
        until = min(pod.placed_at or now, now) + REMEMBERED_SECONDS
        if pod.workload:
            self._extend(pod.workload, pod.node, until, now)
        if pod.turned_away_for.startswith(_OF_THE_NODE):
            self._extend(pod.namespace, pod.node, until, now)

    def _extend(self, whom: Workload | str, node: str, until: float, now: float) -> None:
        if until > (known := self.of(whom, now)).get(node, now):
            self._until[whom] = known | {node: until}

    def of(self, whom: Workload | str | None, now: float) -> dict[str, float]:
        """For a workload or a namespace: by node, until when it counts."""
        known = self._until.get(whom, {}) if whom else {}
        return {node: until for node, until in known.items() if until > now}

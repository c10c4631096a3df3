"""The nodes whose kubelet has lately failed a pod in place of starting it, as with `OutOfcpu`."""

from cachetools import LRUCache

from extender.state.pods.pods import Pod

REMEMBERED_SECONDS = 600
_MOST_NAMESPACES = 1000


class TurnedAway:
    """Each namespace has its own list, as anyone can make a pod that a kubelet rejects."""

    def __init__(self) -> None:
        self._until: LRUCache[str, dict[str, float]] = LRUCache(_MOST_NAMESPACES)  # by namespace and node

    def note(self, pod: Pod, now: float) -> None:
        """Failed pods linger, so one counts from its binding."""
        until, known = min(pod.placed_at or now, now) + REMEMBERED_SECONDS, self.of(pod.namespace, now)
        if until > known.get(pod.node, now):
            self._until[pod.namespace] = known | {pod.node: until}

    def of(self, namespace: str, now: float) -> dict[str, float]:
        """By node, until when it counts."""
        return {node: until for node, until in self._until.get(namespace, {}).items() if until > now}

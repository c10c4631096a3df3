"""A node's own condition and annotation: Terway's by default, or whichever the config names."""

from extender.features.ips.config import IpConfig
from extender.features.ips.limit import Limit
from extender.kube import objects

OUR_REASON = "CountedBySchedulerExtender"  # on a condition that we publish, which is no evidence of anything


def limit_of(node: objects.Node, config: IpConfig) -> Limit | None:
    """Raises ValueError."""
    condition = objects.condition(node.status.conditions, config.condition)
    if condition.reason != OUR_REASON and (condition.holds if config.condition_bad_value else condition.fails):
        return Limit(0, f"{config.condition}={condition.status}", is_shortage=True)
    if (text := node.metadata.annotations.get(key := config.capacity_annotation)) is None:
        return None
    if not (text.strip().isdecimal() and len(text.strip()) < 12):
        raise ValueError(f"annotation {key} is ignored: expected a whole number, got {text.strip()!r:.60}")
    return Limit(int(text), f"annotation {key}")

"""The feeds by which every replica and tool knows whether an autoscaler runs."""

from typing import Any

from extender.cluster.state import Cluster
from extender.sources.feed import Feed


def sign_feeds(cluster: Cluster) -> list[Feed[Any]]:
    return []

"""The keys of `rebalance` that hold for every move."""

from typing import Annotated

from pydantic import Field

from extender.base.documents import Model
from extender.base.values import Duration, Name


class Namespaces(Model):
    include: tuple[Name, ...] = ()  # pods are moved only in these; empty means all
    exclude: tuple[Name, ...] = ("kube-system",)  # no pod is moved in these


class MovesConfig(Model):
    dry_run: bool = False  # evict no pod, and record `WouldRebalance` events
    max_per_node: Annotated[int, Field(ge=1)] = 2  # evictions from one node in a round
    max_per_workload: Annotated[int, Field(ge=1)] = 1  # evictions from one workload in a round
    max_per_round: Annotated[int, Field(ge=1)] = 10  # all evictions in a round
    evict_empty_dir: bool = False  # move pods with an emptyDir too, which loses its files
    replacement_grace: Duration = 3600  # a replacement is not evicted for this long
    namespaces: Namespaces = Namespaces()

"""The keys of `rebalance` that hold for every move."""

from typing import Annotated

from pydantic import Field

from extender.base.documents import Model
from extender.base.values import Duration, Name


class Namespaces(Model):
    include: tuple[Name, ...] = ()
    exclude: tuple[Name, ...] = ("kube-system",)


class MovesConfig(Model):
    dry_run: bool = False
    max_per_node: Annotated[int, Field(ge=1)] = 2
    max_per_workload: Annotated[int, Field(ge=1)] = 1
    max_per_round: Annotated[int, Field(ge=1)] = 10
    evict_empty_dir: bool = False
    replacement_grace: Duration = 3600
    namespaces: Namespaces = Namespaces()

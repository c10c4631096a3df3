"""The keys of `rebalance` that hold for every move."""

from typing import Annotated

from pydantic import Field

from extender.base.documents import Model
from extender.base.values import Duration, Name, Period

_Most = Annotated[int, Field(ge=1)]


class Namespaces(Model):
    include: tuple[Name, ...] = ()  # pods are moved only in these; empty means all
    exclude: tuple[Name, ...] = ("kube-system",)  # no pod is moved in these


class MovesConfig(Model):
    dry_run: bool = False  # move no pod, and record `WouldRebalance` events
    replace_first: bool = True  # where a Deployment allows a surge, evict only once the replacement is available
    replacement_timeout: Period = 600  # a move is undone if its replacement is not ready by then
    max_per_node: _Most | None = None  # moves from one node in a round; unset, 2 from a hot node
    max_per_workload: _Most | None = None  # moves of one workload at once; unset, its `maxSurge` or budget, else 1
    max_per_round: _Most = 10  # all moves in a round
    evict_empty_dir: bool = False  # move pods with an emptyDir too, which loses its files
    replacement_grace: Duration = 3600  # a replacement is not evicted for this long
    namespaces: Namespaces = Namespaces()

"""What a feature can do. It keeps its own tables in step through the signals of the cluster."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from extender.features.permissions import Permission
from extender.kube import objects
from extender.kube.client import Client
from extender.kube.objects import Json
from extender.moves.mover import Mover
from extender.runtime.caches import Caches, Poller
from extender.runtime.events import Events
from extender.runtime.handler import EventHandler
from extender.runtime.informer import Informer
from extender.runtime.metrics import Sample
from extender.runtime.tasks import Job
from extender.runtime.writes import Work, WriteQueue
from extender.scheduling import Plugin
from extender.scheduling.rejections import Rejections
from extender.state import Cluster, Pod, Reservation
from extender.state.handlers import core_handlers


@dataclass(frozen=True)
class Runtime:
    """What controllers work with."""

    client: Client
    writes: WriteQueue
    events: Events
    mover: Mover
    schedulers: Container[str]  # whose pods may be moved
    rejections: Rejections


@dataclass
class NewPod:
    """A pod at its admission, and what is to change in it."""

    pod: Pod
    is_ours: bool
    node_affinity: objects.NodeAffinity
    tolerated: list[objects.Taint] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)
    patch: list[Json] = field(default_factory=list)  # for fields that only one feature changes


class _Options(objects.Struct):
    field_manager: str = ""


class AdmissionRequest(objects.Struct):
    uid: str
    namespace: str = ""
    operation: str = "CREATE"
    object: Any = None
    old_object: Any = None
    dry_run: bool | None = None
    options: _Options | None = None


class Feature(Plugin):
    """Every hook is optional."""

    permissions: ClassVar[tuple[Permission, ...]] = ()

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def handlers(self) -> list[EventHandler[Any]]:
        """For every replica and tool, as are the pollers."""
        return []

    def pollers(self, client: Client) -> list[Poller]:
        return []

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        """For the leader, while the policies can be read."""
        return {}

    def move_strategies(self, runtime: Runtime) -> dict[str, Job]:
        """Likewise, and as a dry run for shadow mode."""
        return {}

    def needs_every_node(self, pod: Pod) -> bool:
        """So that the webhook does not give the pod the sampled profile."""
        return False

    def mutate_pod(self, new: NewPod) -> None:
        pass

    def mutate_status(self, request: AdmissionRequest) -> list[Json]:
        """A JSON patch for a write to a pod's status."""
        return []

    async def pre_bind(self, reservation: Reservation) -> None:
        pass

    def gauges(self) -> Iterable[Sample]:
        """For each scrape. Other work goes on between two samples."""
        return ()

    def leftovers(self, client: Client) -> Iterable[tuple[str, Work]]:
        """What it has put into the cluster and no longer keeps, each with the write that takes it away."""
        return ()

    def installations(self, nodes: list[objects.Node]) -> Iterable[str]:
        """Those whose marks are in the cluster."""
        return ()


class Features(list[Feature]):
    """Those of one cluster."""


def handlers(cluster: Cluster) -> list[EventHandler[Any]]:
    return core_handlers(cluster) + [handler for feature in cluster[Features] for handler in feature.handlers()]


def pollers(cluster: Cluster, client: Client) -> list[Poller]:
    return [poller for feature in cluster[Features] for poller in feature.pollers(client)]


def caches_of(cluster: Cluster, client: Client) -> Caches:
    api, cluster.is_watched = cluster.config.api, True
    informers = [Informer(client, handler, cluster.problems, api.watch_timeout) for handler in handlers(cluster)]
    return Caches(informers, pollers(cluster, client), cluster.problems, api.stale_after, cluster.advance)

"""Each container's request beside its use and its target, and what the difference costs."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from extender.base.errors import InputError
from extender.features.prices.config import PricesConfig
from extender.features.prices.prices import HOURS_A_MONTH, Prices
from extender.features.recommend.objects import HPAS, RECOMMENDATIONS, ContainerRecommendation, Hpa, Recommendation
from extender.features.recommend.reading import scaled_by
from extender.features.recommend.recommendation import OOM_KILLED, PROVIDED
from extender.kube import objects
from extender.kube.quantity import amounts
from extender.state import RESOURCES, UNKNOWN, Cluster, Workload
from extender.tools.manifests import Found, Manifest, live_pods, origin_of, read_each

log = logging.getLogger(__name__)


class Sizes(msgspec.Struct, rename="camel"):
    """In millicores, or in bytes."""

    request: int
    use: int | None
    target: int | None
    is_scaled_on: bool
    limit: int | None

    @property
    def advised(self) -> int:
        """The request that it should have. To an HPA, the request is the yardstick."""
        return self.request if self.is_scaled_on or self.target is None else self.target

    @property
    def passes_limit(self) -> bool:
        return self.limit is not None and self.advised > self.limit


class Advice(msgspec.Struct, rename="camel"):
    namespace: str
    kind: str
    name: str
    container: str
    replicas: int
    cpu: Sizes
    memory: Sizes
    saving_per_month: float
    is_estimate: bool
    notes: list[str]

    @property
    def workload(self) -> Workload:
        return Workload(self.namespace, self.kind, self.name)


class Unadvised(msgspec.Struct):
    namespace: str
    kind: str
    name: str
    why: str


class Listing(msgspec.Struct, rename="camel"):
    currency: str
    saving_per_month: float
    is_estimate: bool
    containers: list[Advice]  # the largest saving first
    without_target: list[Unadvised]


class Target(NamedTuple):
    amounts: dict[str, int]
    use: dict[str, int]
    scaled_on: set[str]


def lasting(spec: objects.PodSpec) -> list[objects.Container]:
    return [*(spec.containers or ()), *(one for one in spec.init_containers if one.is_sidecar)]


def requests_of(container: objects.Container) -> dict[str, int]:
    """The API server copies a limit to a missing request; a manifest has not been through it."""
    return amounts(container.resources.limits | container.resources.requests, "resources")


class Targets:
    """What the manifests recommend."""

    def __init__(self, manifests: list[Manifest]) -> None:
        self._scaled = scaled_by(read_each(manifests, HPAS, Hpa))
        # Where the HPAs are not known, any workload may have one on CPU.
        self._doubted = {"cpu"} if (origin := origin_of(manifests)) and origin.lacks_hpas else set()
        self.recommendations: dict[Workload, Recommendation] = {}
        self.of: dict[Workload, dict[str, Target]] = {}  # by container
        for manifest in (one for one in manifests if one.is_a(RECOMMENDATIONS)):
            with manifest.blamed():
                found = manifest.read_as(Recommendation)
                self.recommendations[found.workload] = found
                for container in found.containers:
                    self.add(found.workload, container)

    def add(self, workload: Workload, one: ContainerRecommendation) -> None:
        """Raises ValueError."""
        scaled_on = {resource for name, resource in self._scaled.get(workload, ()) if name in ("", one.container_name)}
        scaled_on |= self._doubted
        target = Target(amounts(one.target, "target"), amounts(one.original_target, "originalTarget"), scaled_on)
        self.of.setdefault(workload, {})[one.container_name] = target


def _notes(sizes: dict[str, Sizes], was_killed: bool) -> Iterator[str]:
    yield from (f"an HPA scales on {name}, so that request stays" for name, one in sizes.items() if one.is_scaled_on)
    yield from (f"the {name} limit must rise too" for name, one in sizes.items() if one.passes_limit)
    if all(0 < one.request == one.limit for one in sizes.values()):
        yield from ["no longer Guaranteed"] * any(one.advised < one.request for one in sizes.values())
    yield from ["allows for an OOM kill"] * was_killed


def _advise(cluster: Cluster, targets: Targets, workload: Workload, replicas: list[Found]) -> Iterator[Advice]:
    """Against the requests of the newest replica."""
    prices, rows = cluster[Prices], [cluster.nodes.row_of.get(pod.node, UNKNOWN) for _, pod in replicas]
    rates = HOURS_A_MONTH * prices.rates(np.array(rows)).sum(axis=0)
    killed = objects.condition(targets.recommendations[workload].status.conditions, OOM_KILLED).message
    for container in lasting(replicas[-1].source.spec):
        if target := targets.of[workload].get(container.name):
            requests, limits = requests_of(container), amounts(container.resources.limits, "limits")
            cpu, memory = sizes = [
                Sizes(
                    requests.get(one, 0),
                    target.use.get(one),
                    target.amounts.get(one),
                    one in target.scaled_on,
                    limits.get(one),
                )
                for one in RESOURCES
            ]
            saving = round(float(rates @ [one.request - one.advised for one in sizes]), 2)
            was_killed = container.name in killed.replace(",", " ").split()
            notes = list(_notes({"cpu": cpu, "memory": memory}, was_killed))
            is_estimate = bool(prices.is_estimate[rows].any())
            yield Advice(*workload, container.name, len(replicas), cpu, memory, saving, is_estimate, notes)


def listing_of(cluster: Cluster, manifests: list[Manifest], namespaces: Collection[str]) -> Listing:
    """The cluster has the nodes."""
    targets, replicas = Targets(manifests), defaultdict[Workload | None, list[Found]](list)
    for found in live_pods(manifests):
        replicas[found.pod.workload] += [found] * bool(found.pod.node)
    if unknown := sorted(set(namespaces) - {one.namespace for one in replicas if one}):
        raise InputError(f"--namespace: there is no workload in {unknown[0]!r:.80}")
    advice, without = list[Advice](), list[Unadvised]()
    for workload, one in sorted(targets.recommendations.items()):
        if namespaces and workload.namespace not in namespaces:
            continue
        provided = objects.condition(one.status.conditions, PROVIDED)
        if not replicas[workload]:
            without.append(Unadvised(*workload, "It has no pods"))
        elif replicas[workload][-1].source.spec.resources:
            without.append(Unadvised(*workload, "Its requests are set for the whole pod"))
        else:
            advice += _advise(cluster, targets, workload, replicas[workload]) if one.containers else ()
            without += [Unadvised(*workload, provided.message or "It has no target")] * (
                provided.fails or not one.containers
            )
    if not (advice or without):
        log.warning(
            "there is no Recommendation%s; pass --prometheus URL, or create a RecommendationProfile for the service",
            f" in {', '.join(namespaces)}" * bool(namespaces),
        )
    for doubt in cluster[Prices].doubts():
        log.warning("%s", doubt)
    advice.sort(key=lambda one: -one.saving_per_month)
    total, is_estimate = round(sum(one.saving_per_month for one in advice), 2), any(one.is_estimate for one in advice)
    return Listing(cluster.config[PricesConfig].currency, total, is_estimate, advice, without)

"""ACK's API for resource profiling, and the part of an HPA that bears on it."""

from collections.abc import Iterator

import msgspec

from extender.kube import objects
from extender.kube.quantity import Quantity
from extender.kube.resources import DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS, Resource
from extender.state import Workload

_API = "autoscaling.alibabacloud.com/v1alpha1"
PROFILES = Resource("RecommendationProfile", _API, "recommendationprofiles", True)
RECOMMENDATIONS = Resource("Recommendation", _API, "recommendations", True)
HPAS = Resource("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers")
WORKLOADS = {one.kind: one for one in (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)}


class _ProfileSpec(objects.Struct):
    controller_kind: tuple[str, ...] = ()
    enabled_namespaces: frozenset[str] = frozenset()


class Profile(objects.Object):
    spec: _ProfileSpec = msgspec.field(default_factory=_ProfileSpec)

    def selects(self, workload: Workload) -> bool:
        is_enabled = not self.spec.enabled_namespaces.isdisjoint(("*", workload.namespace))
        return is_enabled and workload.kind in self.spec.controller_kind and workload.kind in WORKLOADS


class WorkloadRef(objects.Frozen, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""


class RecommendationSpec(objects.Struct):
    workload_ref: WorkloadRef = WorkloadRef()


class ContainerRecommendation(objects.Struct):
    container_name: str = ""
    target: dict[str, Quantity] = {}
    original_target: dict[str, Quantity] = {}  # the use that it comes from
    scaled_on: tuple[str, ...] = ()  # by an HPA; ACK has no such field


class RecommendedResources(objects.Struct):
    container_recommendations: tuple[ContainerRecommendation, ...] = ()


class RecommendationStatus(objects.Struct):
    recommend_resources: RecommendedResources = msgspec.field(default_factory=RecommendedResources)
    conditions: tuple[objects.Condition, ...] = ()


class Recommendation(objects.Object):
    spec: RecommendationSpec = msgspec.field(default_factory=RecommendationSpec)
    status: RecommendationStatus = msgspec.field(default_factory=RecommendationStatus)

    @property
    def workload(self) -> Workload:
        return Workload(self.namespace, self.spec.workload_ref.kind, self.spec.workload_ref.name)

    @property
    def containers(self) -> tuple[ContainerRecommendation, ...]:
        return self.status.recommend_resources.container_recommendations


class _ResourceMetric(objects.Struct):
    name: str = ""
    container: str = ""


class _Metric(objects.Struct):
    resource: _ResourceMetric | None = None
    container_resource: _ResourceMetric | None = None


class _HpaSpec(objects.Struct):
    scale_target_ref: WorkloadRef = WorkloadRef()
    metrics: tuple[_Metric, ...] = ()


class Hpa(objects.Object):
    spec: _HpaSpec = msgspec.field(default_factory=_HpaSpec)

    @property
    def workload(self) -> Workload:
        return Workload(self.namespace, self.spec.scale_target_ref.kind, self.spec.scale_target_ref.name)

    def scales_on(self) -> Iterator[tuple[str, str]]:
        """Each is a container, or "" for all of them, and a resource."""
        metrics = (one.resource or one.container_resource for one in self.spec.metrics)
        return ((one.container, one.name) for one in metrics if one)

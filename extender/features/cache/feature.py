"""What cached datasets add to the extender."""

from collections.abc import Hashable
from typing import Any

from extender.features.cache import locality
from extender.features.cache.affinity import wants_fluid_affinity, with_cache_affinity
from extender.features.cache.cache_tier import CachePoints, CacheTier
from extender.features.cache.datasets import Datasets, known_of
from extender.features.cache.required_cache import RequiredCache
from extender.features.feature import Feature, NewPod
from extender.features.permissions import Permission
from extender.kube import objects
from extender.kube.resources import DATASETS, PVCS
from extender.runtime.handler import EventHandler, kept_in
from extender.state import Cluster, Pod
from extender.state.handlers import depended_on


class CacheFeature(Feature):
    rules = (RequiredCache,)
    scorers = CacheTier, CachePoints
    permissions = (Permission("list watch", DATASETS, "Cached data"),)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._datasets = cluster.add(Datasets(cluster))

    def handlers(self) -> list[EventHandler[Any]]:
        optional = depended_on(self.cluster, DATASETS)
        return [kept_in(self._datasets.known, DATASETS, objects.Dataset, known_of, optional=optional)]

    def signature(self, pod: Pod) -> Hashable:
        needs = locality.needs_of(self.cluster, pod)
        return needs.required, needs.unseen_pvcs

    def needs_every_node(self, pod: Pod) -> bool:
        """A PVC that we have not seen yet could turn out to be a dataset."""
        is_unseen = any(f"{pod.namespace}/{name}" not in self._datasets.pvcs for name in pod.spec.pvc_names)
        is_unread = not self.cluster.unread.isdisjoint((PVCS, DATASETS))
        return is_unseen or is_unread or bool(locality.needs_of(self.cluster, pod).datasets)

    def mutate_pod(self, new: NewPod) -> None:
        if not new.is_ours and wants_fluid_affinity(new.pod):
            needs = locality.needs_of(self.cluster, new.pod)
            new.node_affinity = with_cache_affinity(self.cluster, needs, new.node_affinity)

"""What a policy does beyond placing pods. Its units and caps are in the core, as reservations depend on them."""

from collections.abc import Iterator
from functools import partial

import msgspec

from extender.features.feature import Feature, NewPod, Runtime
from extender.features.permissions import SHADOW, WEBHOOK, Permission, to_evict
from extender.features.resource_policy.marks import PodMarks
from extender.features.resource_policy.metrics import UNIT_CAP, UNIT_PODS, UNIT_WAITING
from extender.features.resource_policy.occupancy import cap_of, pods_in, waiting_in
from extender.features.resource_policy.status import keep_statuses
from extender.features.resource_policy.stranded_pods import StrandedPods
from extender.features.resource_policy.unit_labels import OWNERS, UnitLabels
from extender.kube.resources import CLUSTER_POLICIES, POLICIES
from extender.runtime.metrics import Sample
from extender.runtime.tasks import Job
from extender.scheduling import awaits_policies, unit_affinity
from extender.scheduling.unit_tolerations import taints_in_the_way
from extender.state import VIRTUAL_TAINT, Pod
from extender.state.pods.pods import UNIT_AFFINITY


class ResourcePolicyFeature(Feature):
    permissions = (
        *(Permission("patch", one, "A policy's status", "status") for one in (POLICIES, CLUSTER_POLICIES)),
        *(Permission("get", one, "A unit's `podLabels`", unless=(SHADOW,)) for one in OWNERS.values()),
        to_evict("Stranded pods", (WEBHOOK,), ("webhook.unitAffinity=false",)),
    )

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        cluster, labels = self.cluster, UnitLabels(runtime.client, runtime.events)
        jobs: dict[str, Job] = {
            "marks": PodMarks(cluster, labels, runtime.writes).run,
            "statuses": partial(keep_statuses, cluster, runtime.writes),
        }
        return jobs | ({"stranded-pods": StrandedPods(cluster, runtime).run} if cluster.has_webhook else {})

    def needs_every_node(self, pod: Pod) -> bool:
        cluster = self.cluster
        return POLICIES in cluster.unread or bool(cluster.policies.governing(pod)) or awaits_policies(cluster, pod)

    def mutate_pod(self, new: NewPod) -> None:
        """Only for our pods: another scheduler would take the toleration as leave to ignore the unit order."""
        if not new.is_ours:
            return
        policy, note = self.cluster.policies.governing(new.pod), unit_affinity.due(self.cluster, new.pod)
        if policy and any(unit.is_virtual for unit in policy.spec.units):
            new.tolerated.append(VIRTUAL_TAINT)
        new.tolerated += taints_in_the_way(self.cluster, new.pod)
        if note != unit_affinity.given(new.pod):
            new.node_affinity = msgspec.structs.replace(new.node_affinity, required=note.required())
            new.annotations[UNIT_AFFINITY] = msgspec.json.encode(note).decode()

    def gauges(self) -> Iterator[Sample]:
        for key, policy in list(self.cluster.policies.valid.items()):
            waiting = waiting_in(policy)
            yield UNIT_WAITING, (key, "none"), waiting.without_room
            for index, count in enumerate(waiting.by_unit):
                unit = key, str(index + 1)
                yield UNIT_PODS, unit, pods_in(policy, index)
                yield UNIT_WAITING, unit, count
                if (cap := cap_of(policy, index)) is not None:
                    yield UNIT_CAP, unit, cap

"""A workload's controller: it creates, replaces, scales and rolls the pods of one group."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random

import msgspec

from extender.features.resource_policy.scale_in import cells_of, costs_of, scale_in_group_of
from extender.kube.deployments import (
    REVISION_ANNOTATION,
    Deployment,
    DeploymentSpec,
    DeploymentStatus,
    DeploymentStrategy,
)
from extender.kube.objects import Metadata
from extender.moves.candidate import importance
from extender.moves.release import Release, without_hash
from extender.state import Pod
from extender.state.pods.pods import REVISION_LABEL, Peers, UnitAnnotations
from extender.tools.simulate.model.agenda import Agenda
from extender.tools.simulate.model.site import Replica, Site
from extender.tools.simulate.scenario.setting import Blueprint, Group
from extender.tools.simulate.scenario.usage import UsageProfile

_REPLACEMENT_SECONDS = 1
_READY_SECONDS = 30  # between the steps of a rollout
_SURGE = _UNAVAILABLE = 0.25  # a Deployment's defaults


class Controller:
    def __init__(self, group: Group, seed: str, agenda: Agenda, site: Site, submit: Callable[[Replica], None]) -> None:
        self.members: dict[str, Replica] = {}  # by UID
        self._group, self._seed, self._agenda, self._site, self._submit = group, seed, agenda, site, submit
        self._blueprint = group.blueprint
        self._wanted = self._revision = 0
        # Streams of its own, so that every way of scheduling meets the same pods at the same times.
        self._random, self._timing = Random(seed), Random(f"{seed} rollouts")

    def start(self) -> None:
        """Schedule the replicas that the cluster files lack, and the rollouts."""
        behaviour = self._group.behaviour
        for _ in range(self._group.replicas - len(self._group.existing)):
            self._agenda.after(behaviour.start + behaviour.ramp_up * self._random.random(), self.add)
        self._roll_later(behaviour.start + behaviour.ramp_up)

    def adopt(self, blueprint: Blueprint, bound: Pod, profile: UsageProfile | None, *, lacks_ip: bool) -> None:
        """A pod that is on its node already."""
        self._wanted += 1
        replica, now = self._enrol(blueprint, profile), self._agenda.now
        pod = msgspec.structs.replace(bound, uid=replica.pod.uid, created=now)
        self._site.adopt(replica, pod, now, lacks_ip=lacks_ip)

    def add(self, blueprint: Blueprint | None = None, profile: UsageProfile | None = None) -> None:
        self._wanted += 1
        self._submit(self._enrol(blueprint or self._blueprint, profile))

    def hold(self, blueprint: Blueprint) -> None:
        """A pod that is offered to no scheduler."""
        self._wanted += 1
        self._enrol(blueprint, None)

    def add_extra(self, lasts: float | None) -> None:
        replica = self._enrol(self._blueprint, None, self._agenda.now + lasts if lasts else None)
        replica.is_extra = True
        self._submit(replica)

    def replace(self, old: Replica, *, evicted: bool) -> None:
        self._delete(old)
        if old.pod.workload and old.pod.workload.kind not in ("DaemonSet", "Node") and not old.before_release:
            self._agenda.after(_REPLACEMENT_SECONDS, partial(self._create_for, old, evicted=evicted))

    def _create_for(self, old: Replica, *, evicted: bool) -> None:
        """The new pod carries on the old one's work: the same usage, and the same end."""
        if old.is_extra or len(self._replicas()) < self._wanted:
            new = self._enrol(self._blueprint if self._revision else old.blueprint, old.profile, old.ends_at)
            new.is_extra, new.replaces_evicted = old.is_extra, evicted
            self._submit(new)

    def deployment(self) -> Deployment | None:
        """As the API server would show it. Its pods take a while to become available."""
        if not ((workload := self._blueprint.pod.workload) and workload.kind == "Deployment"):
            return None
        replicas, metadata = self._replicas(), Metadata(annotations={REVISION_ANNOTATION: str(self._revision)})
        updated = sum(not self._revision or one.blueprint is self._blueprint for one in replicas)
        spec = DeploymentSpec(self._wanted, _READY_SECONDS, DeploymentStrategy(self._group.behaviour.roll_strategy))
        return Deployment(metadata, spec, DeploymentStatus(0, len(replicas), updated))

    def release(self, replica: Replica, release: Release) -> None:
        pod = replica.before_release = replica.pod
        record, peers = msgspec.json.encode(release).decode(), pod.peers and pod.peers._replace(revision=None)
        self._show(replica, msgspec.structs.replace(pod, labels=without_hash(pod.labels), peers=peers, release=record))
        self._agenda.after(_REPLACEMENT_SECONDS, partial(self._create_for, replica, evicted=True))

    def restore(self, replica: Replica) -> None:
        assert replica.before_release
        self._show(replica, msgspec.structs.replace(replica.before_release))
        replica.before_release, alike = None, [one for one in self._replicas() if one.blueprint is replica.blueprint]
        if not self._revision or replica.blueprint is self._blueprint:
            self.scale(self._wanted)
        else:  # its ReplicaSet is on its way to zero
            self._scale_in([*alike, replica], 1)

    def _show(self, replica: Replica, pod: Pod) -> None:
        replica.pod = pod
        self._site.cluster.set_pod(pod, self._agenda.now)

    def scale(self, wanted: int) -> None:
        self._wanted, replicas = wanted, self._replicas()
        for _ in range(wanted - len(replicas)):
            self._submit(self._enrol(self._blueprint, None))
        self._scale_in(replicas, len(replicas) - wanted)

    def roll(self) -> None:
        """Replace every replica with one of a new revision, which uses what an old one did."""
        self._revision += 1
        pod, revision = self._blueprint.pod, f"roll-{self._revision}"
        if pod.workload and pod.workload.kind == "Deployment":
            peers = pod.peers and Peers(pod.workload, revision)
            pod = msgspec.structs.replace(pod, labels={**pod.labels, REVISION_LABEL: revision}, peers=peers)
        self._blueprint = Blueprint(self._blueprint.source, pod)
        self._roll_on(self._revision, [replica.profile for replica in self._replicas()])

    def _roll_later(self, after: float) -> None:
        def roll() -> None:
            self.roll()
            self._roll_later(0)

        if period := self._group.behaviour.roll_every:
            self._agenda.after(after + self._timing.expovariate(1 / period), roll)

    def _roll_on(self, revision: int, profiles: list[UsageProfile]) -> None:
        if revision != self._revision:
            return
        replicas, wanted, workload = self._replicas(), self._wanted, self._blueprint.pod.workload
        surge, unavailable = 0, 1
        if self._group.behaviour.roll_strategy == "Recreate":
            unavailable = wanted
        elif workload and workload.kind == "Deployment":
            surge, unavailable = math.ceil(wanted * _SURGE), int(wanted * _UNAVAILABLE)
        old = [replica for replica in replicas if replica.blueprint is not self._blueprint]
        spare = sum(replica.pod.ready for replica in replicas) - (wanted - unavailable)
        self._scale_in(old, max(spare, 0) + sum(not replica.pod.ready for replica in old))
        missing = wanted - (len(replicas) - len(old))
        for _ in range(min(missing, wanted + surge - len(self._replicas()))):
            self._submit(self._enrol(self._blueprint, profiles.pop() if profiles else None))
        if old:
            self._agenda.after(_READY_SECONDS, partial(self._roll_on, revision, profiles))

    def _replicas(self) -> list[Replica]:
        return [replica for replica in self.members.values() if not (replica.is_extra or replica.before_release)]

    def _scale_in(self, replicas: list[Replica], count: int) -> None:
        crowding = Counter(replica.pod.node for replica in self.members.values())
        planned = self._planned_costs(replicas) if count > 0 else {}

        def order_of_deletion(replica: Replica) -> tuple[float, ...]:
            pod, marks = replica.pod, replica.pod.unit_annotations
            cost = planned.get(pod.uid, int(marks.cost or 0)) if marks.unit_id else importance(pod)[-1]
            return bool(pod.node), pod.ready, cost, -crowding[pod.node], -pod.created

        for replica in sorted(replicas, key=order_of_deletion)[: max(count, 0)]:
            self._delete(replica)

    def _planned_costs(self, replicas: list[Replica]) -> dict[str, int]:
        """Those that the extender would have written by now."""
        cluster, costs = self._site.cluster, dict[str, int]()
        groups = {scale_in_group_of(cluster, one.pod) for one in replicas if one.pod.unit_annotations.unit_id}
        for group in filter(None, groups):
            costs |= costs_of(group.policy, cells_of(cluster, group), {})
        return costs

    def _enrol(self, blueprint: Blueprint, profile: UsageProfile | None, ends_at: float | None = None) -> Replica:
        group, counts, now = self._group, self._site.measures.counts, self._agenda.now
        counts["created"] += 1
        name, lifetime = f"{group.name}-{counts['created']}", group.behaviour.lifetime
        own = _own(blueprint.pod.unit_annotations)
        pod = msgspec.structs.replace(blueprint.pod, uid=name, name=name, created=now, unit_annotations=own)
        if ends_at is None:
            ends_at = now + self._random.expovariate(1 / lifetime) if lifetime else math.inf
        profile = profile or group.profiler(pod.resources, self._random, self._seed)
        replica = self.members[name] = Replica(group, blueprint, pod, profile, ends_at)
        self._agenda.after(max(ends_at - now, 0), partial(self._expire, replica))
        return replica

    def _delete(self, replica: Replica) -> bool:
        if is_alive := replica.pod.uid in self.members:
            del self.members[replica.pod.uid]
            self._site.remove(replica, self._agenda.now)
        return is_alive

    def _expire(self, replica: Replica) -> None:
        is_replaced = self._delete(replica) and self._group.replaces_finished_pods and not replica.is_extra
        if is_replaced and not replica.before_release and (not self._revision or len(self._replicas()) < self._wanted):
            self._submit(self._enrol(self._blueprint, None))


def _own(marks: UnitAnnotations) -> UnitAnnotations:
    """A pod from a snapshot may carry our marks, which a new one would not."""
    return UnitAnnotations(None, marks.previous_cost, None) if marks.unit_id else marks

"""The cluster as a whole: takes each event and keeps every table in step with it."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache

from extender.base.problems import Problems
from extender.base.signals import Signal
from extender.kube import objects
from extender.kube.resources import Resource, kind_of_policy
from extender.state.budgets import Budgets
from extender.state.config import CoreConfig, UsageConfig
from extender.state.nodes.nodes import Nodes
from extender.state.nodes.rows import UNKNOWN, Rows
from extender.state.pods.index import PodIndex
from extender.state.pods.losses import Losses
from extender.state.pods.pods import Pod, Workload
from extender.state.pods.turned_away import TurnedAway
from extender.state.profiles import SchedulerProfiles
from extender.state.reservations.nominations import NominationTracker
from extender.state.reservations.reservations import POSSIBLE, Reservations
from extender.state.schedulers import Schedulers
from extender.state.services import Services
from extender.state.units.inventory import Inventory
from extender.state.units.policies import Invalid, Policies, intended_selector, policy_in_force
from extender.state.units.policy import Policy, PolicyUnit
from extender.state.usage.estimates import Estimates
from extender.state.usage.usage import Usage
from extender.state.volumes.pvcs import Pvcs
from extender.state.volumes.storage import Storage

K = TypeVar("K")
T = TypeVar("T")

_GUEST_SECONDS = 60
_MOST_GUESTS = 10_000
_MOST_WITHDRAWN = 4096


def _take_out(index: dict[K, set[Pod]], key: K, pod: Pod) -> None:
    index[key].remove(pod)
    if not index[key]:
        del index[key]


def _repulsion(pod: Pod) -> tuple[str, bytes]:
    return pod.namespace, msgspec.json.encode(pod.anti_affinity)


class Cluster:
    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        self.rows = Rows()
        self.nodes = Nodes(config, self.rows)
        self.usage = Usage(config[UsageConfig], self.rows)
        self.estimates = Estimates()
        self.pod_index = PodIndex()
        self.reservations = Reservations(self.rows, self.pod_index)
        self.schedulers = Schedulers(config.scheduler_name)
        self.profiles = SchedulerProfiles(config.profiles)
        self.policies = Policies(self.nodes, self.schedulers, config.policy.virtual_node_selector)
        self.inventory = Inventory(config.policy, self.nodes)
        self.storage = Storage()
        self.device_classes: dict[str, set[str]] = {}  # the extended resources that each supplies
        self.losses = Losses(self.nodes)
        self.turned_away = TurnedAway()
        self.services = Services()
        self.budgets = Budgets()
        self.problems = Problems()
        self.pods: dict[str, Pod] = {}  # unfinished pods, by UID
        self.pods_in: dict[str, set[Pod]] = {}  # the bound ones, by namespace
        self.pending: dict[str, Pod] = {}
        self.pvcs = Pvcs()
        self.nominations = NominationTracker(self.reservations, self.nodes, self.policies, self.pending, self.pvcs)
        self.is_watched = False  # so a node that we lack is on its way
        self.has_webhook = True  # as far as we know
        self.unread: set[Resource] = set()  # the optional kinds whose cache is missing or stale
        self.limits_in_doubt: set[str] = set()  # those that a binding by the last leader could still count against
        self.replicas: dict[Workload, set[Pod]] = {}
        self.repellers: dict[tuple[str, bytes], set[Pod]] = {}  # bound pods, by namespace and required anti-affinity
        self.namespaces = self.policies.namespaces  # their labels
        self.node_set: Signal[[objects.Node, float, list[str]]] = Signal()  # subscribers add the faults that they find
        self.node_removed: Signal[[str]] = Signal()  # just before
        self.pvc_set: Signal[[objects.PersistentVolumeClaim]] = Signal()
        self.pvc_removed: Signal[[str]] = Signal()
        self.bound_counted: Signal[[Pod, int]] = Signal()  # with 1 or -1; a pod that changes is counted out and in
        self.pending_counted: Signal[[Pod, int]] = Signal()  # likewise
        self.landed: Signal[[Pod, float]] = Signal()  # a pod is first seen bound
        self.assigned: Signal[[Pod]] = Signal()  # a bound pod has appeared or changed, or its policy has
        self.about_to_bind: Signal[[Pod, str, float]] = Signal()  # a pending pod and its node, before any change
        self.departed: Signal[[Pod, float]] = Signal()  # a bound pod has gone; it is `failed` if that is why
        self.advanced: Signal[[float]] = Signal()
        self._parts: dict[type, Any] = {}
        self._withdrawn: LRUCache[str, bool] = LRUCache(_MOST_WITHDRAWN)  # the UIDs of pods deleted while pending
        self._guests: dict[str, float] = {}
        self._reserved_rows: set[int] = set()  # those that only a reservation keeps

    def add(self, part: T) -> T:
        """What a layer above keeps of this cluster. It is found again by its class."""
        assert type(part) not in self._parts
        self._parts[type(part)] = part
        return part

    def __getitem__(self, kind: type[T]) -> T:
        part: T = self._parts[kind]
        return part

    def count_batch_load(self, is_counted: bool) -> None:
        """If not, a node's load is that of its services."""
        self.usage.counts_batch = self.estimates.counts_batch = is_counted

    def advance(self, now: float) -> None:
        """End whatever only time ends."""
        self.advanced.emit(now)
        self.nominations.advance(now)
        for name in [name for name, until in self._guests.items() if until <= now]:
            self.remove_node(name, now)
        for row in list(self._reserved_rows):
            self._release_if_unused(row)
        self.inventory.advance(now)

    def _release_if_unused(self, row: int) -> None:
        """A node has a row while it exists, and also while pods or reservations name it."""
        self._reserved_rows.discard(row)
        if self.nodes.present[row] or self.nodes.details[row].pods:
            return
        if self.reservations.held.pods[row, POSSIBLE]:
            self._reserved_rows.add(row)
        else:
            self.rows.release(row)

    def awaits_a_node(self, uid: str) -> bool:
        """For all we know. kube-scheduler may ask about a pod that our watch has shown bound or deleted."""
        known = self.pods.get(uid)
        return not (known.node or known.terminating) if known else uid not in self._withdrawn

    def set_node(self, node: objects.Node, now: float) -> None:
        name = node.metadata.name
        known_row = self.nodes.row_of.get(name)
        old_labels = self.nodes.details[known_row].labels if known_row else {}
        self.node_set.emit(node, now, errors := self.nodes.update(node))
        self.problems.note("Node", name, "; ".join(errors))
        self._guests.pop(name, None)
        details = self.nodes.details[self.nodes.row_of[name]]
        changed = (key for key, _ in details.labels.items() ^ old_labels.items())
        if not old_labels or any(map(self.policies.deciding_labels.get, changed)):
            self._reassign(details.pods, now)

    def host_node(self, node: objects.Node, now: float) -> None:
        """Take a request's word for a node that the watch has not shown, for a short while."""
        if len(self._guests) >= _MOST_GUESTS and node.metadata.name not in self._guests:
            return
        self.set_node(node, now)
        self._guests[node.metadata.name] = now + _GUEST_SECONDS

    def lacks_node(self, name: str) -> bool:
        return name in self._guests or not self.nodes.present[self.nodes.row_of.get(name, UNKNOWN)]

    def remove_node(self, name: str, now: float) -> None:
        self._guests.pop(name, None)
        self.problems.note("Node", name, "")
        self.node_removed.emit(name)
        if row := self.nodes.row_of.get(name):
            self.nodes.clear(row)
            self.usage.forget(row)
            self._reassign(self.nodes.details[row].pods, now)
            self._release_if_unused(row)

    def set_pod(self, pod: Pod, now: float) -> None:
        old = self.pods.get(pod.uid)
        if old and pod.node and not old.node:
            self.about_to_bind.emit(old, pod.node, now)
        if pod.finished or (old and old.node and old.node != pod.node):  # only in files can a pod change its node
            self.remove_pod(pod.uid, now, last_seen=pod)
        if pod.turned_away_for and pod.node:
            self.turned_away.note(pod, now)
        if not pod.finished:
            self._put(pod, self.pods.get(pod.uid), now)
        self.inventory.observe(pod, old is not None, now)

    def _put(self, pod: Pod, old: Pod | None, now: float) -> None:
        unit = self._withdraw(old) if old else None
        self.pods[pod.uid] = pod
        if pod.workload:
            self.replicas.setdefault(pod.workload, set()).add(pod)
        if not pod.node:
            self.pending[pod.uid] = pod
            self.pending_counted.emit(pod, 1)
            self.policies.add_waiting(pod)
            reservation = self.reservations.open.get(pod.uid)
            if pod.terminating and reservation and not reservation.is_committed:
                self.reservations.release(pod.uid)
            if pod.nominated_node != (old.nominated_node if old else "") and pod.scheduler in self.schedulers:
                self.nominations.follow_nomination(pod, now)
            return
        earlier = old if old and old.node else None
        if not earlier:
            self.landed.emit(pod, now)
        reservation = self.reservations.land(pod.uid, now)
        pod.row = self.nodes.row_for(pod.node)
        self._count(pod, 1)
        if pod.terminating and earlier and not earlier.terminating:
            self.losses.note(pod, now)
        self.usage.add(pod, self.estimates.of(pod, now), earlier)
        self.pods_in.setdefault(pod.namespace, set()).add(pod)
        if pod.anti_affinity:
            self.repellers.setdefault(_repulsion(pod), set()).add(pod)
        promised = reservation.unit if reservation else unit
        self.policies.assign(pod, promised.unit_id if promised else None, now)
        self.assigned.emit(pod)

    def remove_pod(self, uid: str, now: float, *, last_seen: Pod | None = None) -> None:
        self.reservations.release(uid)
        if pod := self.pods.pop(uid, None):
            self._withdraw(pod)
            if pod.node:
                self.usage.remove(pod, now)
                self.losses.note(pod, now)
                if last_seen:
                    pod.failed, pod.has_ip = last_seen.failed, pod.has_ip or last_seen.has_ip
                self.departed.emit(pod, now)
                self._release_if_unused(pod.row)
            elif self.is_watched:
                self._withdrawn[uid] = True

    def _count(self, pod: Pod, sign: int) -> None:
        self.nodes.count(pod, sign)
        self.bound_counted.emit(pod, sign)
        self.pod_index.count(pod, pod.row, sign)

    def _withdraw(self, pod: Pod) -> PolicyUnit | None:
        if pod.workload:
            _take_out(self.replicas, pod.workload, pod)
        if not pod.node:
            del self.pending[pod.uid]
            self.pending_counted.emit(pod, -1)
            self.policies.remove_waiting(pod)
            return None
        self._count(pod, -1)
        self.inventory.forget(pod)
        if pod.anti_affinity:
            _take_out(self.repellers, _repulsion(pod), pod)
        _take_out(self.pods_in, pod.namespace, pod)
        return self.policies.unassign(pod)

    def set_pvc(self, pvc: objects.PersistentVolumeClaim, _now: float) -> None:
        self.pvc_set.emit(pvc)
        self.nominations.set_pvc(pvc)

    def remove_pvc(self, key: str, _now: float) -> None:
        self.pvc_removed.emit(key)
        self.pvcs.remove_pvc(key)

    def set_policy(self, source: objects.ResourcePolicy, now: float) -> None:
        self.policies.sources[source.key] = source
        known = self.policies.valid.get(source.key)
        policy, error = policy_in_force(source, known)
        self.problems.note(kind_of_policy(source.key).kind, source.key, error)
        self.policies.note_invalid(source.key, None if policy else Invalid(intended_selector(source), error))
        if policy is not known:
            self._replace_policy(source.key, policy, now)

    def remove_policy(self, key: str, now: float) -> None:
        self.policies.sources.pop(key, None)
        self.problems.note(kind_of_policy(key).kind, key, "")
        self.policies.note_invalid(key, None)
        self._replace_policy(key, None, now)

    def set_namespace(self, namespace: objects.Object, now: float) -> None:
        if changed := self.policies.label_namespace(namespace.metadata.name, namespace.metadata.labels):
            self._reassign_in({namespace.metadata.name}, changed, now)

    def remove_namespace(self, name: str, now: float) -> None:
        if changed := self.policies.label_namespace(name, None):
            self._reassign_in({name}, changed, now)

    def _replace_policy(self, key: str, policy: Policy | None, now: float) -> None:
        versions = [one for one in (self.policies.replace(key, policy), policy) if one]
        if namespace := key.rpartition("/")[0]:
            self._reassign_in({namespace}, versions, now)
        elif versions:
            awaiting = (*self.pending.values(), *(one.pod for one in self.reservations.open.values()))
            self._reassign_in({*self.pods_in, *(pod.namespace for pod in awaiting)}, versions, now)

    def _reassign_in(self, namespaces: set[str], versions: list[Policy], now: float) -> None:
        # Not just the old one's members: a pod that lacks its unit's labels has no place, and still has our marks.
        neighbours = [pod for namespace in namespaces for pod in self.pods_in.get(namespace, ())]
        label_sets = {id(pod.labels): pod.labels for pod in neighbours}  # replicas share one
        selected = {at for one in versions for at, labels in label_sets.items() if one.selects(labels)}
        concerned = [pod for pod in neighbours if id(pod.labels) in selected]
        for pod in concerned:  # so that the first to be assigned already meet the share of them all
            self.policies.add_waiting(pod)
        self._reassign(concerned, now)
        for pod in concerned:
            self.policies.remove_waiting(pod)
        for pod in (pod for pod in self.pending.values() if pod.namespace in namespaces):
            self.policies.remove_waiting(pod)
            self.policies.add_waiting(pod)
        self.nominations.reassign(namespaces)

    def _reassign(self, pods: Iterable[Pod], now: float) -> None:
        # Where units overlap, marked pods keep their places and the others fill what is left, oldest first.
        in_order = sorted(pods, key=lambda pod: (pod.unit_annotations.unit_id is None, pod.created, pod.name))
        for pod, unit in [(pod, self.policies.unassign(pod)) for pod in in_order]:
            self.policies.assign(pod, unit.unit_id if unit else None, now)
            self.assigned.emit(pod)

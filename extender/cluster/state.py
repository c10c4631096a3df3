"""The cluster as a whole: takes each event and keeps every table in step with it."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from extender.cluster.claims import Claims
from extender.cluster.columns import grow_columns
from extender.cluster.datasets import Datasets
from extender.cluster.moves import Move, Moves
from extender.cluster.nodes import UNKNOWN, Nodes
from extender.cluster.pods import Pod, Workload
from extender.cluster.policies import Policies, parse_policy
from extender.cluster.policy import Policy, Seat
from extender.cluster.problems import Problems
from extender.cluster.stock import Stock
from extender.cluster.usage import Usage
from extender.config import Config
from extender.kube import objects

K = TypeVar("K")

_GUEST_SECONDS = 60


def _take_out(index: dict[K, set[Pod]], key: K, pod: Pod) -> None:
    index[key].remove(pod)
    if not index[key]:
        del index[key]


class Cluster:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.nodes = Nodes(config, self._grow)
        self.usage = Usage(config.load, self.nodes.capacity)
        self.claims = Claims(self.nodes.capacity)
        self.policies = Policies(self.nodes, config.policy.virtual_node_selector.keys())
        self.stock = Stock(config.policy, self.nodes)
        self.datasets = Datasets()
        self.moves = Moves(config.rebalance.replacement_grace + config.load.window)
        self.problems = Problems()
        self.pods: dict[str, Pod] = {}  # unfinished pods, by UID
        self.pods_in: dict[str, set[Pod]] = {}  # the bound ones, by namespace
        self.pending: dict[str, Pod] = {}
        self.replicas: dict[Workload, set[Pod]] = {}
        self.repellers: set[Pod] = set()  # bound pods with required anti-affinity
        self.on_seated: Callable[[Pod], None] = lambda pod: None
        self._cooling_ips: deque[tuple[float, int]] = deque()
        self._guests: dict[str, float] = {}

    def _grow(self, rows: int) -> None:
        grow_columns(self.usage, rows)
        grow_columns(self.claims, rows)

    def advance(self, now: float) -> None:
        """End whatever only time ends."""
        while self._cooling_ips and self._cooling_ips[0][0] <= now:
            self.nodes.ips_used[self._cooling_ips.popleft()[1]] -= 1
        for name in [name for name, until in self._guests.items() if until <= now]:
            self.remove_node(name, now)
        self.moves.advance(now)
        self.stock.advance(now)

    def move_for(self, pod: Pod) -> Move | None:
        """The eviction that the pod makes up for. Replicas that hold a claim have taken the earlier ones."""
        if not (pod.workload and (awaited := self.moves.awaited.get(pod.workload))):
            return None
        ahead = sum(claim.pod.workload == pod.workload for uid, claim in self.claims.open.items() if uid != pod.uid)
        return awaited[ahead] if ahead < len(awaited) else None

    def set_node(self, node: objects.Node, now: float) -> None:
        name = node.metadata.name
        known_row = self.nodes.row_of.get(name)
        old_labels = self.nodes.details[known_row].labels if known_row else {}
        self.problems.note("Node", name, "; ".join(self.nodes.update(node)))
        self._guests.pop(name, None)
        details = self.nodes.details[self.nodes.row_of[name]]
        changed = (key for key, _ in details.labels.items() ^ old_labels.items())
        if not old_labels or any(map(self.policies.deciding_labels.get, changed)):
            self._reseat(details.pods, now)

    def host_node(self, node: objects.Node, now: float) -> None:
        """Take a request's word for a node that the watch has not shown, for a short while."""
        self.set_node(node, now)
        self._guests[node.metadata.name] = now + _GUEST_SECONDS

    def lacks_node(self, name: str) -> bool:
        return name in self._guests or not self.nodes.present[self.nodes.row_of.get(name, UNKNOWN)]

    def remove_node(self, name: str, now: float) -> None:
        self._guests.pop(name, None)
        self.problems.note("Node", name, "")
        if row := self.nodes.row_of.get(name):
            self.nodes.clear(row)
            self.usage.forget(row)
            self._reseat(self.nodes.details[row].pods, now)
            self.nodes.release_if_unused(row)

    def set_pod(self, pod: Pod, now: float) -> None:
        old = self.pods.get(pod.uid)
        if pod.finished:
            self.remove_pod(pod.uid, now)
        else:
            seat = self._withdraw(old) if old else None
            self.pods[pod.uid] = pod
            if pod.workload:
                self.replicas.setdefault(pod.workload, set()).add(pod)
            if pod.node:
                if not (old and old.node):
                    self.moves.land(pod, now)
                claim = self.claims.land(pod.uid, now)
                self._admit(pod, claim.seat if claim else seat, now)
            else:
                self.pending[pod.uid] = pod
        self.stock.observe(pod, old is not None, now)

    def remove_pod(self, uid: str, now: float) -> None:
        self.claims.release(uid)
        if pod := self.pods.pop(uid, None):
            self._withdraw(pod)
            self.moves.depart(pod, now)
            if pod.node:
                if pod.needs_ip and self.config.ip.cooldown:
                    self.nodes.ips_used[pod.row] += 1
                    self._cooling_ips.append((now + self.config.ip.cooldown, pod.row))
                self.nodes.release_if_unused(pod.row)

    def _admit(self, pod: Pod, promised: Seat | None, now: float) -> None:
        pod.row = self.nodes.row_for(pod.node)
        self.nodes.count(pod, 1)
        self.usage.add(pod)
        self.pods_in.setdefault(pod.namespace, set()).add(pod)
        if pod.anti_affinity:
            self.repellers.add(pod)
        self.policies.seat(pod, promised.stamp if promised else None, now)
        self.on_seated(pod)

    def _withdraw(self, pod: Pod) -> Seat | None:
        if pod.workload:
            _take_out(self.replicas, pod.workload, pod)
        if not pod.node:
            del self.pending[pod.uid]
            return None
        self.nodes.count(pod, -1)
        self.usage.remove(pod)
        self.stock.forget(pod)
        self.repellers.discard(pod)
        _take_out(self.pods_in, pod.namespace, pod)
        return self.policies.unseat(pod)

    def set_policy(self, source: objects.ResourcePolicy, now: float) -> None:
        old = self.policies.sources.get(source.key)
        self.policies.sources[source.key] = source
        if old and (old.spec, old.metadata.uid) == (source.spec, source.metadata.uid):
            return
        try:
            policy = parse_policy(source)
            fault = "; ".join(policy.spec.not_honoured())
        except ValueError as error:
            policy, fault = None, f"the policy is ignored: {error}"
        self.problems.note("ResourcePolicy", source.key, fault)
        self._replace_policy(source.key, policy, now)

    def remove_policy(self, key: str, now: float) -> None:
        self.policies.sources.pop(key, None)
        self.problems.note("ResourcePolicy", key, "")
        self._replace_policy(key, None, now)

    def _replace_policy(self, key: str, policy: Policy | None, now: float) -> None:
        # Not just the old one's members: a pod that lacks its unit's labels has no seat, and still has our marks.
        versions = [one for one in (self.policies.replace(key, policy), policy) if one]
        namespace = key.partition("/")[0]
        neighbours = self.pods_in.get(namespace, set())
        label_sets = {id(pod.labels): pod.labels for pod in neighbours}  # replicas share one
        selected = {at for one in versions for at, labels in label_sets.items() if one.selects(labels)}
        self._reseat((pod for pod in neighbours if id(pod.labels) in selected), now)
        self._reseat_claims(namespace)

    def _reseat(self, pods: Iterable[Pod], now: float) -> None:
        # Where units overlap, stamped pods keep their seats and the others fill what is left, oldest first.
        in_order = sorted(pods, key=lambda pod: (pod.marks.stamp is None, pod.created, pod.name))
        for pod, seat in [(pod, self.policies.unseat(pod)) for pod in in_order]:
            self.policies.seat(pod, seat.stamp if seat else None, now)
            self.on_seated(pod)

    def _reseat_claims(self, namespace: str) -> None:
        for claim in [claim for claim in self.claims.open.values() if claim.pod.namespace == namespace]:
            policy, seat = self.policies.governing(claim.pod), None
            if policy and claim.seat and claim.seat.stamp in policy.stamps:
                seat = policy.seats[policy.stamps.index(claim.seat.stamp)]
            elif policy:
                index = policy.first_with_room(self.policies.units_on(policy, claim.rows[0]), claim.pod)
                seat = None if index is None else policy.seats[index]
            if seat != claim.seat:
                self.claims.put(replace(claim, seat=seat))

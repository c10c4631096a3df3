"""Learns a node's limit from the pods that its CNI keeps refusing an IP, as the kubelet tells in events."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from cachetools import LRUCache

from extender.features.ips.columns import NodeIps
from extender.features.ips.config import IpConfig
from extender.features.ips.limit import Limit, State, code_of
from extender.features.ips.subnets import Subnets
from extender.state import UNKNOWN, Cluster, Pod

REASON = "FailedCreatePodSandBox"
NO_IP_ANNOTATION = "scheduler-extender/no-ip"  # on a pod in a snapshot, which holds no events
_HOST_LOCAL = "no ip addresses available in range set"
_MESSAGES = (
    "failed to assign an ip address to container",  # AWS
    _HOST_LOCAL,
    "range is full",  # Cilium
    "no more ips available",
    "no ips currently available on the node",
    "all cidr ranges are exhausted",
    "pool not (yet) available",
    "not enough ips available",  # Azure
    "waiting on azure cns to allocate more",
    "no available address",
    "no ips available in pools",  # Calico
    "no more free affine blocks",
    "per host block limit",
    "assigned 0 out of",
)
_NAMED_POOL = re.compile(r'from pool \\*"(?!default\\*")')  # in Cilium's messages, whose quotes may be escaped
# After 25 events the kubelet may tell of a pod once in five minutes, and another warning can take that turn.
_REPEATED_WITHIN = 660
_FRESH = 60  # until then it tries, and tells, about every 15 s
_MOST_EARLY = 10_000
_LARGEST_TRY = 8
_LONGEST_REST = 8  # times `learntFor`, as is the next
_LONGEST_TRY = 5


class Pool(Enum):
    """What has run out."""

    SUBNET = auto()  # for all that the message says
    RANGE = auto()  # one that is kept on the node
    NAMED = auto()  # one that the pod or its namespace has asked for, and may have misspelt


def pool_in(message: str) -> Pool | None:
    """None if the message is not about a lack of IPs."""
    lowered = message.lower()
    if not any(fragment in lowered for fragment in _MESSAGES):
        return None
    return Pool.RANGE if _HOST_LOCAL in lowered else Pool.NAMED if _NAMED_POOL.search(lowered) else Pool.SUBNET


class Report(NamedTuple):
    """What one event says."""

    uid: str
    namespace: str  # the event's own
    node: str  # if it names one
    pool: Pool
    first: float
    last: float


@dataclass(slots=True)
class Failures:
    """Of one pod."""

    first: float  # by the kubelet's clock, as is the next
    last: float
    heard_at: float
    pool: Pool = Pool.SUBNET
    has_taught: bool = False  # each pod does so once, as the fault may be its own


@dataclass(slots=True)
class _LearntLimit:
    pods: int  # that the node is known to have IPs for
    until: float  # when its rest, or its try, ends
    rests: int = 1  # times `learntFor`; it doubles with each try that fails
    trying: int = 0  # so many pods more


@dataclass(slots=True)
class _Watch:
    """On a node that has failing pods, or a learnt limit."""

    most_served: int
    grew_at: float = -math.inf
    learnt: _LearntLimit | None = None
    stuck: list[Pod] = field(default_factory=list)
    witnesses: set[tuple[str, Pool]] = field(default_factory=set)  # to its learnt limit: the namespaces of stuck pods
    of_subnet: set[str] = field(default_factory=set)  # those of them that speak for an empty subnet
    is_in_doubt: bool = True  # its next pod may well get no IP
    due: float = 0.0


class SandboxFailures:
    def __init__(self, cluster: Cluster, state: State, ceiling: Callable[[str], int]) -> None:
        self._config = cluster.config[IpConfig]
        self._nodes = cluster.nodes
        self._ips = cluster[NodeIps]
        self._pods = cluster.pods
        self._state = state
        self._ceiling = ceiling
        self._watches: dict[str, _Watch] = {}
        self._changed: set[str] = set()
        self._early: LRUCache[tuple[str, str], tuple[Report, float]] = LRUCache(_MOST_EARLY)  # ahead of their pods
        self.failures: dict[str, Failures] = {}  # by the pod's UID, the longest silent first
        self.subnets = Subnets(self._config, self._nodes, self._ips)

    @property
    def has_doubts(self) -> bool:
        return bool(self._watches)

    def stuck(self) -> list[Pod]:
        return [pod for watch in self._watches.values() for pod in watch.stuck]

    def in_doubt(self) -> list[str]:
        return [name for name, watch in self._watches.items() if watch.is_in_doubt]

    def hear(self, report: Report, now: float) -> None:
        """Whoever may make events in a namespace can write anything in them, so each must fit its pod."""
        if now > report.last + _REPEATED_WITHIN:  # events outlive what they tell of by an hour
            return
        pod = self._pods.get(report.uid)
        if not (pod and pod.node):
            if earlier := self._early.get(key := (report.namespace, report.uid)):
                first, last = min(report.first, earlier[0].first), max(report.last, earlier[0].last)
                report = report._replace(first=first, last=last)
            self._early[key] = report, now
        elif pod.namespace == report.namespace and report.node in ("", pod.node) and not pod.has_ip:
            is_of_another_network = report.pool is Pool.RANGE and pod.has_other_networks
            if not is_of_another_network:
                self.record(pod.uid, report.first, report.last, now, report.pool)

    def record(self, uid: str, first: float, last: float, now: float, pool: Pool = Pool.SUBNET) -> None:
        known = self.failures[uid] = self.failures.pop(uid, Failures(first, last, now))
        known.first, known.last, known.heard_at, known.pool = min(known.first, first), max(known.last, last), now, pool
        if pod := self._pods.get(uid):
            self.note(pod)

    def note(self, pod: Pod) -> None:
        """It has come, gone or changed."""
        if self._early and pod.node and (early := self._early.pop((pod.namespace, pod.uid), None)):
            self.hear(*early)
        if pod.node in self._watches or (pod.node and pod.uid in self.failures):
            self._changed.add(pod.node)

    def forget(self, name: str) -> None:
        """The node has gone, and one that comes under its name starts afresh."""
        self._watches.pop(name, None)
        self._changed.discard(name)
        if row := self._nodes.row_of.get(name):
            self._ips.has_doubt[row] = False
            for pod in self._nodes.details[row].pods:
                self.failures.pop(pod.uid, None)

    def advance(self, now: float) -> None:
        while (uid := next(iter(self.failures), None)) and now > self.failures[uid].heard_at + _REPEATED_WITHIN:
            if pod := self._pods.get(uid):
                self.note(pod)
            del self.failures[uid]
        for name in self._changed.union(name for name, watch in self._watches.items() if watch.due <= now):
            self._review(name, now)
        self._changed.clear()
        self.subnets.review({name: one.of_subnet for name, one in self._watches.items() if one.of_subnet})

    def _review(self, name: str, now: float) -> None:
        row, seconds = self._nodes.row_of.get(name, UNKNOWN), self._config.stuck_after
        pods = [pod for pod in self._nodes.details[row].pods if pod.needs_ip]
        waiting = [pod for pod in pods if not pod.has_ip]
        served = len(pods) - len(waiting)
        failing = {pod: self.failures[pod.uid] for pod in waiting if pod.uid in self.failures}
        watch = self._watches.setdefault(name, _Watch(served))
        if served > watch.most_served or not failing:
            watch.most_served, watch.grew_at = served, now if failing else -math.inf
        # One failure proves nothing, as the pod may be pulling its image by now. Nor does a pool that still grows.
        is_growing = now < watch.grew_at + seconds
        watch.stuck = [pod for pod, one in failing.items() if one.last >= one.first + seconds and not is_growing]
        if any(not failing[pod].has_taught for pod in watch.stuck):
            # A pod may have its IP long before its status shows it, so all count that have not failed.
            watch.learnt = self._learnt(len(pods) - len(failing), watch.learnt, now)
            for one in failing.values():
                one.has_taught = True
        learnt = watch.learnt = watch.learnt and self._revised(watch.learnt, served, bool(failing), now)
        witnesses = {(pod.namespace, failing[pod].pool) for pod in watch.stuck}
        watch.witnesses = watch.witnesses | witnesses if learnt else set()
        watch.of_subnet = self._witnesses_to_subnet(name, watch)
        taught = sum(one.has_taught for one in failing.values())
        limit = _for_whom(_limit(learnt, taught), watch.witnesses, pods) if learnt else None
        self._state(name, limit)
        watch.is_in_doubt = bool(failing or (learnt and len(pods) >= learnt.pods))

        fresh_until = max((one.heard_at + _FRESH for one in failing.values() if not one.has_taught), default=-math.inf)
        # Beside pods that are stuck for good, the node is trusted with one starting pod at a time.
        trusted = 0 if now < fresh_until else limit.pods if limit else served + len(failing) + 1 if taught else None
        self._doubt(row, trusted, {pod.namespace for pod in failing} | {one for one, _ in watch.witnesses})
        ends = watch.grew_at + seconds, fresh_until, learnt.until if learnt else -math.inf
        watch.due = min((end for end in ends if end > now), default=math.inf)
        if not (failing or learnt):
            del self._watches[name]

    def _doubt(self, row: int, trusted: int | None, namespaces: Collection[str]) -> None:
        if row != UNKNOWN:
            ips = self._ips
            ips.has_doubt[row] = trusted is not None
            ips.trusted[row], ips.doubted_by[row] = trusted or 0, code_of(namespaces)

    def _witnesses_to_subnet(self, name: str, watch: _Watch) -> set[str]:
        """A node that has all the IPs it can hold says nothing of its subnet."""
        if not watch.learnt or watch.learnt.trying or watch.learnt.pods >= self._ceiling(name):
            return set()
        pools = (Pool.SUBNET,) if self.subnets.spares_own_ranges else (Pool.SUBNET, Pool.RANGE)
        return {namespace for namespace, pool in watch.witnesses if pool in pools}

    def _learnt(self, pods: int, earlier: _LearntLimit | None, now: float) -> _LearntLimit:
        rests = min(earlier.rests * (2 if earlier.trying else 1), _LONGEST_REST) if earlier else 1
        return _LearntLimit(pods, now + rests * self._config.learnt_for, rests)

    def _revised(self, learnt: _LearntLimit, served: int, has_failing: bool, now: float) -> _LearntLimit | None:
        """A limit that has expired is tried with one pod more, then two, four and eight, and then dropped."""
        if served > learnt.pods and not (learnt.trying or has_failing):  # its stuck pods have started after all
            return None
        until = now + _LONGEST_TRY * self._config.learnt_for
        if served >= learnt.pods + max(learnt.trying, 1):
            return _LearntLimit(served, until, 1, max(2 * learnt.trying, 1)) if learnt.trying < _LARGEST_TRY else None
        if now < learnt.until:
            return learnt
        return None if learnt.trying else _LearntLimit(learnt.pods, until, learnt.rests, 1)


def _limit(learnt: _LearntLimit, stuck: int) -> Limit:
    """A try is made beside the stuck pods, as they may be stuck for a reason of their own."""
    if learnt.trying:
        basis = f"pods failed to get an IP; trying {learnt.trying} more"
        return Limit(learnt.pods + stuck + learnt.trying, basis, is_disputed=not stuck)
    return Limit(learnt.pods, "pods have failed to get an IP")


def _for_whom(limit: Limit, witnesses: Collection[tuple[str, Pool]], pods: Collection[Pod]) -> Limit:
    """It takes two namespaces to close a node to a third. The fault of one may be its own, or made up."""
    of_the_node = {namespace for namespace, pool in witnesses if pool is not Pool.NAMED}
    if len(of_the_node) > 1:
        return limit
    only_for = tuple(sorted({namespace for namespace, _ in witnesses}))
    serves_others = any(pod.has_ip and pod.is_reschedulable and pod.namespace not in only_for for pod in pods)
    basis = f"{limit.basis}, in namespace {', '.join(only_for)}"
    is_disputed = limit.is_disputed or serves_others or not of_the_node
    return Limit(limit.pods, basis, only_for=only_for, is_disputed=is_disputed)

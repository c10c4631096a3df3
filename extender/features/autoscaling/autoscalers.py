"""Whether an autoscaler runs in the cluster, and which units it will not grow."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.cache.datasets import requires_a_cache
from extender.state import Pod

log = logging.getLogger(__name__)

_DOUBT_SECONDS = 120
LAPSE_SECONDS = 600  # outlasts a restart, a failover, and the rescheduling of a pod whose node was lost


class Running(NamedTuple):
    name: str
    evidence: str  # for a person


class Sign(NamedTuple):
    """What one object says of an autoscaler."""

    autoscaler: str
    evidence: str
    written_at: float  # by the autoscaler's clock
    lapses: bool = True  # unless it is written again; otherwise it holds while the object says so
    yields_to: str = ""  # a source whose lapsed sign, if it was written later, shows this one to be left behind


@dataclass(slots=True)
class _Seen:
    sign: Sign
    until: float
    is_gone: bool = False


class Autoscalers:
    def __init__(self, config: AutoscalingConfig) -> None:
        self._enabled = config.enabled
        self._seen: dict[str, dict[str, _Seen]] = {}  # by source and object
        self._read: set[str] = set()  # the sources that are current
        self._now = 0.0
        self._reschedulable = defaultdict[str, Counter[str]](Counter)  # by scheduler and node
        self._steered_at: float | None = None
        self._is_doubt_fresh = True
        self.cache_users: set[Pod] = set()  # bound pods that require a dataset's cache
        self.running: list[Running] = []
        self.are_signs_read = False  # so that finding none means that there is none
        self.will_not_grow: dict[str, frozenset[str]] = {}  # by a waiting pod's UID, the IDs of such units

    @property
    def are_detected(self) -> bool:
        """Nobody has asked for steering, so it must touch only what our own pods need."""
        return self._enabled == "auto"

    @property
    def are_steered(self) -> bool:
        return bool(self.running) if self.are_detected else bool(self._enabled)

    @property
    def are_ruled_out(self) -> bool:
        """No node will be added for a pod that waits."""
        return self.are_detected and self.are_signs_read and not self.running

    @property
    def may_be_steered(self) -> bool:
        """While the signs cannot be read, our marks stay for a while. Then they go, as nobody would lift a taint."""
        return self.are_steered or (self.are_detected and not self.are_signs_read and self._is_doubt_fresh)

    def assume(self, running: list[Running], are_signs_read: bool = True) -> None:
        """For a cluster that is not live, in place of any signs."""
        self._seen = {source: {} for source in self._seen}
        self.running, self.are_signs_read = running, are_signs_read

    def expect(self, source: str) -> None:
        self._seen.setdefault(source, {})

    def set_readable(self, source: str, is_readable: bool) -> None:
        (self._read.add if is_readable else self._read.discard)(source)
        self.are_signs_read = self._read >= self._seen.keys()

    def held(self, source: str) -> list[str]:
        return [key for key, seen in self._seen[source].items() if not seen.is_gone]

    def see(self, source: str, key: str, sign: Sign, now: float) -> None:
        """A renewal that we witness counts by our own clock, so the autoscaler's may be wrong."""
        self._pass_time(now)
        known = self._seen[source].get(key)
        if not sign.lapses:
            until = math.inf
        elif known and known.sign.written_at == sign.written_at:
            until = known.until
        else:
            until = (now if known else min(sign.written_at, now)) + LAPSE_SECONDS
        self._seen[source][key] = _Seen(sign, max(until, known.until) if known else until)
        self._conclude(now)

    def see_once(self, source: str, sign: Sign, now: float) -> None:
        """For an event, which is never renewed."""
        known = self._seen[source].get(sign.autoscaler)
        if known is None or min(sign.written_at, now) + LAPSE_SECONDS > known.until:
            self._seen[source].pop(sign.autoscaler, None)
            self.see(source, sign.autoscaler, sign, now)

    def lose(self, source: str, key: str, now: float) -> None:
        """It holds until it lapses: Cluster Autoscaler deletes its status whenever it stops, if only to restart."""
        if seen := self._seen[source].get(key):
            is_void = self._is_left_behind(seen.sign, now)
            seen.until, seen.is_gone = min(seen.until, now if is_void else now + LAPSE_SECONDS), True

    def advance(self, now: float) -> None:
        """A sign that is not renewed ends."""
        if self.are_steered or self._steered_at is None:
            self._steered_at = now
        self._is_doubt_fresh = now < self._steered_at + _DOUBT_SECONDS
        if any(self._seen.values()):
            self._pass_time(now)
            self._conclude(now)
            for source, signs in self._seen.items():
                self._seen[source] = {key: one for key, one in signs.items() if one.until > now or not one.is_gone}

    def _pass_time(self, now: float) -> None:
        """It stands still for a sign whose renewal we could not see."""
        for source in self._seen.keys() - self._read:
            for seen in self._seen[source].values():
                seen.until += now - self._now
        self._now = now

    def _is_left_behind(self, sign: Sign, now: float) -> bool:
        others = self._seen.get(sign.yields_to, {}).values()
        have_lapsed = all(other.until <= now for other in others)
        return have_lapsed and any(other.sign.written_at >= sign.written_at for other in others)

    def _conclude(self, now: float) -> None:
        evidence: dict[str, dict[str, str]] = {}  # by autoscaler and source
        for source, signs in self._seen.items():
            for seen in signs.values():
                if seen.until > now and not self._is_left_behind(seen.sign, now):
                    evidence.setdefault(seen.sign.autoscaler, {}).setdefault(source, seen.sign.evidence)
        before = dict(self.running)
        self.running = [Running(name, "; ".join(found.values())) for name, found in sorted(evidence.items())]
        for one in (one for one in self.running if one.name not in before):
            log.info("%s is running: %s", *one)
        for name in before.keys() - evidence.keys():
            log.info("%s no longer shows any sign of running", name)

    def count(self, pod: Pod, sign: int) -> None:
        """Add a bound pod, or with a `sign` of -1 take it off."""
        if self._enabled and requires_a_cache(pod.labels):
            (self.cache_users.add if sign > 0 else self.cache_users.discard)(pod)
        if self.are_detected and pod.is_reschedulable:
            on_nodes = self._reschedulable[pod.scheduler]
            on_nodes[pod.node] += sign
            if not on_nodes[pod.node]:
                del on_nodes[pod.node]
            if not on_nodes:
                del self._reschedulable[pod.scheduler]

    def hosts_of(self, schedulers: Container[str]) -> Iterable[str]:
        """The nodes whose removal would move a pod of these schedulers."""
        return (node for name, on_nodes in self._reschedulable.items() if name in schedulers for node in on_nodes)

"""Asks the sources that are listed or detected, and keeps the strictest answer in each node's columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from extender.base.jit import Ints
from extender.features.ips import noted
from extender.features.ips.cni import aws, cilium, pod_cidr, terway
from extender.features.ips.cni.detection import NO_SIGN, Detector, Finding
from extender.features.ips.columns import NodeIps
from extender.features.ips.config import IpConfig
from extender.features.ips.events import SandboxFailures
from extender.features.ips.limit import Limit
from extender.kube import objects
from extender.state import NO_LIMIT, Cluster, Pod

_SNAPSHOT = "snapshot"


def _pods_of(limits: Iterable[Limit]) -> int:
    return min((limit.pods for limit in limits), default=NO_LIMIT)


class IpLimits:
    def __init__(self, cluster: Cluster) -> None:
        self._config = config = cluster.config[IpConfig]
        self._nodes = nodes = cluster.nodes
        self._ips = cluster[NodeIps]
        self._now = 0.0  # the latest that we were told
        self._uids: dict[str, str] = {}
        self._stated: dict[str, dict[str, Limit]] = {}  # by node, then by source
        self._unread: set[str] = set()
        self._noted: dict[str, noted.Detected] = {}
        self._findings: dict[str, Finding] = {}
        self._cooldowns = Counter[float]()  # of the findings
        self._of_namespace: dict[str, dict[int, int]] = {}  # the limits that hold only for it, by row
        self.detector = Detector(config, nodes)
        self.stalls = cilium.Stalls(config.stuck_after)
        self.events = SandboxFailures(cluster, partial(self._state, "events"), self._ceiling)
        cluster.node_set.subscribe(lambda node, now, errors: errors.extend(self.set_node(node, now)))
        cluster.node_removed.subscribe(self.remove_node)
        cluster.bound_counted.subscribe(self.count_pod)
        cluster.advanced.subscribe(self.advance)

    def detected(self, name: str) -> Finding:
        """The node's source, and the evidence for it."""
        if not self._config.is_auto:
            return Finding(", ".join(self._config.sources), "listed in ip.sources")
        return self._findings.get(name, NO_SIGN)

    @property
    def longest_cooldown(self) -> float:
        return max(self._cooldowns, default=0) if self._config.cooldown is None else self._config.cooldown

    def cooldown_on(self, name: str) -> float:
        return self._findings.get(name, NO_SIGN).cooldown if self._config.cooldown is None else self._config.cooldown

    def _readable(self, name: str) -> dict[str, Limit]:
        return {source: limit for source, limit in self._stated.get(name, {}).items() if source not in self._unread}

    def strictest(self, name: str, namespace: str | None = None) -> tuple[str, Limit] | None:
        """The source, and what it says; for a pod of that namespace, or else of any."""
        stated = (pair for pair in self._readable(name).items() if namespace is None or pair[1].binds(namespace))
        return min(stated, key=lambda pair: (not pair[1].is_shortage, pair[1].pods, pair[0] == _SNAPSHOT), default=None)

    def in_force(self) -> dict[str, tuple[str, Limit]]:
        existing = (name for name in sorted(self._stated) if self._nodes.present[self._nodes.row_of.get(name, 0)])
        return {name: pair for name in existing if (pair := self.strictest(name))}

    def silence(self) -> Iterator[str]:
        """A note for a person, if the sources that were asked for state nothing."""
        if set(self._config.sources) - {"auto", "events"} and not self.in_force():
            yield f"No node has an IP limit from ip.sources, which is [{', '.join(self._config.sources)}]"

    def capacity_for(self, namespace: str) -> Ints:
        """By row."""
        capacity = self._ips.capacity_for_all
        if own := self._of_namespace.get(namespace):
            capacity = capacity.copy()
            capacity[list(own)] = list(own.values())
        return capacity

    def annotations_for(self, name: str) -> dict[str, str]:
        """With these, a copy of the node comes to the same without the CNI's objects, the pods' IPs and the events."""
        annotations = {}
        if (found := self.strictest(name)) and found[0] != _SNAPSHOT:
            annotations[noted.LIMIT_ANNOTATION] = noted.written(noted.Noted.of(*found))
        if (finding := self._findings.get(name, NO_SIGN)) != NO_SIGN and finding.source != "terway":
            stated = self._readable(name).get(finding.source)
            detected = noted.Detected(finding, noted.Noted.of(finding.source, stated) if stated else None)
            annotations[noted.SOURCE_ANNOTATION] = noted.written(detected)
        return annotations

    def _ceiling(self, name: str) -> int:
        """What the node could not pass, however many IPs its subnet had."""
        return limit.pods if (limit := self._stated.get(name, {}).get("aws")) else NO_LIMIT

    def _state(self, source: str, name: str, limit: Limit | None) -> None:
        stated = self._stated.pop(name, {})
        was = stated.pop(source, None)
        if stated := stated | ({source: limit} if limit else {}):
            self._stated[name] = stated
        if was != limit:
            self._apply(name)

    def _apply(self, name: str) -> None:
        ips, row = self._ips, self._nodes.row_of.get(name, 0)
        if not self._nodes.present[row]:
            return
        limits = list(self._readable(name).values())
        ips.shortage[row] = is_short = any(limit.is_shortage for limit in limits)
        limits = [] if is_short else limits
        ips.capacity[row] = _pods_of(limit for limit in limits if not limit.is_disputed)
        ips.capacity_for_all[row] = _pods_of(limit for limit in limits if not limit.only_for)
        for namespace in list(self._of_namespace):
            self._of_namespace[namespace].pop(row, None)
            if not self._of_namespace[namespace]:
                del self._of_namespace[namespace]
        for namespace in (namespace for limit in limits for namespace in limit.only_for):
            self._of_namespace.setdefault(namespace, {})[row] = _pods_of(one for one in limits if one.binds(namespace))

    def set_readable(self, source: str, is_readable: bool) -> None:
        """What a source last said blocks no pod while it cannot be read."""
        if is_readable == (source in self._unread):
            self._unread ^= {source}
            for name in [name for name, stated in self._stated.items() if source in stated]:
                self._apply(name)

    def set_node(self, node: objects.Node, now: float) -> list[str]:
        """Returns the faults in what it says, which is then ignored."""
        name, uid, errors = node.metadata.name, node.metadata.uid, []
        if uid and self._uids.get(name) not in (None, "", uid):  # it was replaced while we did not watch
            self.remove_node(name)
        self._uids[name] = uid
        self.detector.set_node(node)
        self._noted.pop(name, None)
        try:
            if self._config.is_auto and (detected := noted.detected_on(node)):
                self._noted[name] = detected
        except ValueError as error:
            errors.append(str(error))
        errors += self._ask(_SNAPSHOT, name, partial(noted.limit_of, node))
        if self._config.reads("terway"):
            errors += self._ask("terway", name, partial(terway.limit_of, node, self._config))
        errors += self.review(name, now)
        self._apply(name)
        return errors

    def remove_node(self, name: str) -> None:
        self._stated.pop(name, None)
        self._apply(name)
        self._uids.pop(name, None)
        self._noted.pop(name, None)
        self._set_finding(name, NO_SIGN)
        self.detector.remove_node(name)
        self.stalls.forget(name)
        self.events.forget(name)

    def _ask(self, source: str, name: str, read: Callable[[], Limit | None]) -> list[str]:
        try:
            self._state(source, name, read())
        except ValueError as error:
            self._state(source, name, None)
            return [str(error)]
        return []

    def _set_finding(self, name: str, finding: Finding) -> None:
        if old := self._findings.pop(name, None):
            self._cooldowns -= Counter([old.cooldown])
        if finding != NO_SIGN:
            self._findings[name] = finding
            self._cooldowns[finding.cooldown] += 1
        if row := self._nodes.row_of.get(name):
            self._ips.has_own_range[row] = finding.has_own_range

    def review(self, name: str, now: float) -> list[str]:
        """Detects the node's source anew, and asks it and those that are listed. Returns their faults."""
        config, detector, self._now = self._config, self.detector, now
        if name not in detector.signs:
            return []
        agent = detector.agent_settings(name, now) if config.reads("aws") else None
        note = self._noted.get(name)
        finding = note.finding if note else detector.find(name, agent) if config.is_auto else NO_SIGN
        self._set_finding(name, finding)
        readers: dict[str, Callable[[], Limit | None]] = {
            "pod-cidr": partial(pod_cidr.limit_of, detector.signs[name].cidrs),
            "cilium": partial(self._by_cilium, name, now),
            "azure": partial(self._by_azure, name),
            "aws": partial(self._by_aws, name, agent),
        }
        asked = {*config.sources, finding.source if finding.is_clear and not note else ""}
        if "cilium" not in asked:
            self.stalls.forget(name)
        errors = []
        for source, read in readers.items():
            if source in asked:
                errors += self._ask(source, name, read)
            else:
                stated = note.stated if note and source == finding.source else None
                self._state(source, name, stated.limit if stated else None)
        return errors

    def _by_cilium(self, name: str, now: float) -> Limit | None:
        """Where the source is listed, the object's shape tells its mode."""
        mode = cilium.UNKNOWN if "cilium" in self._config.sources else self.detector.cilium_configs.mode
        supply = self.detector.cilium.get(name)
        return self.stalls.limit_of(name, supply and supply.in_mode(mode, self.detector.signs[name].cidrs), now)

    def _by_azure(self, name: str) -> Limit | None:
        supply = self.detector.azure.get(name)
        return supply.on(self.detector.labels(name)) if supply else None

    def _by_aws(self, name: str, agent: aws.Settings | None) -> Limit | None:
        instance_type = self.detector.labels(name).get(aws.TYPE_LABEL, "")
        return aws.limit_of(instance_type, agent, self.detector.has_trunk(name)) if agent else None

    def count_pod(self, pod: Pod, sign: int) -> None:
        """A bound pod has come or, with a `sign` of -1, gone. One that changes does both."""
        self.events.note(pod)
        if self.detector.count_pod(pod, sign):
            self.review(pod.node, self._now)

    def change_cilium_configs(self, change: Callable[[cilium.Configs], object]) -> None:
        configs = self.detector.cilium_configs
        before = configs.mode
        change(configs)
        for name in self.detector.cilium if configs.mode != before else ():
            self.review(name, self._now)

    def set_agent(self, key: str, pod: aws.AgentPod | None, now: float) -> None:
        """None is one that has gone."""
        detector, agents = self.detector, self.detector.agents
        usual, names = agents.usual, {agents.node_of.get(key, ""), pod.node if pod else ""}
        detector.remove_agent(key, now)
        if pod:
            agents.add(pod)
        for name in names.union(detector.awaiting_agent if agents.usual != usual else ()):
            self.review(name, now)

    def advance(self, now: float) -> None:
        self._now = now
        overdue = [name for name, until in self.detector.awaiting_agent.items() if until <= now]
        for name in self.stalls.due(now) + overdue + self.detector.outvoted():
            self.review(name, now)
        if self._config.reads("events"):
            self.events.advance(now)

"""The pools that grow and shrink in a run, and what the extender tells their autoscaler."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import msgspec

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.scale_down.drain_guard import DrainGuard
from extender.features.autoscaling.scale_up.ip_taints import IpTaints
from extender.features.autoscaling.scale_up.planner import Planner
from extender.features.autoscaling.scale_up.template import record_of
from extender.features.autoscaling.scale_up.waiting import equivalence_group, is_waiting
from extender.kube import objects
from extender.moves.candidate import Candidate
from extender.state import ZONE_LABEL, Pod
from extender.state.pods.pods import UNSCHEDULABLE
from extender.tools.simulate.model.agenda import Agenda
from extender.tools.simulate.model.autoscaler import Autoscaler
from extender.tools.simulate.model.site import Replica, Site
from extender.tools.simulate.scenario.setting import Setting

_SIMULATION_SECONDS = 300  # while no pod or node changes


def as_refused(pod: Pod) -> Pod:
    assert pod.pending
    return msgspec.structs.replace(pod, pending=pod.pending._replace(unscheduled_reason=UNSCHEDULABLE))


class Steering:
    """The leader's part, with no API server in between."""

    def __init__(self, site: Site, now: float) -> None:
        self._site, self._cluster, self._config = site, site.cluster, site.cluster.config[AutoscalingConfig]
        self._planner = Planner(site.cluster, now)
        self._taints, self._guard = IpTaints(site.cluster), DrainGuard(site.cluster)
        self._simulated: object = None

    def visible_pods(self, now: float) -> list[Pod]:
        """Those that the autoscaler sees: the stand-ins, and the pods that have none."""
        cluster, site = self._cluster, self._site
        if self._config.ip_taint:
            before, site.tainted = site.tainted, self._taints.wanted({}, now)
            site.refresh(sorted(before ^ site.tainted), now)
        waiting, visible = defaultdict[str, list[Pod]](list), dict(cluster.pending)
        for pod in cluster.pending.values():
            if is_waiting(cluster, pod):
                waiting[equivalence_group(cluster, pod)].append(pod)
        for pods, request, _ in self._planner.plan(waiting, {}, True, now):
            for pod in pods if request.is_on_hold(now) else pods[: len(request.stand_ins)]:
                del visible[pod.uid]
            visible |= {one.name: as_refused(record_of(one, "", request.specs[one.name])) for one in request.stand_ins}
        return list(visible.values())

    def hear(self, declined: list[Pod], now: float) -> None:
        self._planner.answers.times = {f"{pod.name}/NotTriggerScaleUp": now for pod in declined}

    def kept(self, now: float) -> set[str]:
        if not self._config.keep_nodes:
            return set()
        site, nodes = self._site, self._cluster.nodes
        state = now // _SIMULATION_SECONDS, set(self._cluster.pods.values()), nodes.named(nodes.present), site.tainted
        if state != self._simulated:
            self._simulated, simulation = state, self._guard.start_simulation(now)
            for pod in simulation.pods():
                source = site.on_node[pod.node][pod.uid].blueprint.source
                simulation.place(Candidate(pod, source, pod.resources.estimate))
            self._guard.finish(simulation, now)
        return self._guard.kept(now)


class Scaling:
    def __init__(
        self, setting: Setting, site: Site, agenda: Agenda, drain: Callable[[Replica], None], *, is_steered: bool
    ) -> None:
        self._setting, self._site, self._agenda, self._drain = setting, site, agenda, drain
        self._pools = sorted((one for one in setting.scenario.pools if one.is_autoscaled), key=lambda one: one.price)
        self._autoscaler = Autoscaler(site.cluster, setting.scenario.autoscaler.unneeded_for)
        self._steering = Steering(site, agenda.now) if is_steered else None
        self._absent = {name for pool in self._pools for name in pool.node_names[pool.size :]}
        self._upcoming: dict[str, objects.Node] = {}
        self.sold_out: Counter[str] = Counter()
        site.lost.update(self._absent)
        site.refresh(sorted(self._absent), agenda.now)

    def scan(self) -> None:
        site, steering, now = self._site, self._steering, self._agenda.now
        pods = steering.visible_pods(now) if steering else list(site.cluster.pending.values())
        upcoming = list(self._upcoming.values()) if pods else []
        added, declined = self._autoscaler.scale_up(pods, upcoming, self._groups() if pods else [], now)
        if steering:
            steering.hear(declined, now)
        for node in added:
            self._absent.remove(node.metadata.name)
            self._upcoming[node.metadata.name] = node
            self._agenda.after(self._setting.scenario.autoscaler.starts_in, partial(self._arrive, node.metadata.name))
        kept = steering.kept(now) if steering else set()
        present = {pool.name: [name for name in pool.node_names if not site.lost[name]] for pool in self._pools}
        removable = [name for pool in self._pools for name in present[pool.name][pool.min_size :] if name not in kept]
        for name in self._autoscaler.scale_down(removable, self._replacement, now):
            self._remove(name)

    def _groups(self) -> list[list[objects.Node]]:
        """One for each pool and zone, the cheapest first."""
        groups = defaultdict[tuple[str, str | None], list[objects.Node]](list)
        for pool in self._pools:
            for name in pool.node_names:
                if name in self._absent and not self.sold_out[name] and self._site.lost[name] == 1:
                    node = self._setting.nodes[name]
                    groups[pool.name, node.metadata.labels.get(ZONE_LABEL)].append(node)
        return list(groups.values())

    def _replacement(self, pod: Pod) -> Pod:
        return self._site.on_node[pod.node][pod.uid].blueprint.pod

    def _arrive(self, name: str) -> None:
        del self._upcoming[name]
        self._site.lost[name] -= 1
        self._site.created[name] = datetime.fromtimestamp(self._agenda.now, UTC)
        self._site.refresh([name], self._agenda.now)

    def _remove(self, name: str) -> None:
        self._absent.add(name)
        self._site.lost[name] += 1
        for replica in list(self._site.on_node[name].values()):
            self._drain(replica)
        self._site.refresh([name], self._agenda.now)

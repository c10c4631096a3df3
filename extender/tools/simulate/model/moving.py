"""The leader's moves in a run, with no API server in between."""

import itertools
import math
from collections.abc import Container, Mapping

from extender.features.cache.datasets import Datasets
from extender.features.ips.rescue import Rescue
from extender.features.overcommit.reclaim import Reclaim
from extender.features.rebalance.rebalancer import Rebalancer
from extender.kube import objects
from extender.moves import surge
from extender.moves.candidate import Candidate
from extender.moves.machine import OPEN, Action, Seen
from extender.moves.move import Move
from extender.moves.proposal import Proposal
from extender.moves.recent import Moves
from extender.scheduling.rejections import Rejections
from extender.state import Load, Pod
from extender.tools.simulate.model.agenda import Agenda
from extender.tools.simulate.model.controller import Controller
from extender.tools.simulate.model.site import Replica, Site
from extender.tools.simulate.scenario.setting import Group, Setting

_REVIEW_SECONDS = 5
_DATASET_VOLUME = objects.PersistentVolume(spec=objects.VolumeSpec(("ReadOnlyMany",)))  # within reach of any node


class Moving:
    def __init__(
        self,
        setting: Setting,
        site: Site,
        agenda: Agenda,
        controllers: Mapping[Group, Controller],
        schedulers: Container[str],
    ) -> None:
        self._setting, self._site, self._agenda = setting, site, agenda
        self._controllers, self._schedulers = controllers, schedulers
        self._cluster, self._counts = site.cluster, site.measures.counts
        self.rebalancer = Rebalancer(site.cluster)
        self._reclaim = Reclaim(site.cluster, schedulers, Rejections(site.cluster))

    def _replica(self, pod: Pod) -> Replica:
        return self._site.on_node[pod.node][pod.uid]

    def rebalance(self) -> None:
        site, now = self._site, self._agenda.now
        current = self.rebalancer.start_round(self._schedulers, now)
        for batch in current.batches():
            candidates = []
            for pod in batch.pods:
                cpu, memory = site.usage_of(pod) if batch.chooser.needs_usage else self._cluster.estimates.of(pod, now)
                if not math.isnan(cpu):
                    candidates.append(self._candidate(pod, (float(cpu), float(memory))))
            for proposal in filter(None, current.steps(batch, candidates, now)):
                pod = proposal.candidate.pod
                self._counts["bounced"] += self._replica(pod).replaces_evicted and now < pod.created + 3600
                self._carry_out(proposal)
        before, site.emptying = site.emptying, self.rebalancer.consolidation.closed.copy()
        if before != site.emptying:
            site.refresh(sorted(before ^ site.emptying), now)

    def rescue(self) -> None:
        rescue = Rescue(self._cluster, self._agenda.now)
        for pod in itertools.takewhile(lambda _: not rescue.is_spent, rescue.pods()):
            if proposal := rescue.eviction(self._candidate(pod, pod.resources.estimate)):
                self._carry_out(proposal)

    def reclaim(self) -> None:
        for shortage in filter(None, self._reclaim.shortages(self._agenda.now)):
            candidates = [self._candidate(pod, pod.resources.batch) for pod in shortage.victims]
            for proposal in self._reclaim.evictions(shortage, candidates):
                self._counts["batch evicted"] += 1
                self._carry_out(proposal)

    def _candidate(self, pod: Pod, load: Load) -> Candidate:
        replica = self._replica(pod)
        source, datasets = replica.blueprint.source, self._cluster[Datasets]
        cached = [pvc for pvc in source.spec.pvc_names if datasets.behind(pod.namespace, pvc)]
        deployment = None if replica.is_extra else self._controllers[replica.group].deployment()
        return Candidate(pod, source, load, dict.fromkeys(cached, _DATASET_VOLUME), deployment)

    def _carry_out(self, proposal: Proposal) -> None:
        move, replica = proposal.move, self._replica(proposal.candidate.pod)
        if proposal.action is Action.EVICT:
            self._counts["evicted"] += 1
            self._controllers[replica.group].replace(replica, evicted=True)
            self._cluster[Moves].observe(move, Seen.POD_LEAVING)
        elif proposal.action is Action.RELEASE and move.release:
            self._controllers[replica.group].release(replica, move.release)
            self._follow(move, replica)

    def _follow(self, move: Move, replica: Replica) -> None:
        controller = self._controllers[replica.group]
        action = surge.review(self._cluster, move, controller.deployment(), self._agenda.now)
        if action is Action.EVICT:
            self._counts.update(["evicted", "replaced first"])
            controller.replace(replica, evicted=True)
        elif action is Action.RESTORE:
            self._counts["undone"] += 1
            controller.restore(replica)
        if move.phase in OPEN:
            self._agenda.after(_REVIEW_SECONDS, lambda: self._follow(move, replica))

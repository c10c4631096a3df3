"""Judges each binding as the watch shows it, and follows the pod for a while."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from cachetools import TTLCache

from extender.base.jit import Mask
from extender.features.ips.config import IpConfig
from extender.features.ips.events import Report
from extender.features.ips.handlers import failure_reports_handler
from extender.features.ips.limits import IpLimits
from extender.features.load.thresholds import NodeThresholds
from extender.features.prices.bill import bill_of
from extender.features.rebalance.config import RebalanceConfig
from extender.kube.client import Client
from extender.kube.pods import PodIdentity
from extender.moves.mover import WOULD_MOVE
from extender.runtime.events import Events
from extender.runtime.informer import Informer
from extender.runtime.pacing import in_slices, paced
from extender.runtime.tasks import keep_all_running
from extender.scheduling import STATUSES
from extender.state import CHARTS_SCHEDULER, DEFAULT_SCHEDULER, Cluster, Pod, profiles_of
from extender.tools.shadow import metrics
from extender.tools.shadow.judgement import AGREED, ALLOWED, REFUSED, Judgement, judge
from extender.tools.shadow.ledger import Ledger, Summary, workload_of

log = logging.getLogger(__name__)

_FOLLOWED_SECONDS = 900
_MOST_FOLLOWED = 100_000
_HOT_SHARE = 0.65  # of the CPU, for a node with no threshold
_INTERVAL = 1
_HOT, _NO_IP = "hot", "no-ip"


@dataclass(slots=True)
class _Followed:
    judgement: Judgement
    workload: str
    bound_at: float
    first_failure: float = np.inf
    ran_hot: bool = False
    got_no_ip: bool = False


class Observer:
    def __init__(self, cluster: Cluster, client: Client, pods: Informer) -> None:
        self._cluster = cluster
        self._pods = pods
        self._unjudged = self._our_own = 0
        self._judged: tuple[Pod, Judgement, float] | None = None  # until its binding enters the model
        # The default scheduler, though named in the config, may not call an extender yet.
        ours = {cluster.config.scheduler_name or CHARTS_SCHEDULER, CHARTS_SCHEDULER} - {DEFAULT_SCHEDULER}
        self._our_schedulers = profiles_of(*ours)
        self._followed: TTLCache[str, _Followed] = TTLCache(_MOST_FOLLOWED, _FOLLOWED_SECONDS)  # by UID
        self.ledger = Ledger(time.time())
        handler = failure_reports_handler(self._note_failure)
        self._failures = Informer(client, handler, cluster.problems, cluster.config.api.watch_timeout)
        for result in (AGREED, ALLOWED, REFUSED):
            metrics.SHADOW_PLACEMENTS.labels(result)  # from 0, or Prometheus would miss the first of each
            for outcome in (_HOT, _NO_IP):
                metrics.SHADOW_OUTCOMES.labels(result, outcome)
        for status in STATUSES.values():
            metrics.SHADOW_REFUSALS.labels(status.rule)

    async def run(self) -> None:
        with self._cluster.about_to_bind.subscribed(self.judge), self._cluster.assigned.subscribed(self.count):
            heat = partial(paced, self._note_heat, _INTERVAL)
            await keep_all_running({"sandboxes": self._failures.run, "heat": heat})

    def judge(self, pod: Pod, node: str, now: float) -> None:
        cluster, self._judged = self._cluster, None
        if pod.scheduler in self._our_schedulers:
            self._our_own += 1
            return
        if self._pods.is_listing or cluster.lacks_node(node):  # so we do not know the state before the binding
            self._unjudged += 1
            return
        try:
            judgement = judge(cluster, pod, cluster.nodes.row_of[node], now)
        except Exception:  # the binding must enter the model all the same
            log.exception("cannot judge %s", pod.key)
            return
        if not pod.is_tied_to_its_node or judgement.result == REFUSED:  # otherwise there was no choice to agree with
            self._judged = pod, judgement, now

    def count(self, bound: Pod) -> None:
        """Only the bound pod shows whether an extender made the binding, with reservations that no watch shows."""
        if not self._judged or self._judged[0].uid != bound.uid:
            return
        (pod, judgement, now), node, self._judged = self._judged, bound.node, None
        if bound.unit_annotations.unit_id and bound.unit_annotations.unit_id != pod.unit_annotations.unit_id:
            self._our_own += 1
            return
        self.ledger.count(pod, node, judgement)
        self._followed[pod.uid] = _Followed(judgement, workload_of(pod), now)
        metrics.SHADOW_PLACEMENTS.labels(judgement.result).inc()
        if judgement.result == REFUSED:
            metrics.SHADOW_REFUSALS.labels(judgement.rule).inc()
            log.info("%s: we would have refused %s: %s", pod.key, node, judgement.reason)

    def _note_failure(self, report: Report, _now: float) -> None:
        followed = self._followed.get(report.uid)
        if followed is None or followed.got_no_ip:
            return
        followed.first_failure = min(followed.first_failure, report.first)
        if report.last >= followed.first_failure + self._cluster.config[IpConfig].stuck_after:
            followed.got_no_ip = True
            metrics.SHADOW_OUTCOMES.labels(followed.judgement.result, _NO_IP).inc()
            self.ledger.count_outcome(report.uid, followed.workload, followed.judgement, "got_no_ip")

    def _hot_nodes(self) -> Mask:
        nodes, latest = self._cluster.nodes, self._cluster.usage.latest
        thresholds = self._cluster[NodeThresholds]
        by_default = (latest[:, 0] > _HOT_SHARE * nodes.size[:, 0]) & ~thresholds.percent.any(axis=1)
        return np.asarray(((latest >= thresholds.limits).any(axis=1) | by_default) & nodes.present & ~nodes.virtual)

    async def _note_heat(self) -> None:
        nodes, read_at = self._cluster.nodes, self._cluster.usage.read_at.copy()
        async for row in in_slices(np.flatnonzero(self._hot_nodes()).tolist()):
            for pod in nodes.details[row].pods:
                followed = self._followed.get(pod.uid)
                if followed and not followed.ran_hot and read_at[row] > followed.bound_at:
                    followed.ran_hot = True
                    metrics.SHADOW_OUTCOMES.labels(followed.judgement.result, _HOT).inc()
                    self.ledger.count_outcome(pod.uid, followed.workload, followed.judgement, "ran_hot")

    def _blind_spots(self) -> Iterator[str]:
        cluster = self._cluster
        if not cluster.usage.fresh(time.time()).any():
            yield "No node has a load reading, so nodes are ranked by requests and none is seen to run hot"
        elif not cluster[NodeThresholds].is_any_set:
            yield "load.thresholds is not set, so a hot node is ranked last but not refused"
        yield from cluster[IpLimits].silence()
        if self._unjudged:
            yield f"{self._unjudged} bindings were not judged, as a watch was behind or had been lost"
        if self._our_own:
            yield f"{self._our_own} bindings were not judged, as a live extender made them"
        if self._failures.error:
            yield f"Pods that get no IP are not seen: {self._failures.error}"
        if not cluster.config[RebalanceConfig].enabled:
            yield "rebalance.enabled is not set, so there is no dry run of the rebalancer"
        yield from (f"{kind} {key}: {error}" for (kind, key), error in list(cluster.problems.items())[:20])

    def summary(self) -> Summary:
        return self.ledger.summary(list(self._blind_spots()), bill_of(self._cluster, time.time()))


class CountedEvents(Events):
    """Takes a dry run's events to the ledger, and not to the cluster. Each pod counts once."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._counted: TTLCache[str, bool] = TTLCache(_MOST_FOLLOWED, 86400)

    def record(self, pod: PodIdentity, kind: str, reason: str, *_: object, **__: object) -> None:
        if reason == WOULD_MOVE and isinstance(pod, Pod):
            if pod.uid not in self._counted:
                self._ledger.count_eviction(pod)
            self._counted[pod.uid] = True

    def record_on_node(self, name: str, kind: str, reason: str, *_: object, **__: object) -> None:
        """The summary goes by workload."""

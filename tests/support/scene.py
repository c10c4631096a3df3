"""Rounds of moves in a World."""

from extender.features.rebalance.rebalancer import Rebalancer
from extender.kube import objects
from extender.kube.convert import convert
from extender.kube.deployments import Deployment
from extender.moves.candidate import Candidate
from extender.moves.machine import Action, Seen
from extender.moves.recent import Moves
from tests.support.build import node, owned_by, pod, reading
from tests.support.world import World

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def replica(name, on="hot", *, kind="ReplicaSet", labels=None, meta=None, status=READY, **spec):
    """Of the workload that its name starts with."""
    return pod(name, labels, on=on, meta=owned_by(kind, name.partition("-")[0]) | (meta or {}), status=status, **spec)


class Scene(World):
    """Nodes of ten cores, with a threshold of 70%. Each workload has two more replicas out of the way."""

    def __init__(self, loads, *manifests, config=None, **rebalance):
        rebalance = {"enabled": True, "highThresholds": {"cpu": 70}} | rebalance
        away = node("away", taints=[{"key": "away", "effect": "NoSchedule"}])
        super().__init__(*map(node, loads), away, *manifests, rebalance=rebalance, **(config or {}))
        self.loads, self.sources, self.rebalancer = loads, {}, Rebalancer(self.cluster)
        self.deployments, self.released, self.told = {}, set(), {}

    def run(self, manifest, cores, siblings=2):
        name, owners = (manifest["metadata"][key] for key in ("name", "ownerReferences"))
        others = (
            replica(f"{name}-sibling{index}", "away", meta={"ownerReferences": owners}) for index in range(siblings)
        )
        self.add(manifest, *others)
        self.sources[name] = convert(manifest, objects.Pod), (cores * 1000.0, 0.0)
        return self

    def passes(self, minutes):
        for _ in range(minutes):
            self.wait(60)
            self.add(*(reading(name, cores) for name, cores in self.loads.items()))
            self.rebalancer.heat.observe(self.now)
        return self

    def deploy(self, app, nodes, cores=1, deployment=None, meta=None, **spec):
        """A Deployment with a pod on each of these nodes."""
        deployment = {"spec": {"replicas": len(nodes)} | (deployment or {})}
        self.deployments[app] = convert(deployment, Deployment)
        labels, meta = {"app": app, "pod-template-hash": "1"}, owned_by("ReplicaSet", f"{app}-1") | (meta or {})
        for index, name in enumerate(nodes):
            self.run(replica(f"{app}-{index}", name, labels=labels, meta=meta, **spec), cores, 0)
        return self

    def round(self, refusing=(), for_drains=False, meanwhile=lambda: None):
        """`meanwhile` is called wherever the controller would let events in."""
        start = self.rebalancer.start_round_for_drains if for_drains else self.rebalancer.start_round
        moves, current = {}, start({"default-scheduler"}, self.now)
        for batch in current.batches():
            candidates = [self._candidate(one) for one in batch.pods if one.name in self.sources]
            meanwhile()
            for proposal in current.steps(batch, candidates, self.now):
                meanwhile()
                if proposal is None:
                    continue
                name, move = proposal.candidate.pod.name, proposal.move
                if proposal.action is Action.RELEASE:
                    self.released.add(name)
                else:
                    self.cluster[Moves].observe(move, Seen.REFUSED if name in refusing else Seen.POD_LEAVING)
                moves |= {} if name in refusing else {name: move.destination}
        self.told = {event.node: f"{event.reason}: {event.message}" for event in current.node_events}
        return moves

    def _candidate(self, pod):
        return Candidate(pod, *self.sources[pod.name])._replace(deployment=self.deployments.get(pod.workload.name))

    def moves(self, **options):
        if self.cluster.config.rebalance.consolidate.enabled:  # which counts from a round
            self.passes(1).round()
        return self.passes(11).round(**options)

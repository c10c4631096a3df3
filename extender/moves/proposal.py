"""A move that has passed the gate, and its first step."""

from enum import Enum, auto
from typing import NamedTuple

from extender.moves.candidate import Candidate
from extender.moves.config import MovesConfig
from extender.moves.machine import Action, Seen
from extender.moves.move import Move
from extender.moves.recent import Moves
from extender.moves.release import Release
from extender.scheduling import Placement
from extender.state import Cluster
from extender.state.pods.pods import REVISION_LABEL


class Aim(Enum):
    """It decides which of the gate's rules apply."""

    RELIEF = auto()  # it goes by readings, which must cover the last move
    PRICE = auto()  # no pod with state moves for that
    DRAIN = auto()  # the pod must go anyway, and only needs its replacement first
    RECLAIM = auto()  # a Batch pod has agreed to go when services need its room, and nothing waits for its replacement


class Strategy(NamedTuple):
    name: str  # in the metrics
    reason: str  # of its events. A refusal holds for the strategies that share one.
    back_off: float = 0
    aim: Aim = Aim.RELIEF


class Proposal(NamedTuple):
    strategy: Strategy
    candidate: Candidate
    move: Move
    message: str
    action: Action | None


def _release(
    cluster: Cluster, strategy: Strategy, candidate: Candidate, move: Move, unit: int | None, why: str
) -> Release:
    pod, deployment, timeout = candidate.pod, candidate.deployment, cluster.config[MovesConfig].replacement_timeout
    assert deployment
    replicas = (one for one in cluster.replicas[move.workload] if not one.terminating)
    ready = sum(one.ready or one.uid == pod.uid for one in replicas)
    return Release(
        pod=pod.uid,
        installation=cluster.config.installation,
        template_hash=pod.labels[REVISION_LABEL],
        replica_set=next((one for one in candidate.owners if one.get("controller")), {}),
        deployment=deployment.metadata.uid,
        revision=deployment.revision,
        replicas=deployment.spec.replicas,
        ready=min(ready, deployment.spec.replicas),
        min_ready_seconds=deployment.spec.min_ready_seconds,
        strategy=strategy.name,
        reason=strategy.reason,
        why=why,
        is_for_a_drain=strategy.aim is Aim.DRAIN,
        destination=move.destination,
        unit=unit,
        load=move.load,
        bystanders=move.bystanders,
        at=move.at,
        deadline=move.at + timeout + deployment.spec.min_ready_seconds,
    )


def propose(
    cluster: Cluster, strategy: Strategy, candidate: Candidate, placement: Placement | None, why: str, now: float
) -> Proposal:
    pod, moves, is_real = candidate.pod, cluster[Moves], not cluster.config[MovesConfig].dry_run
    assert pod.workload
    source = "" if strategy.aim is Aim.RECLAIM else pod.node
    move = Move(pod.workload, pod.uid, source, placement.node if placement else "", candidate.load, now)
    move.reason, move.back_off = strategy.reason, strategy.back_off
    move.bystanders = frozenset(one.uid for one in cluster.replicas.get(pod.workload, ()) if move.may_have_made(one))
    verb = "Evicted" if is_real else "Would evict"
    if candidate.surges:
        unit = placement and placement.trial.unit
        move.release = _release(cluster, strategy, candidate, move, unit.position if unit else None, why)
        verb = "Replacing it first" if is_real else "Would replace it first"
        if placement:
            moves.held.hold(move, placement.trial)
    purpose = f" for a move to {placement.node}" if placement else ""
    message = f"{verb}{purpose}: {why}" if pod.node else why
    seen = (Seen.MAY_SURGE if candidate.surges else Seen.APPROVED) if is_real else Seen.DRY_RUN
    return Proposal(strategy, candidate, move, message, moves.observe(move, seen))

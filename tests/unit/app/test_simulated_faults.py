"""A few of the stories that `make simulate-faults` tells by the thousand."""

from collections import Counter
from itertools import chain

import pytest

from extender.features.autoscaling.controllers.stand_ins import StandInController
from extender.kube.pods import pod_binding
from extender.moves import surge
from extender.moves.gate import Gate
from extender.moves.mover import Mover
from extender.moves.open_moves import OpenMoves
from extender.moves.recent import Moves
from extender.scheduling.preemption import Preemption
from extender.server import binder, leader_term
from extender.server.retry import Retries
from tests.simulation import move_story
from tests.simulation.move_story import MoveStory
from tests.simulation.story import Story, tell
from tests.simulation.surge_story import SurgeStory

pytestmark = pytest.mark.slow

# Stories that need each safeguard. A change in the order of a replica's calls alters them, so a search follows.
TELLING_SEEDS = {
    "takeover": [620],
    "precondition": [16],
    "retries": [14],
    "patience": [28],
    "spare replica": [2],
    "rest": [0],
    "recall": [0],
    "stand-ins": [2],
    "available replacement": [0],
    "open moves": [3],
}


@pytest.mark.parametrize(
    "seeds", [range(12), [63, 94, 295, 546, 1230, 2461, 3596, 4295, 5891, 6539, 9197, 9847]], ids=str
)
def test_the_invariants_hold(seeds):
    assert all(tell(seed).checker.counts["bindings"] for seed in seeds)


def test_the_invariants_hold_while_pods_are_moved_and_nodes_are_bought():
    counts = sum((tell(seed, MoveStory).checker.counts for seed in range(3, 11)), Counter())
    assert counts.keys() >= {"moves", "rescues", "stand-ins", "nodes bought"}


def test_the_invariants_hold_while_pods_are_replaced_first():
    counts = sum((tell(seed, SurgeStory).checker.counts for seed in range(4)), Counter())
    assert counts.keys() >= {"replaced first", "undone", "lost answers", "kill extender"}


def test_one_seed_tells_one_story():
    assert tell(7).api.history == tell(7).api.history
    assert tell(7, MoveStory).log == tell(7, MoveStory).log


async def nothing(*_):
    return ""


async def at_once(_client, _cluster, _sources, begin):
    begin()


def unfenced(pod, _version, *rest):
    return pod_binding(pod, "", *rest)


@pytest.mark.parametrize(
    ("kind", "safeguard", "substitute", "complaint"),
    [
        (Story, (leader_term, "take_over"), at_once, r"pods on n|\d in [abc]"),
        (Story, (binder, "pod_binding"), unfenced, r"pods on n|\d in [abc]"),
        (Story, (Retries, "run"), nothing, "Pending beside room"),
        (Story, (Preemption, "_awaits_room"), lambda *_, **__: False, "killed on"),
        (MoveStory, (Gate, "_spare_replicas"), lambda *_: 1, "no replica to spare"),
        (MoveStory, (Moves, "unsettled"), lambda _: [], "within the rest"),
        (MoveStory, (Mover, "recall"), nothing, "within its grace|within the rest|in vain"),
        (MoveStory, (StandInController, "run"), nothing, "could grow|not all have a stand-in"),
        (SurgeStory, (surge, "is_dispensable"), lambda *_: True, "ready pods left"),
        (SurgeStory, (OpenMoves, "run"), nothing, "still released|is stuck"),
    ],
    ids=TELLING_SEEDS,
)
def test_the_checker_notices_a_missing_safeguard(request, monkeypatch, kind, safeguard, substitute, complaint):
    monkeypatch.setattr(*safeguard, substitute)
    monkeypatch.setattr(move_story, "SETTLE_SECONDS", 60)  # the stories that pass need far less as a rule
    with pytest.raises(AssertionError, match=rf"seed \d+, .*({complaint})"):
        for seed in chain(TELLING_SEEDS[request.node.callspec.id], range(1000)):
            tell(seed, kind)

"""Where a replacement goes."""

import pytest

from extender.moves.machine import Seen
from extender.moves.move import Move
from extender.moves.recent import Moves
from tests.support.build import node, owned_by, pod, reading
from tests.support.world import World


@pytest.mark.parametrize("cpu", [1, 9], ids=["among cool nodes", "when all are hot"])
def test_a_replacement_prefers_the_planned_node_and_returns_to_the_old_one_last(cpu):
    rebalance = {"enabled": True, "highThresholds": {"cpu": 75}}
    world = World(*map(node, "abc"), *(reading(name, cpu) for name in "abc"), shortlist=0, rebalance=rebalance)
    new = pod("new", meta=owned_by("ReplicaSet", "web"))
    move = Move(world.record(new).workload, "gone", "a", "c", (0, 0), world.now)
    world.cluster[Moves].observe(move, Seen.RECALLED)
    scores = world.scores(new)
    assert scores["c"] > scores["b"] > scores["a"]

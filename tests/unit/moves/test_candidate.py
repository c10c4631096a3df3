"""The replacement that a move is planned for."""

import json

from extender.kube import objects
from extender.kube.convert import convert
from extender.moves.candidate import Candidate
from extender.scheduling import Terms, WhatIf
from extender.state.pods.pods import PREVIOUS_LABELS
from tests.support.build import node, pod
from tests.support.world import World


def test_a_replacement_has_the_pods_own_value_for_a_label_that_a_unit_overwrote():
    old = pod("p", {"tier": "spot"}, on="a", meta={"annotations": {PREVIOUS_LABELS: json.dumps({"tier": "own"})}})
    world = World(node("a"), node("b"), old)
    candidate = Candidate(world.cluster.pods["default/p"], convert(old, objects.Pod), (0, 0))
    placement = candidate.place(WhatIf(world.cluster, world.now), Terms(), world.cluster.nodes.mask_of(["b"]))
    assert placement.trial.pod.labels == {"tier": "own"}

"""A round pauses for the verbs, so the cluster may change between any two of its steps."""

import itertools

import pytest

from extender.features.autoscaling.autoscalers import Autoscalers, Running
from extender.features.rebalance.consolidation import SURVIVES_AFTER
from tests.support.build import keeping, node, pod, policy, pool, unit
from tests.support.scene import Scene

LOADS = {"hot": 9, "light": 1, "late": 1, "full": 2, "empty": 0, "cordoned": 1, "cordoned2": 1}
ALL_ON = {"consolidate": {"enabled": True}, "returnToEarlierUnit": {"enabled": True, "roomFor": "0s"}}


def busy_scene():
    cordoned = [node(name) | {"spec": {"unschedulable": True}} for name in ("cordoned", "cordoned2")]
    others = node("full", {"pool": "a"}), node("late", {"pool": "b"}), node("empty", zone="z"), pod("bare", on="full")
    rules = policy(unit("a"), unit("b")), keeping("held", {"app": "held"}, 2)
    scene = Scene(dict(LOADS), *cordoned, *others, *rules, config={"load": {"strategy": "pack"}}, **ALL_ON)
    scene.cluster[Autoscalers].assume([Running("one", "")])
    scene.passes(1).round()
    scene.rebalancer.consolidation.closed.add("light")
    scene.deploy("busy", ["hot"], 2.5).deploy("api", ["light"], 0.5).deploy("web", ["late"], 0.5)
    return scene.deploy("held", ["cordoned", "cordoned2"], 0.1).passes(SURVIVES_AFTER // 60 + 1)


def lose(scene, name):
    for one in [one for one in scene.cluster.pods.values() if one.node == name]:
        scene.delete(one.name)
    scene.cluster.remove_node(name, scene.now)


def swap(scene, name):
    """The new node gets the old one's row."""
    lose(scene, name)
    scene.add(node("new"), keeping("other", {"app": "other"}, 1))
    scene.deploy("other", ["new"], 0.1)


def grow(scene, _):
    scene.add(*pool("more", 100))


@pytest.mark.parametrize("for_drains", [False, True])
@pytest.mark.parametrize(("change", "name"), [*itertools.product((lose, swap), LOADS), (grow, "")])
def test_a_round_outlasts_any_change_of_nodes_and_moves_nothing_from_a_new_one(change, name, for_drains):
    for at in itertools.count():
        scene, pauses = busy_scene(), itertools.count()

        def meanwhile(scene=scene, pauses=pauses, at=at):
            if next(pauses) == at:
                change(scene, name)

        moves = scene.round(for_drains=for_drains, meanwhile=meanwhile)
        assert "other-0" not in moves
        if next(pauses) <= at:
            assert at > 2 and moves
            return

"""Filter accepts what the planner has placed, on random clusters."""

from random import Random

import pytest

from extender.scheduling.what_if import Placement, Terms, WhatIf
from tests.support import build
from tests.support.build import node, owned_by, pod, policy, reading, unit
from tests.support.world import World

TERMS = Terms(), Terms(later_unit=False), Terms(later_unit=False, relaxed_rules=False, worse_spread=False)


def replica(name, app):
    options = {"web": {}, "apart": {"affinity": build.keeps_apart({"app": "apart"})}, "host": {"hostNetwork": True}}
    return pod(name, {"app": app}, cpu=1, meta=owned_by("ReplicaSet", app), **options[app])


def random_world(random):
    choice, manifests = random.choice, []
    for name in "uvwxyz"[: random.randint(2, 6)]:
        ips = choice([None, 0, 1, 2, 4])
        manifests.append(node(name, {"pool": choice("abc")}, cpu=choice([2, 8]), zone=choice("pq"), ips=ips))
        manifests += [reading(name, choice([0, 1, 5]))] * choice([0, 1])
    units = [unit(pool, choice([None, 1, 2, 3])) for pool in "abc"[: random.randint(1, 3)]]
    return World(*manifests, policy(*units), load={"thresholds": choice([{}, {"cpu": 60}])}, shortlist=0)


def offer(world, manifest, names):
    """What kube-scheduler's own filters leave of these nodes."""
    app, nodes = manifest["metadata"]["labels"]["app"], world.cluster.nodes
    here = {name: [one for one in world.cluster.pods.values() if one.node == name] for name in names}
    with_room = (name for name in here if 1000 * len(here[name]) < nodes.allocatable["cpu"][nodes.row_of[name]])
    return [name for name in with_room if app != "apart" or all(one.labels["app"] != app for one in here[name])]


@pytest.mark.parametrize("terms", TERMS, ids=["rescue", "scale-down", "rebalance"])
def test_filter_accepts_each_placement_of_a_plan_that_is_carried_out_in_order(terms):
    """No caller plans a pod onto a node that another has just left, so those are off the offer."""
    carried_out = 0
    for seed in range(50):
        world = random_world(random := Random(seed))
        cluster, names = world.cluster, list(world.cluster.nodes.existing())
        olds = [replica(f"old-{index}", random.choice(["web", "web", "apart", "host"])) for index in range(9)]
        for one in olds[:4]:
            world.place(one, offer(world, one, names))
        plan, steps, before = WhatIf(cluster, world.now), [], world.fingerprint()
        for index, old in enumerate(random.sample(olds, 7)):
            new = replica(f"new-{index}", old["metadata"]["labels"]["app"])
            replacing = cluster.pods.get(f"default/{old['metadata']['name']}")
            others = [name for name in names if not (replacing and replacing.node == name)]
            placement = plan.place(world.record(new), terms, replacing=replacing, among=cluster.nodes.mask_of(others))
            if isinstance(placement, Placement):
                plan.make(placement)
                steps.append((new, placement, names := others))
        assert world.fingerprint() == before, seed
        for new, placement, names in steps:
            if placement.replacing:
                world.terminate(placement.replacing.name)
            assert placement.node in world.allowed(new, offer(world, new, names)), seed
            world.bind(new, placement.node)
        carried_out += len(steps)
    assert carried_out > 100

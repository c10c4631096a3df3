"""Who may not be evicted."""

import pytest

from extender.kube import objects
from extender.kube.convert import convert
from extender.moves.candidate import Candidate
from extender.moves.gate import LEAVING, Gate
from extender.moves.machine import Phase
from extender.moves.move import Move
from extender.moves.recent import Moves
from tests.support.build import node, owned_by, pod, stamp, volume
from tests.support.world import START, World

WEB = owned_by("ReplicaSet", "web")
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def gate_of(world):
    return Gate(world.cluster, {"default-scheduler"}, "Rebalanced", world.now)


def spec_objection(manifest, volumes):
    world = World(node("a"), manifest)
    (record,) = world.cluster.pods.values()
    return gate_of(world).spec_objection(Candidate(record, convert(manifest, objects.Pod), (0, 0), volumes))


@pytest.mark.parametrize("meta", [{}, owned_by("DaemonSet", "agent"), owned_by("Node", "a")])
def test_ownerless_daemon_and_static_pods_stay(meta):
    world = World(node("a"), pod("p", on="a", meta=meta))
    assert "ownerless" in gate_of(world).standing_objection(world.cluster.pods["default/p"])


@pytest.mark.parametrize("leave", [World.terminate, World.delete])
def test_a_pod_that_is_terminating_or_gone_is_not_evicted(leave):
    world = World(node("a"), pod("p", on="a", meta=WEB))
    before = world.cluster.pods["default/p"]
    assert gate_of(world).standing_objection(before) is None
    leave(world, "p")
    assert gate_of(world).standing_objection(world.cluster.pods.get(before.uid, before)) == LEAVING


@pytest.mark.parametrize(
    ("moves_ago", "objection"), [([], None), ([2000], None), ([2000, 100], "a recent replacement")]
)
def test_a_young_pod_is_spared_only_if_one_of_our_moves_may_have_made_it(moves_ago, objection):
    meta = WEB | {"creationTimestamp": stamp(START - 90)}
    world = World(node("a"), *(pod(name, on="a", meta=meta, status=READY) for name in "pq"))
    young = world.cluster.pods["default/p"]
    world.cluster[Moves].recent[young.workload] = [
        Move(young.workload, "gone", "b", "a", (0, 0), START - ago, phase=Phase.DONE) for ago in moves_ago
    ]
    assert gate_of(world).objection(young, world.now) == objection


@pytest.mark.parametrize(
    ("controls", "objection"), [([False, True], None), ([False], "no controller would replace it")]
)
def test_one_of_a_pods_owners_must_be_its_controller(controls, objection):
    owners = [WEB["ownerReferences"][0] | {"controller": one} for one in controls]
    assert spec_objection(pod("p", on="a", meta={"ownerReferences": owners}), {}) == objection


@pytest.mark.parametrize(
    ("kind", "pvc", "mode", "may_move"),
    [
        ("StatefulSet", "data-db-0", "ReadWriteOnce", True),
        ("StatefulSet", "common", "ReadWriteOnce", False),
        ("ReplicaSet", "data-db-0", "ReadWriteOnce", False),
        ("ReplicaSet", "common", "ReadWriteMany", True),
    ],
)
def test_a_single_node_volume_moves_only_with_the_stateful_set_pod_that_owns_it(kind, pvc, mode, may_move):
    disk = convert(volume("disk") | {"spec": {"accessModes": [mode]}}, objects.PersistentVolume)
    objection = spec_objection(pod("db-0", on="a", meta=owned_by(kind, "db"), pvcs=[pvc]), {pvc: disk})
    assert (objection is None) == may_move

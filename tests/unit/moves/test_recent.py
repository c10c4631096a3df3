"""Which pod is a move's replacement, when the move is over, and for how long it is remembered."""

import pytest

from extender.moves.machine import Phase, Seen
from extender.moves.move import Move
from extender.moves.recent import Moves
from extender.state import Workload
from tests.support.build import node, owned_by, pod, reading, stamp
from tests.support.world import START, World

WEB = Workload("default", "ReplicaSet", "web")
UNANSWERED = Seen.NO_ANSWER, Seen.POD_STAYS


def replica(name, on=None, *, app="web", created=START, ready=True):
    meta = owned_by("ReplicaSet", app) | {"creationTimestamp": stamp(created)}
    return pod(name, on=on, meta=meta, status={"conditions": [{"type": "Ready", "status": str(ready)}]})


@pytest.fixture
def world():
    olds = (replica(name, "a", created=START - 1000) for name in ("old", "other"))
    return World(*map(node, "abc"), *olds, load={"window": "60s"}, rebalance={"replacementGrace": "1000s"})


def evict(world, name="old", to="b", answers=(Seen.POD_LEAVING,), workload=WEB):
    move = Move(workload, f"default/{name}", "a", to, (0, 0), world.now, reason="Rebalanced", back_off=50)
    for seen in (Seen.APPROVED, *answers):
        world.cluster[Moves].observe(move, seen)
    return move


def move_for(world, manifest):
    return world.cluster[Moves].move_for(world.record(manifest))


def test_a_replacement_is_awaited_for_ten_minutes(world):
    move = evict(world)
    world.wait(599)
    assert move_for(world, replica("new")) is move
    world.wait(1)
    assert (move_for(world, replica("new")), move.phase) == (None, Phase.SETTLING)


def test_a_move_is_remembered_for_the_wait_the_window_and_the_grace(world):
    move = evict(world)
    world.wait(600 + 60 + 1000 - 1)
    assert list(world.cluster[Moves]) == [move]
    world.wait(1)
    assert not world.cluster[Moves].recent


def test_a_refusal_holds_for_its_back_off_and_leaves_other_moves_alone(world):
    moves, accepted = world.cluster[Moves], evict(world, "other")
    evict(world, answers=[Seen.REFUSED])
    world.wait(49)
    assert (list(moves.backed_off), list(moves)) == ([("Rebalanced", WEB)], [accepted])
    world.wait(1)
    assert not moves.backed_off


@pytest.mark.parametrize("leave", [World.terminate, World.delete])
@pytest.mark.parametrize(("after", "counts"), [(69, True), (70, False)])
def test_an_unanswered_eviction_counts_if_the_pod_leaves_while_it_could_still_land(world, leave, after, counts):
    move = evict(world, answers=UNANSWERED)
    world.wait(after)
    assert not list(world.cluster[Moves])
    leave(world, "old")
    world.wait(0)
    assert list(world.cluster[Moves]) == [move] * counts


def test_a_pod_that_is_evicted_again_after_a_doubt_makes_one_move(world):
    evict(world, answers=UNANSWERED)
    again = evict(world)
    world.delete("old")
    world.wait(1)
    assert list(world.cluster[Moves]) == [again]


def test_a_replica_from_before_the_move_is_not_its_replacement(world):
    evict(world)
    assert move_for(world, replica("earlier", created=START - 60)) is None


def test_a_move_has_one_replacement_even_before_its_eviction_is_answered(world):
    evict(world, answers=[])
    world.add(replica("new", "b"))
    assert move_for(world, replica("next")) is None


def test_each_new_replica_that_holds_a_reservation_takes_one_move_of_its_own_workload(world):
    evict(world, "db", workload=WEB._replace(name="db"))
    first, second = evict(world), evict(world, "other", to="c")
    for manifest in replica("db-new", app="db"), replica("earlier", created=START - 60), replica("one"):
        world.filter(manifest)
    assert [move_for(world, replica(name)) for name in ("one", "two")] == [first, second]
    world.filter(replica("two"))
    assert move_for(world, replica("three")) is None


@pytest.mark.parametrize(("lands_on", "replaced"), [("b", [True, False]), ("c", [False, True]), ("a", [True, False])])
def test_a_replacement_ends_the_move_that_was_planned_for_its_node_or_else_the_oldest(world, lands_on, replaced):
    moves = evict(world), evict(world, "other", to="c")
    world.add(replica("new", lands_on))
    assert [bool(move.replacement) for move in moves] == replaced


def is_settled_by_readings_of(world, nodes):
    world.wait(120)
    world.add(*(reading(name, 1) for name in nodes))
    return not world.cluster[Moves].unsettled()


@pytest.mark.parametrize(
    ("gone", "ready", "read", "is_settled"),
    [
        ("old", True, "ab", True),
        ("other", True, "ab", False),
        ("old", False, "ab", False),
        ("old", True, "a", False),
    ],
    ids=["all is done", "the old pod is still there", "a new one is not ready", "one node has only an old reading"],
)
def test_a_move_settles_once_it_is_over_and_both_nodes_have_been_read_since(world, gone, ready, read, is_settled):
    world.add(reading("b", 1, at=START - 1))
    evict(world)
    world.delete(gone)
    world.add(replica("new", "b"), replica("newer", "c", ready=ready))
    assert is_settled_by_readings_of(world, read) == is_settled


def test_readings_from_before_the_old_pod_ended_do_not_cover_its_move(world):
    evict(world)
    world.add(replica("new", "b"))
    world.wait(120)
    world.add(reading("a", 1), reading("b", 1))
    world.wait(1)
    world.delete("old")
    assert world.cluster[Moves].unsettled()
    assert is_settled_by_readings_of(world, "ab")


@pytest.mark.parametrize("answers", [UNANSWERED, [Seen.POD_STAYS]], ids=["doubted", "turned down"])
def test_nothing_is_kept_of_an_eviction_that_never_landed(world, answers):
    evict(world, answers=answers)
    world.wait(70)
    assert not (world.cluster[Moves].recent or world.cluster[Moves]._doubted)


@pytest.mark.parametrize(
    ("on", "created", "is_replaced"), [("b", START, True), (None, START, False), ("b", START - 60, False)]
)
def test_a_recalled_move_is_replaced_only_by_a_new_replica_that_is_bound(world, on, created, is_replaced):
    world.add(replica("new", on, created=created))
    move = Move(WEB, "gone", "a", "c", (0, 0), START)
    world.cluster[Moves].observe(move, Seen.RECALLED)
    assert bool(move.replacement) == is_replaced


def test_a_replica_that_was_there_just_before_the_move_is_not_its_replacement(world):
    evict(world).bystanders = frozenset({"default/bystander"})
    assert move_for(world, replica("bystander")) is None


def test_only_a_refusal_backs_a_workload_off(world):
    evict(world)
    assert not world.cluster[Moves].backed_off

"""A unit's `max` as a percentage."""

import math
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.resource_policy.occupancy import cap_of, waiting_in
from extender.features.resource_policy.status import status_of
from extender.state.units.policy_spec import Unit
from tests.support.build import owned_by, pod, pods, policy, pool, unit
from tests.support.processes import ROOT, extender_command
from tests.support.world import World

WEB = {"app": "web"}
POOLS = [one for name in "abc" for one in pool(name, 1, cpu=999)]


def replicas(count, name="web", revision="v1", kind="ReplicaSet", **options):
    label = "pod-template-hash" if kind == "ReplicaSet" else "controller-revision-hash"
    owner = owned_by(kind, f"{name}-{revision}" if kind == "ReplicaSet" else name)
    return pods(f"{name}-{revision}", count, WEB | {label: revision}, meta=owner, **options)


def split(placed):
    return Counter(node and node[0] for node in placed.elements())


@given(st.integers(0, 100), st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_a_burst_ends_on_the_share_however_late_the_watch_is(percent, sightings):
    world, burst = World(*POOLS, policy(unit("a", f"{percent}%"), unit("b"))), replicas(len(sightings))
    world.add(*(one for one, (is_seen, _) in zip(burst, sightings, strict=True) if is_seen))
    placed = Counter()
    for one, (_, lands) in zip(burst, sightings, strict=True):
        placed[(world.place(one) if lands else world.filter(one)[0])[0]] += 1
    assert placed["a"] == math.ceil(Fraction(percent, 100) * len(burst))


def test_waiting_pods_count_so_the_first_of_a_burst_fill_the_share():
    world = World(*POOLS, policy(unit("a", "30%"), unit("b")), *(burst := replicas(10)))
    assert [world.place(one)[0] for one in burst] == list("aaabbbbbbb")


def test_each_workload_and_each_revision_has_a_share_of_its_own():
    world = World(*POOLS, policy(unit("a", "30%"), unit("b"), selector={}))
    for batch in (replicas(10), replicas(10, "api"), replicas(10, revision="v2")):
        assert split(world.place_all(batch)) == {"a": 3, "b": 7}
    assert cap_of(world.cluster.policies.valid["default/web"], 0) == 9


def test_a_stateful_set_keeps_one_share_across_revisions():
    world = World(*POOLS, policy(unit("a", "30%"), unit("b")))
    assert split(world.place_all(replicas(10, kind="StatefulSet"))) == {"a": 3, "b": 7}
    world.delete("web-v1-9")
    assert split(world.place_all(replicas(1, revision="v2", kind="StatefulSet"))) == {"b": 1}


def test_counts_resources_and_shares_mix():
    units = unit("a", 4), unit("b", "50%", maxResources={"cpu": 6}), unit("c")
    world = World(*POOLS, policy(*units))
    assert split(world.place_all(replicas(10, cpu=1))) == {"a": 4, "b": 5, "c": 1}
    assert split(world.place_all(replicas(10, "api", cpu=1))) == {"b": 1, "c": 9}


def test_pods_in_a_last_resort_on_the_same_nodes_use_up_the_share():
    world = World(*POOLS, policy(unit("a", "30%"), unit("b"), unit("a")))
    assert split(world.place_all(replicas(40)[:20], ["a-0"])) == {"a": 20}
    assert split(world.place_all(replicas(40)[20:])) == {"b": 20}


def test_a_running_workload_is_seated_by_the_share_of_all_its_pods():
    world = World(*POOLS, *replicas(100, on="a-0")[:30], *replicas(100, on="b-0")[30:])
    world.add(policy(unit("a", "30%"), unit("b"), unit("a")))
    assert list(map(len, world.cluster.policies.valid["default/web"].members)) == [30, 70, 0]


def test_terminating_pods_hold_a_seat_if_asked_to_but_never_raise_the_share():
    world = World(*POOLS, policy(unit("a", "30%"), unit("b"), ignoreTerminatingPod=False))
    world.place_all(replicas(10))
    for one in list(world.cluster.pods.values()):
        if one.node == "b-0":
            world.terminate(one.name)
    assert split(world.place_all(replicas(17)[10:])) == {"b": 7}


def test_a_policy_that_comes_later_counts_the_pods_that_wait():
    world = World(*POOLS, *replicas(10))
    world.add(policy(unit("a", "30%"), unit("b", 5)))
    assert waiting_in(world.cluster.policies.valid["default/web"]) == ([3, 5], 2)
    world.delete("web-v1-0")
    world.add(pod("web-v1-1", WEB, on="b-0"))
    assert waiting_in(world.cluster.policies.valid["default/web"]) == ([3, 4], 1)


@pytest.mark.parametrize(
    ("written", "of_a_thousand"),
    [("30%", 300), (" 30 % ", 300), ("0.07%", 1), ("12.5%", 125), ("0%", 0), ("100%", 1000)],
)
def test_a_percentage_is_rounded_up_exactly(written, of_a_thousand):
    assert Unit.model_validate({"max": written}).share_of(1000) == of_a_thousand


@pytest.mark.parametrize("written", [6, "6", 6.0])
def test_a_count_is_read_as_before(written):
    assert Unit.model_validate({"max": written}).count == 6


@pytest.mark.parametrize("written", ["101%", "-5%", "%", 0.3, -1, "thirty", True, [30]])
def test_any_other_cap_is_refused_with_the_two_forms(written):
    with pytest.raises(ValueError, match="a count such as 6, or a percentage"):
        Unit.model_validate({"max": written})


def test_the_status_names_a_label_that_no_node_has():
    cluster = World(*POOLS, policy(unit("a"), scaleIn={"balanceBy": "zones"})).cluster
    (ready,) = status_of(cluster, cluster.policies.sources["default/web"], {})["conditions"]
    assert (ready["status"], ready["message"]) == ("True", "scaleIn.balanceBy: no node has the label zones")


def test_explain_applies_the_policy_that_comes_with_a_workload():
    assert "(30% of 1)" in extender_command("explain", ROOT / "deploy/examples/spot-with-share.yaml", "--demo").stdout

"""An edit that is invalid frees no pod, and one that lowers a cap is met by the next scale-in."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.resource_policy.status import status_of
from extender.features.resource_policy.surplus import surplus_of
from extender.scheduling.advice import warnings_about
from tests.support.build import node, owned_by, pod, pods, policy, pool, unit
from tests.support.world import World

WEB = {"app": "web"}


def edition(generation, cap, uid="one"):
    return policy(unit("a", cap), meta={"generation": generation, "uid": uid})


def status(world):
    return status_of(world.cluster, world.cluster.policies.sources["default/web"], {})


def units(*policies):
    return World(*pool("a", 1), *pool("b", 1), *policies).place_all(pods("p", 4, WEB))


def test_the_last_valid_spec_stays_in_force_and_outlasts_a_restart():
    world = World(edition(1, 2), edition(2, -1))
    written = status(world)
    assert (written["conditions"][0]["reason"], written["conditions"][0]["status"]) == ("Invalid", "False")
    assert written["conditions"][0]["message"].startswith("the last valid spec stays in force: units[0].max")
    restarted = edition(2, -1) | {"status": written}
    assert units(edition(1, 2), edition(2, -1)) == units(restarted) == {"a-0": 2, None: 2}
    assert units(restarted, edition(3, 3) | {"status": written}) == {"a-0": 3, None: 1}


@pytest.mark.parametrize("stored", ["", "[", "7", '{"units": 3}', "[" * 100_000])
def test_a_stored_spec_that_cannot_be_read_counts_as_none(stored):
    assert None not in units(edition(2, -1) | {"status": {"lastValidSpec": stored, "observedGeneration": 2}})


def test_one_that_was_never_valid_holds_no_pod_and_only_its_own_pods_are_told():
    world = World(*pool("b", 1), edition(1, 2, "deleted"), edition(1, -1))
    assert world.passing(pod("p", WEB)) == ["b-0"]
    told = [[reason for reason, _ in warnings_about(world.decide(pod("p", labels)))] for labels in (WEB, {})]
    assert told == [["InvalidResourcePolicy"], []]


@given(st.lists(st.sampled_from("xyz"), min_size=1, max_size=20), st.integers(0, 20))
def test_the_surplus_is_just_what_is_beyond_the_cap_and_what_stays_is_even_over_zones(zones, cap):
    running = (pod(f"p{n}", WEB, on=zone, meta=owned_by("ReplicaSet", "web")) for n, zone in enumerate(zones))
    world = World(*(node(zone, {"pool": "a"}, zone=zone) for zone in "xyz"), *running, policy(unit("a", cap)))
    surplus = surplus_of(world.cluster.nodes, world.cluster.policies.valid["default/web"])
    staying = Counter(zones) - Counter(one.node for one in surplus)
    assert staying.total() == min(cap, len(zones))
    assert all(staying[one.node] >= max(staying.values(), default=0) - 1 for one in surplus)


def test_a_cap_on_resources_has_a_surplus_too():
    running = pods("p", 5, WEB, on="a-0", cpu=1, meta=owned_by("ReplicaSet", "web"))
    world = World(*pool("a", 1), *running, policy(unit("a", maxResources={"cpu": "3500m"})))
    assert len(surplus_of(world.cluster.nodes, world.cluster.policies.valid["default/web"])) == 2

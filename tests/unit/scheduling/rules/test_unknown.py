import pytest

from extender.kube.resources import POLICIES
from extender.scheduling.rules.unknown import NO_POLICIES, TAKING_OVER, limits_on
from tests.support.build import STAMP, node, owned_by, pod, policy, pool, unit
from tests.support.world import World

WEB = {"app": "web"}


@pytest.mark.parametrize(("caps", "limits"), [((1, None), {"default/web"}), ((None, None), set())])
def test_a_policy_is_a_limit_if_any_of_its_units_is_capped(caps, limits):
    world = World(policy(*map(unit, "ab", caps)))
    assert limits_on(world.cluster, world.record(pod("p", WEB))) == limits


def test_the_last_leaders_bindings_hold_back_only_the_pods_under_the_same_limit():
    world = World(*pool("a", 1), policy(unit("a", 5)))
    world.cluster.limits_in_doubt = {"default/web"}
    assert (world.statuses(pod("p", WEB)), world.passing(pod("q"))) == ({"a-0": TAKING_OVER}, ["a-0"])


@pytest.mark.parametrize(
    ("options", "waits"),
    [
        ({"labels": WEB}, True),
        ({"meta": owned_by("StatefulSet", "db")}, True),
        ({"labels": {"app": "bare"}}, True),
        ({"labels": {"app": "bare"}, "meta": owned_by("StatefulSet", "other")}, False),
        ({"labels": {"app": "other"}}, False),
        ({}, False),
    ],
)
def test_while_policies_cannot_be_read_a_pod_waits_if_it_had_one_or_its_like_are_in_a_unit(options, waits):
    marked = {"annotations": {STAMP: "unread/unit"}}
    world = World(node("n", {"pool": "a"}), policy(unit("a")))
    world.cluster.unread.add(POLICIES)
    world.add(pod("db-0", on="n", meta=marked | owned_by("StatefulSet", "db")))
    world.add(pod("bare", {"app": "bare", "added": "later"}, on="n", meta=marked))
    assert world.statuses(pod("p", **options)) == {"n": NO_POLICIES if waits else None}

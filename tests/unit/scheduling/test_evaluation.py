"""What filter returns, and when a cap gives way."""

import pytest

from tests.support.build import owned_by, pod, policy, pool, stamp, unit
from tests.support.world import START, World


@pytest.mark.parametrize(("spec", "count"), [({}, 3), ({"schedulingGroup": {"podGroupName": "gang"}}, 1)])
def test_a_pod_of_a_group_holds_an_ip_on_one_node_only(spec, count):
    assert len(World(*pool("a", 3, ips=50)).passing(pod("p", **spec))) == count


@pytest.mark.parametrize(("second_cap", "passing"), [(0, ["a-0"]), (1, [])])
def test_no_place_is_borrowed_while_a_later_unit_is_waited_for(second_cap, passing):
    def replica(revision, **spec):
        labels = {"app": "web", "pod-template-hash": revision}
        meta = owned_by("ReplicaSet", f"web-{revision}") | {"creationTimestamp": stamp(START)}
        return pod(revision, labels, meta=meta, **spec)

    rule = policy(unit("a", 1), unit("b", second_cap), whenTryNextUnits={"policy": "ExceedMax"})
    world = World(*pool("a", 1), *pool("b", 1), rule, replica("old", on="a-0"))
    world.wait(5)
    assert world.passing(replica("new"), ["a-0"]) == passing

"""What a ResourcePolicy's status says of its units."""

from extender.features.resource_policy.status import status_of
from tests.support.build import node, policy, unit
from tests.support.world import World


def ready(world):
    (condition,) = status_of(world.cluster, world.cluster.policies.sources["default/web"], {})["conditions"]
    return condition["status"], condition["reason"], condition["message"]


def test_a_unit_with_no_node_is_named_until_it_has_one_and_the_policy_stays_ready():
    world = World(node("b", {"pool": "b"}), policy(unit("spot"), unit("b"), {}))
    remark = "unit 1 (ecs pool=spot) matches no node: check its selector, unless its pool is scaled to zero"
    assert ready(world) == ("True", "InForce", remark)
    world.add(node("new", {"pool": "spot"}))
    assert ready(world) == ("True", "InForce", "")


def test_a_fault_comes_before_an_empty_unit():
    status, reason, message = ready(World(policy(unit("spot"), consumerRef={"name": "x"})))
    assert (status, reason) == ("False", "NotFullyHonoured")
    assert message.startswith("consumerRef is not supported; unit 1 ")

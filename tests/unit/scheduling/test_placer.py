"""What filter has told kube-scheduler about a pod holds for the calls that follow."""

from tests.support.build import pod, policy, pool, unit
from tests.support.world import World

WEB = {"app": "web"}
URGENT = pod("p", WEB, priority=10)


def preempting_first():
    world = World(*pool("a", 1), *pool("b", 1), policy(unit("a"), unit("b"), preemptPolicy="BeforeNextUnit"))
    world.add(pod("low-a", on="a-0"), pod("low-b", on="b-0"))
    return world


def test_a_pod_is_bound_in_the_unit_that_filter_chose_though_an_earlier_one_has_opened():
    rule = policy(unit("a", 1), unit("b"), whenTryNextUnits={"policy": "ExceedMax"})
    world = World(*pool("a", 1), *pool("b", 1), rule, pod("first", WEB, on="a-0"))
    assert world.filter(pod("p", WEB)) == ["b-0"]
    world.delete("first")
    assert world.placer.reserve(world.record(pod("p", WEB)), "b-0", world.now).unit.position == 1


def test_the_time_to_preempt_runs_from_the_first_refusal():
    world = preempting_first()
    for passing in ([], [], ["b-0"]):
        assert world.filter(URGENT, ["b-0"]) == passing
        world.wait(1)


def test_a_pod_that_was_refused_so_that_it_would_preempt_may_do_so_only_in_the_earlier_unit():
    world = preempting_first()
    assert world.filter(URGENT, ["b-0"]) == []
    assert world.preempt(URGENT, {"b-0": ["low-b"]}) == []
    assert world.preempt(URGENT, {"a-0": ["low-a"], "b-0": ["low-b"]}) == ["a-0"]


def test_a_nominated_node_in_a_later_unit_is_refused_only_once():
    world = World(*pool("a", 1), *pool("b", 1), policy(unit("a"), unit("b")))
    nominated = pod("p", WEB, status={"nominatedNodeName": "b-0"})
    assert [world.filter(nominated, ["b-0"]) for _ in range(2)] == [[], ["b-0"]]

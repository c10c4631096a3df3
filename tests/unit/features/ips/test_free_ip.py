import numpy as np
import pytest

from extender.features.ips.free_ip import NO_IP, ip_holders
from extender.scheduling.placer import NoRoom
from extender.state import Reservation
from tests.support.build import IPS, node, pod, pods, pool
from tests.support.world import World


@pytest.mark.parametrize(("condition", "passes"), [("False", False), ("True", True), ("Unknown", True), (None, True)])
def test_the_condition_decides_however_few_pods_there_are(condition, passes):
    world = World(node("n", ips=30, **({"SufficientIP": condition} if condition else {})), *pods("old", 5, on="n"))
    assert bool(world.passing(pod("p"))) == passes


@pytest.mark.parametrize(
    "exempt",
    [
        {"hostNetwork": True},
        {"meta": {"annotations": {"k8s.aliyun.com/pod-eni": "true"}}},
        {"labels": {"k8s.aliyun.com/ignore-by-terway": "true"}},
    ],
)
def test_pods_that_need_no_ip_pass_and_do_not_count(exempt):
    world = World(node("n", ips=1), node("short", SufficientIP="False"), pod("old", on="n", **exempt))
    assert world.place(pod("takes-the-ip")) == "n"
    assert world.passing(pod("p")) == []
    assert set(world.passing(pod("q", **exempt))) == {"n", "short"}


def test_an_ip_is_used_until_the_pod_is_gone_and_has_cooled():
    world = World(node("n", ips=2), *pods("old", 2, on="n"), ip={"cooldown": "30s"})
    world.add(pod("old-0", on="n", meta={"deletionTimestamp": "2027-01-01T00:00:00Z"}))
    world.wait(60)
    assert world.statuses(pod("p")) == {"n": NO_IP}
    world.delete("old-0")
    world.add(pod("old-1", on="n", status={"phase": "Succeeded"}))
    world.wait(29)
    assert world.passing(pod("p")) == []
    world.wait(1)
    assert world.place_all(pods("p", 3)) == {"n": 2, None: 1}


@pytest.mark.parametrize("text", ["many", "-1", "1.5", "", "9" * 40])
def test_a_bad_annotation_is_reported_and_affects_only_its_node(text):
    world = World(node("bad", annotations={IPS: text}), node("full", ips=0))
    assert world.passing(pod("p")) == ["bad"]
    assert IPS in world.cluster.problems["Node", "bad"]
    world.add(node("bad", ips=3))
    assert not world.cluster.problems


def test_pods_seen_before_their_node_count_once_it_arrives():
    world = World(pod("old", on="n"))
    assert world.passing(pod("p"), ["n", "never-seen"]) != []
    world.add(node("n", ips=1))
    assert world.passing(pod("p"), ["n", "never-seen"]) == ["never-seen"]


def test_a_claim_holds_an_ip_on_every_node_in_it_until_it_narrows():
    world = World(*pool("a", 2, ips=1))
    assert len(world.filter(pod("first"))) == 2
    assert world.decide(pod("second")).choice.contests
    assert world.filter(pod("second")) == []
    world.placer.reserve(world.record(pod("first")), "a-0", world.now)
    assert world.filter(pod("second")) == ["a-1"]
    with pytest.raises(NoRoom, match="no free pod IP"):
        world.bind(pod("second"), "a-0")
    assert list(world.cluster.reservations.open) == ["default/first"]


def test_a_pod_filtered_again_and_again_holds_one_claim_that_never_blocks_it():
    world = World(node("n", ips=1))
    assert all(world.filter(pod("p")) == ["n"] for _ in range(100))
    assert len(world.cluster.reservations.open) == 1
    assert world.cluster.reservations.overdue(world.now + 29, 30) == []
    assert len(world.cluster.reservations.overdue(world.now + 31, 30)) == 1


def test_a_claim_is_not_overdue_while_older_ones_are_still_landing():
    world = World(node("n"))
    for one in pods("p", 2):
        world.filter(one)
        world.wait(1)
    world.wait(40)
    world.add(pod("p-0", on="n"))
    assert world.cluster.reservations.overdue(world.now + 29, 30) == []
    assert len(world.cluster.reservations.overdue(world.now + 31, 30)) == 1


@pytest.mark.parametrize(
    ("running", "cooling", "certain", "undecided", "offered"),
    [
        (0, 0, 0, 0, 2),
        (0, 0, 0, 3, 2),
        (0, 0, 0, 4, 1),
        (0, 0, 2, 2, 2),
        (0, 0, 2, 3, 1),
        (2, 0, 0, 3, 1),
        (0, 2, 0, 3, 1),
    ],
)
def test_a_pod_gets_one_node_once_undecided_pods_hold_half_the_ips_left(running, cooling, certain, undecided, offered):
    world = World(node("a", ips=8), node("b", ips=8), ip={"cooldown": "30s"})
    for name in "ab":
        world.add(*pods(f"running-{name}", running, on=name), *pods(f"gone-{name}", cooling, on=name))
        for index in range(cooling):
            world.delete(f"gone-{name}-{index}")
        for one in pods(f"certain-{name}", certain):
            world.filter(one, [name])
    for one in pods("undecided", undecided):
        world.cluster.reservations.put(Reservation(world.record(one), np.array([1, 2]), None, (0.0, 0.0), world.now))
    assert len(world.passing(pod("p"))) == offered


def test_an_ip_that_cools_is_shown_as_in_use():
    world = World(node("n", ips=3), *pods("old", 3, on="n"), ip={"cooldown": "30s"})
    world.delete("old-0")
    assert world.decide(pod("p")).explain(NO_IP, 1).figures.startswith("3 of 3 IPs in use")


def test_a_pod_preempts_just_enough_holders_of_ips_and_first_those_that_are_leaving_anyway():
    holders = [pod(name, on="n", priority=priority) for priority, name in enumerate(["low", "middle", "leaving"])]
    world = World(node("n", ips=4), pod("host", on="n", hostNetwork=True, priority=-1), *holders)
    world.terminate("leaving")
    assert world.filter(pod("coming")) == ["n"]
    urgent = world.record(pod("urgent", priority=9))
    assert [one.name for one in ip_holders(world.cluster, urgent, 1, [])] == ["leaving"]
    assert ip_holders(world.cluster, urgent, 1, [world.cluster.pods["default/low"]]) == []

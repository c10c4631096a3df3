"""What each CNI's objects say of a node's IPs."""

from contextlib import suppress
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.ips.cni.terway import OUR_REASON
from extender.features.ips.limit import MOST, addresses_in
from extender.features.ips.limits import IpLimits
from extender.features.registry import Config
from tests.support.build import node, pod, pods
from tests.support.cni import addresses, cilium_node, cilium_pools, network_config, with_cidrs
from tests.support.world import World

ALL = ["terway", "cilium", "azure", "pod-cidr"]
ENI = {"eni": {"instance-type": "m5.large"}}
FULL = "NCUpdateSubnetFullError"


def limit_of(world, name="n"):
    found = world.cluster[IpLimits].in_force().get(name)
    return found and found[1].pods


def world_of(source, *manifests):
    return World(node("n"), *manifests, ip={"sources": source})


@pytest.mark.parametrize(
    ("source", "manifest", "limit"),
    [
        ("pod-cidr", with_cidrs(node("n"), "10.4.0.0/28"), 13),
        ("pod-cidr", with_cidrs(node("n"), "fd00::/64", "10.4.0.0/28"), 13),
        ("pod-cidr", with_cidrs(node("n"), "fd00::/64"), MOST),
        ("pod-cidr", node("n"), None),
        ("terway", with_cidrs(node("n"), "10.4.0.0/28"), None),
        ("cilium", cilium_node("n", {"podCIDRs": ["10.0.0.0/28"]}), 12),
        ("cilium", cilium_node("n", {"podCIDRs": ["10.0.0.0/28"]}, ingress={"ipv4": "10.0.0.3"}), 11),
        ("cilium", cilium_node("n", {"podCIDRs": ["10.0.0.0/28"]}, health={}), 13),
        ("cilium", cilium_node("n", {"pool": addresses(10), "pre-allocate": 8}, used=10, **ENI), None),
        ("cilium", cilium_node("n", {"pool": addresses(10), "max-allocate": 20}, used=4, **ENI), 18),
        ("cilium", cilium_node("n", cilium_pools("10.0.0.0/28", needed=20)), None),
        ("cilium", with_cidrs(node("n"), "10.4.0.0/28"), None),
        ("azure", network_config("n", 30, addresses(16)), 30),
        ("azure", network_config("n", 30, addresses(16), released=2, status=FULL), 14),
        ("azure", network_config("n", assignmentMode="static", type="overlay", primaryIP="10.2.0.0/28"), 16),
        (
            "azure",
            network_config("n", 9, ["10.3.0.0/28"], assignmentMode="static", type="vnetblock", primaryIP="10.2.0.0/28"),
            32,
        ),
    ],
)
def test_the_limit_by_each_source_and_mode(source, manifest, limit):
    assert limit_of(world_of(source, manifest)) == limit


def test_cilium_in_kubernetes_mode_has_the_nodes_own_range_whichever_is_seen_first():
    both = with_cidrs(node("n"), "10.4.0.0/28"), cilium_node("n")
    for first, second in (both, both[::-1]):
        world = World(first, ip={"sources": "cilium"})
        world.add(second)
        assert limit_of(world) == 12


@pytest.mark.parametrize(
    ("short", "grown", "limit"),
    [
        ({"pool": addresses(10), "pre-allocate": 8}, {"pool": addresses(11), "pre-allocate": 8}, 8),
        (cilium_pools("10.0.0.0/28", needed=40), cilium_pools("10.0.0.0/28", "10.0.1.0/28", needed=40), 14),
    ],
)
def test_a_pool_that_grows_on_demand_is_a_limit_only_once_it_has_stalled(short, grown, limit):
    used = 9 if "pool" in short else 0
    world = world_of("cilium", cilium_node("n", short, used, **ENI))
    world.wait(29)
    assert limit_of(world) is None
    world.wait(1)
    assert limit_of(world) == limit
    world.add(cilium_node("n", grown, used, **ENI))
    assert limit_of(world) is None


@pytest.mark.parametrize(
    ("pools", "limit"),
    [
        (cilium_pools(*(f"10.0.0.{index}/32" for index in range(16)), needed=12), None),
        (cilium_pools("10.0.0.0/31", "10.0.0.2/32", "10.0.1.0/30", needed=9), 3),
        (cilium_pools("10.0.0.0/28", needed=16), 12),
        (cilium_pools("10.0.0.0/28", needed=16, allowFirstIP=True), 13),
        (cilium_pools("10.0.0.0/28", needed=16, allowLastIP=True), 13),
        (cilium_pools("10.0.0.0/28", needed=16, allowFirstIP=True, allowLastIP=True), None),
    ],
)
def test_a_cilium_pool_keeps_the_ends_of_a_range_that_is_tiny_or_says_so(pools, limit):
    world = world_of("cilium", cilium_node("n", pools))
    world.wait(30)
    assert limit_of(world) == limit


def test_the_strictest_source_that_can_be_read_wins():
    world = world_of(ALL, with_cidrs(node("n", ips=20), "10.4.0.0/28"), network_config("n", 5))
    assert world.place_all(pods("p", 6)) == {"n": 5, None: 1}
    world.cluster[IpLimits].set_readable("azure", False)
    assert world.place_all(pods("q", 9)) == {"n": 8, None: 1}
    assert world.cluster[IpLimits].strictest("n")[0] == "pod-cidr"


def test_a_malformed_range_is_reported_and_leaves_the_other_sources():
    world = world_of(ALL, with_cidrs(node("n", ips=20), "10.4.0.0/99"))
    assert (limit_of(world), "10.4.0.0/99" in world.cluster.problems["Node", "n"]) == (20, True)


@pytest.mark.parametrize("bad", [True, "True"])
def test_a_condition_whose_bad_value_is_true(bad):
    nodes = node("out", IPExhausted="True"), node("fine", IPExhausted="False"), node("silent")
    world = World(*nodes, ip={"condition": "IPExhausted", "conditionBadValue": bad})
    assert world.allowed(pod("p")) == {"fine", "silent"}


def test_our_own_condition_is_no_evidence():
    published = node("n", SufficientIP="False")
    published["status"]["conditions"][-1]["reason"] = OUR_REASON
    assert World(published).passing(pod("p")) == ["n"]


@pytest.mark.parametrize(
    ("ip", "fault"), [({"sources": ["gcp"]}, "pod-cidr"), ({"sources": ["terway"], "evictStuckPods": True}, "events")]
)
def test_a_config_that_cannot_work_is_refused(ip, fault):
    with pytest.raises(ValueError, match=fault):
        Config.model_validate({"ip": ip})


@given(st.ip_addresses(v=4), st.integers(22, 30))
def test_a_range_holds_what_the_standard_library_lists(address, length):
    assert addresses_in([f"{address}/{length}"], 2) == len(list(ip_network((address, length), strict=False).hosts()))


@given(st.lists(st.text("0123456789abf.:/-", max_size=24), max_size=3))
def test_any_text_as_a_range_gives_a_count_or_an_error(texts):
    with suppress(ValueError):
        assert 0 <= (addresses_in(texts, 3) or 0) <= MOST


def test_a_pod_preempts_for_an_ip_the_least_and_youngest_that_will_do():
    holders = pod("old", on="n", priority=1), pod("least", on="n"), pod("daemon", on="n", hostNetwork=True, priority=-1)
    world = World(node("n", ips=2), *holders)
    assert world.victims(pod("high", priority=9), {"n": ["daemon"]}) == {"n": ["daemon", "least"]}


@pytest.mark.parametrize(
    ("nodes", "config", "priority"),
    [({"ips": 1}, {"preempt": False}, 0), ({"ips": 1}, {}, 9), ({"ips": 0}, {}, 0), ({"SufficientIP": "False"}, {}, 0)],
)
def test_nobody_is_preempted_for_an_ip_that_the_pod_would_not_get(nodes, config, priority):
    world = World(node("n", **nodes), pod("holder", on="n", priority=priority), ip=config)
    world.add(pod("daemon", on="n", hostNetwork=True))
    assert world.victims(pod("high", priority=9), {"n": ["daemon"]}) == {}

"""StuckPods and keep_ip_conditions in a live replica."""

from extender.moves.recent import Moves
from tests.simulation.control_plane import condition_of
from tests.simulation.live import live
from tests.support.build import node, pod, pool


def get_stuck(site):
    site.kubelets.ips["a-0"] = 0
    site.scale("web", 1, on=["a-0"])


def test_a_pod_that_gets_no_ip_is_replaced_on_a_node_that_has_one():
    with live(*pool("a", 2)) as site:
        get_stuck(site)
        site.wait(9)
        assert site.evictions() == []
        site.wait(9)
        assert (site.evictions(), site.placed("web"), len(site.events("EvictedForIp"))) == (["web-p0"], ["a-1"], 1)


def test_a_pod_stays_and_is_told_why_if_no_other_node_has_an_ip():
    with live(*pool("a", 1), node("full", ips=0)) as site:
        get_stuck(site)
        site.wait(18)
        (event,) = site.events("StuckWithoutIp")
        assert (site.evictions(), "no other node is known to have an IP" in event["message"]) == ([], True)


def test_a_pod_that_gets_its_ip_while_the_eviction_is_on_its_way_stays():
    def start_first(call):
        site.api.set_status(call.name, {"phase": "Running", "podIP": "10.0.0.9"})
        return site.api.evict(call)

    with live(*pool("a", 2)) as site:
        site.answer_with("eviction", start_first)
        get_stuck(site)
        site.wait(18)
        assert (site.evictions(), site.placed("web")) == (["web-p0"], ["a-0"])


def test_a_pod_that_an_unclear_eviction_has_left_in_place_is_tried_again():
    with live(*pool("a", 2)) as site:
        site.answer_with("eviction", lambda _: 504)
        get_stuck(site)
        site.wait(28)
        assert (site.evictions(), list(site.cluster[Moves])) == (["web-p0", "web-p0"], [])


def test_a_new_leader_knows_which_workloads_were_rescued_in_vain():
    with live(*pool("a", 9)) as site:
        site.kubelets.broken.add("web")
        site.scale("web", 1)
        for _ in range(4):
            site.wait(15)
            site.fail_over()
        assert site.evictions() == ["web-p0", "web-p1"]


def test_the_condition_follows_a_nodes_free_ips_and_another_writers_is_left_alone():
    def conditions():
        return [condition_of(site.nodes[name], "SufficientIP")["status"] for name in ("ours", "theirs")]

    with live(node("ours", ips=1), node("theirs", ips=1, SufficientIP="True"), ip={"publish": True}) as site:
        assert conditions() == ["True", "True"]
        site.add(pod("x", on="ours"), pod("y", on="theirs"))
        site.wait(7)
        assert conditions() == ["False", "True"]
        site.api.delete("pods", "x")
        site.wait(7)
        assert conditions() == ["True", "True"]

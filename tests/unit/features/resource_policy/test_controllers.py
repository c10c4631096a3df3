"""PodMarks with CostPlans, keep_statuses and StrandedPods in a live replica."""

from tests.simulation.control_plane import condition_of
from tests.simulation.live import live
from tests.support.build import COST, ZONE, node, pod, policy, pool, unit


def costs(site):
    pods = site.api.pods("web")
    return sorted((one["spec"]["nodeName"], one["metadata"].get("annotations", {}).get(COST)) for one in pods)


def set_units(site, *units):
    site.api.patch("resourcepolicies", "web", {"metadata": {"generation": 2}, "spec": {"units": list(units)}})


def test_deletion_costs_follow_the_policy_and_the_users_own_comes_back_without_one():
    own = pod("own", {"app": "web"}, on="b-0", meta={"annotations": {COST: "7"}})
    with live(*pool("a", 1), *pool("b", 1), own, policy(unit("a"), unit("b"))) as site:
        site.scale("web", 1, on=["a-0"])
        site.wait(3)
        assert costs(site) == [("a-0", "100"), ("b-0", "99")]
        set_units(site, unit("b"), unit("a"))
        site.wait(3)
        assert costs(site) == [("a-0", "99"), ("b-0", "100")]
        site.api.delete("resourcepolicies", "web")
        site.wait(3)
        assert costs(site) == [("a-0", None), ("b-0", "7")]


def test_pods_beyond_a_lowered_cap_become_the_cheapest():
    with live(*pool("a", 1), policy(unit("a", 3))) as site:
        site.scale("web", 3)
        site.wait(3)
        set_units(site, unit("a", 2))
        site.wait(4)
        assert [cost for _, cost in costs(site)] == ["1", "100", "100"]


def test_costs_are_planned_so_that_a_scale_in_keeps_the_zones_even():
    nodes = [node(zone, {"pool": "a"}, zone=zone) for zone in "xy"]
    with live(*nodes, policy(unit("a"), scaleIn={"balanceBy": ZONE})) as site:
        site.scale("web", 4, on="xxxy")
        site.wait(4)
        kept_longest = [zone for zone, _ in sorted(costs(site), key=lambda pair: -int(pair[1]))]
        assert (sorted(kept_longest[:2]), kept_longest[2:]) == (["x", "y"], ["x", "x"])


def test_a_policys_status_counts_its_pods_and_is_not_written_while_nothing_changes():
    with live(*pool("a", 1), *pool("b", 1), policy(unit("a", 2), unit("b"))) as site:
        site.scale("web", 3)
        site.wait(5)
        stored, calls = site.api.objects["resourcepolicies"]["web"], len(site.api.answered)
        assert (stored["status"]["split"], condition_of(stored, "Ready")["reason"]) == ("2 / 1", "InForce")
        site.wait(10)
        assert [call for call, _ in site.api.answered[calls:] if call.subresource == "status"] == []


def test_a_pod_whose_unit_affinity_is_outdated_is_replaced_and_a_bare_one_is_told():
    with live(*pool("b", 1), policy(unit("a")), webhook={"unitAffinity": True}) as site:
        site.scale("web", 1)
        site.api.admit(pod("bare", {"app": "web"}))
        site.wait(10)
        assert (site.evictions(), site.placed("web")) == ([], ["Unschedulable"] * 2)
        set_units(site, unit("a"), unit("b"))
        site.wait(10)
        (event,) = site.events("OutdatedUnitAffinity")
        assert (event["involvedObject"]["name"], site.placed("web")) == ("bare", ["Unschedulable", "b-0"])

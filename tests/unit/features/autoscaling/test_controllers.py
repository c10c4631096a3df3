"""The controllers that steer an autoscaler, in a live replica."""

import pytest

from tests.simulation.control_plane import reason_of
from tests.simulation.live import live
from tests.simulation.neighbours import Autoscaler
from tests.support.build import node, pod, policy, pool, unit

ON = {"enabled": True}
A_THEN_B = policy(unit("a"), unit("b"))
KEEPING = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true", "karpenter.sh/do-not-disrupt": "true"}


def asked_of(site):
    return [one["spec"]["nodeSelector"]["pool"] for one in site.stand_ins().values()]


def test_each_waiting_pod_gets_a_stand_in_for_its_first_unit_and_it_goes_with_the_pod():
    owner = {"kind": "ConfigMap", "metadata": {"name": "default-scheduler-stand-ins", "namespace": "stand-ins"}}
    with live(A_THEN_B, owner, autoscaling=ON) as site:
        site.scale("web", 2)
        site.wait(2)
        assert asked_of(site) == ["a", "a"]
        for one in site.stand_ins().values():
            assert (reason_of(one), one["metadata"]["namespace"]) == ("Unschedulable", "stand-ins")
            assert [one["name"] for one in one["metadata"]["ownerReferences"]] == ["default-scheduler-stand-ins"]
        site.scale("web", 1)
        site.wait(2)
        assert asked_of(site) == ["a"]


def test_a_stand_in_that_is_deleted_is_made_again_and_a_new_leader_keeps_it():
    with live(A_THEN_B, autoscaling=ON) as site:
        site.scale("web", 1)
        site.wait(2)
        site.api.delete("pods", *site.stand_ins())
        site.wait(5)
        before = site.stand_ins()
        site.fail_over()
        assert (len(before), site.stand_ins()) == (1, before)


@pytest.mark.parametrize(("most", "bought"), [({"a": 1, "b": 1}, "a"), ({"a": 0, "b": 1, "c": 1}, "b")], ids=str)
def test_an_autoscaler_that_is_detected_grows_the_first_unit_that_can(most, bought):
    with live(A_THEN_B) as site:
        autoscaler = Autoscaler(site.api, site.random, most, cpu=2)
        site.wait(1)
        site.scale("web", 2)
        site.wait(45)
        assert (autoscaler.bought, site.placed("web"), site.stand_ins()) == ([bought], ["new-0"] * 2, {})
        assert bool(site.events("UnitDidNotGrow")) == (bought == "b")


def test_a_stand_in_is_deleted_before_its_pod_is_bound():
    with live(A_THEN_B, autoscaling=ON) as site:
        site.scale("web", 1)
        site.wait(2)
        site.add(*pool("a", 1))
        site.wait(5)
        calls = [(call.verb, call.subresource) for call, _ in site.api.answered]
        assert calls.index(("delete", "")) < calls.index(("create", "binding"))


def test_only_as_many_pods_are_hidden_as_have_a_stand_in():
    with live(policy(unit("a", 2)), autoscaling=ON) as site:
        site.scale("web", 3)
        site.wait(3)
        assert (asked_of(site), site.placed("web")) == (["a", "a"], ["AwaitingNode", "AwaitingNode", "Unschedulable"])
        assert (len(site.events("AwaitingNode")), len(site.events("NoStandIn"))) == (2, 1)


def test_a_pod_that_was_refused_while_the_webhook_was_down_is_hidden_by_the_leader():
    refused = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    with live(A_THEN_B, pod("p", {"app": "web"}, status=refused), autoscaling=ON) as site:
        site.wait(2)
        assert (asked_of(site), site.placed("web")) == (["a"], ["AwaitingNode"])


def test_without_the_status_webhook_no_pod_is_hidden_and_its_owner_is_told():
    with live(A_THEN_B, has_webhook=False, autoscaling=ON) as site:
        site.scale("web", 1)
        site.wait(3)
        assert (asked_of(site), site.placed("web")) == ([], ["Unschedulable"])
        assert len(site.events("StatusWebhookMissing")) == 1


def test_a_node_is_tainted_while_it_has_no_ip_and_a_pod_that_needs_none_is_let_past():
    theirs = {"key": "theirs", "effect": "PreferNoSchedule"}
    with live(node("n", ips=1, taints=[theirs]), pod("holder", on="n"), autoscaling=ON) as site:
        site.wait(6)
        assert [one["key"].rpartition("/")[2] for one in site.nodes["n"]["spec"]["taints"]] == ["theirs", "no-pod-ip"]
        site.add(pod("on-host", hostNetwork=True))
        site.wait(1)
        assert [one["key"].rpartition("/")[2] for one in site.pods["on-host"]["spec"]["tolerations"]] == ["no-pod-ip"]
        site.api.delete("pods", "holder")
        site.wait(1)
        assert site.nodes["n"]["spec"]["taints"] == [theirs]


def test_a_node_is_kept_until_its_pods_have_a_place_in_no_later_unit():
    with live(*pool("a", 1), *pool("b", 1), A_THEN_B, autoscaling=ON) as site:
        site.scale("web", 1, on=["a-0"])
        site.wait(15)
        assert KEEPING.items() <= site.nodes["a-0"]["metadata"]["annotations"].items()
        assert site.nodes["b-0"]["metadata"]["annotations"] == {}
        site.add(node("another", {"pool": "a"}))
        site.wait(15)
        assert site.nodes["a-0"]["metadata"]["annotations"] == {}

"""The pods whose budget blocks a drain."""

import pytest

from extender.features.autoscaling.autoscalers import Autoscalers
from tests.simulation.control_plane import is_released
from tests.simulation.live import live
from tests.support.build import budget, keeping, node, pool
from tests.support.scene import Scene

WEB = {"app": "web"}
CORDONED = node("old") | {"spec": {"unschedulable": True}}
ASSISTS = {"assistDrains": {"enabled": True}}


def draining(*manifests, old=CORDONED, others=("new",), **options):
    scene = Scene(dict.fromkeys(others, 1), old, *manifests, enabled=False, **ASSISTS)
    return scene.deploy("web", ["old"], **options)


@pytest.mark.parametrize(
    "old",
    [
        CORDONED,
        node("old", PreemptionScheduled="True"),
        node("old", InstanceExpired="True"),
        node("old", taints=[{"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"}]),
        node("old", taints=[{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]),
    ],
)
def test_a_pod_that_its_budget_holds_on_a_node_that_must_go_is_replaced_first(old):
    scene = draining(keeping("web", WEB, 1), old=old)
    assert (scene.round(for_drains=True), scene.released) == ({"web-0": "new"}, {"web-0"})


@pytest.mark.parametrize(
    ("old", "budgets"),
    [
        (node("old", VMEventScheduled="True"), [keeping("web", WEB, 1)]),
        (CORDONED, []),
        (CORDONED, [budget("web", WEB, 1)]),
    ],
    ids=["no drain", "no budget", "a budget that allows it"],
)
def test_any_other_pod_is_left_to_the_drain(old, budgets):
    scene = draining(*budgets, old=old)
    assert (scene.round(for_drains=True), scene.told) == ({}, {})


@pytest.mark.parametrize(
    ("its_budget", "options", "why"),
    [
        (budget("web", WEB), {}, "allows no eviction at all"),
        (keeping("web", WEB, 1), {"deployment": {"strategy": {"type": "Recreate"}}}, "cannot be replaced first"),
        (keeping("web", WEB, 1), {"meta": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}, "opted out"),
    ],
)
def test_a_node_is_told_which_pod_holds_it(its_budget, options, why):
    scene = draining(its_budget, **options)
    assert scene.round(for_drains=True) == {}
    assert scene.told["old"].startswith("DrainBlocked") and why in scene.told["old"]


def test_another_schedulers_pod_is_helped_too():
    assert draining(keeping("web", WEB, 1), schedulerName="theirs").round(for_drains=True) == {"web-0": "new"}


@pytest.mark.parametrize("has_autoscaler", [True, False])
def test_with_no_room_the_replacement_is_started_only_if_a_node_may_come(has_autoscaler):
    scene = draining(keeping("web", WEB, 1), others=())
    scene.cluster[Autoscalers].assume([], are_signs_read=not has_autoscaler)
    assert scene.round(for_drains=True) == ({"web-0": ""} if has_autoscaler else {})


@pytest.mark.parametrize("is_uncordoned", [False, True])
def test_the_move_ends_within_seconds_unless_the_node_is_uncordoned(is_uncordoned):
    with live(*pool("a", 2), keeping("web", WEB, 1), rebalance=ASSISTS) as site:
        site.deploy("web", 1, on=["a-0"])
        site.wait(3)
        site.api.patch("nodes", "a-0", {"spec": {"unschedulable": True}})
        site.wait_for(lambda: is_released(site.pods["web-p0"]), 3)
        site.api.patch("nodes", "a-0", {"spec": {"unschedulable": not is_uncordoned}})
        site.wait(6)
        assert (len(site.placed("web")), len(site.events("ReplacedForDrain"))) == (1, not is_uncordoned)
        assert site.evictions() == ["web-p0"] * (not is_uncordoned)


def test_a_drain_goes_on_soon_after_replacements_can_start_again():
    with live(*pool("a", 2), keeping("web", WEB, 1), rebalance=ASSISTS | {"replacementTimeout": "100s"}) as site:
        site.deploy("web", 1, on=["a-0"])
        site.wait(3)
        site.kubelets.unready.add("web")
        site.api.patch("nodes", "a-0", {"spec": {"unschedulable": True}})
        site.wait_for(lambda: len(site.events("MoveUndone")) == 2, 300)
        site.kubelets.unready.clear()
        site.wait_for(site.evictions, 80)

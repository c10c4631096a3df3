"""Which nodes are emptied."""

import pytest

from extender.features.autoscaling.autoscalers import Autoscalers, Running
from extender.features.rebalance.consolidation import SURVIVES_AFTER
from extender.features.registry import Config
from tests.simulation.live import live
from tests.support import build
from tests.support.build import budget, node, pod, policy, pool, unit
from tests.support.scene import Scene, replica

ON = {"consolidate": {"enabled": True}}
PACK = {"load": {"strategy": "pack"}}
TAINT = "status-taint.cluster-autoscaler.kubernetes.io/consolidating"


def light_and_full(*manifests, loads=None, rebalance=None, **options):
    """The pod of `full` can go nowhere."""
    loads = {"light": 1, "full": 3.5} | (loads or {})
    scene = Scene(loads, *manifests, pod("bare", on="full"), config=PACK, enabled=False, **ON, **rebalance or {})
    return scene.deploy("web", ["light"], **options)


def test_a_light_node_is_emptied_onto_one_in_use_and_never_onto_an_empty_one():
    scene = light_and_full(loads={"empty": 0})
    assert (scene.moves(), scene.rebalancer.consolidation.closed) == ({"web-0": "full"}, {"light"})
    assert scene.told["light"] == "EmptyingNode: Its 1 pod(s) will move to full"
    assert light_and_full(loads={"empty": 0, "full": 5}).moves() == {}


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (pod("x", on="light"), "ownerless"),
        (replica("x", "light", kind="Job"), "no replica to spare"),
        (budget("web", {"app": "web"}), "allows no eviction at all"),
    ],
)
def test_no_pod_moves_unless_all_can_and_the_node_is_told_why(other, why):
    scene = light_and_full(other)
    assert (scene.moves(), scene.rebalancer.consolidation.closed) == ({}, set())
    assert scene.told["light"].startswith("NodeStays") and why in scene.told["light"]


def test_the_pods_must_fit_together_by_use_and_by_requests():
    assert len(light_and_full(cores=0.7).deploy("api", ["light"], 0.7).moves()) == 2
    assert light_and_full(cores=1).deploy("api", ["light"], 1).moves() == {}
    assert light_and_full(node("light", cpu=20), cores=0.7, cpu=5).deploy("api", ["light"], 0.7, cpu=5).moves() == {}


def test_a_daemon_sets_pod_holds_no_node():
    assert light_and_full(replica("agent", "light", kind="DaemonSet")).moves() == {"web-0": "full"}


@pytest.mark.parametrize(
    "dear", [node("other", cpu=16), node("light", {"karpenter.sh/capacity-type": "spot"})], ids=["larger", "on-demand"]
)
def test_the_dearest_node_goes_first(dear):
    scene = light_and_full(dear, loads={"other": 1.4}, rebalance={"maxPerRound": 1}).deploy("api", ["other"], 1.4)
    assert list(scene.moves()) == ["api-0"]


@pytest.mark.parametrize(
    "changed",
    [
        node("light", annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}),
        node("light", annotations={"karpenter.sh/do-not-disrupt": "true"}),
        node("light", taints=[{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]),
        node("full", taints=[{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]),
        node("full", taints=[{"key": "reserved", "effect": "PreferNoSchedule"}]),
        node("light", taints=[{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]),
    ],
)
def test_what_an_autoscaler_or_a_user_has_marked_is_left_to_them(changed):
    assert light_and_full(changed).moves() == {}


def test_our_own_annotation_keeps_no_node():
    ours = {"karpenter.sh/do-not-disrupt": "true", "scheduler-extender/kept-with": "karpenter.sh/do-not-disrupt"}
    assert light_and_full(node("light", annotations=ours)).moves() == {"web-0": "full"}


def test_no_pod_loses_a_preference_its_spread_or_its_unit():
    prefers = {"nodeAffinity": {build.PREFERRED: [{"weight": 1, "preference": build.is_in("disk", "ssd")}]}}
    assert light_and_full(node("light", {"disk": "ssd"}), affinity=prefers).moves() == {}
    assert light_and_full().deploy("web", ["light", "full"]).moves() == {}
    assert (
        light_and_full(node("light", {"pool": "a"}), node("full", {"pool": "b"}), policy(unit("a"), unit("b"))).moves()
        == {}
    )


@pytest.mark.parametrize(("has_autoscaler", "zone", "moved"), [(True, None, 0), (True, "other", 1), (False, None, 1)])
def test_no_node_is_emptied_while_the_autoscaler_keeps_an_empty_one_of_its_pool(has_autoscaler, zone, moved):
    scene = light_and_full(node("empty", zone=zone), loads={"empty": 0, "full": 5})
    scene.cluster[Autoscalers].assume([Running("one", "")] * has_autoscaler)
    assert scene.moves() == {}
    scene.loads["full"] = 3.5
    scene.passes(SURVIVES_AFTER // 60)
    assert len(scene.moves()) == moved


def test_a_dry_run_closes_no_node():
    scene = light_and_full(rebalance={"dryRun": True})
    scene.moves()
    assert (scene.told["light"].split(":")[0], scene.rebalancer.consolidation.closed) == ("WouldEmptyNode", set())


def test_it_needs_packing():
    with pytest.raises(ValueError, match=r"it needs load\.strategy: pack"):
        Config.model_validate({"rebalance": ON})


def tainted(site):
    return [name for name, one in site.nodes.items() if TAINT in str(one["spec"]["taints"])]


def test_a_node_is_emptied_over_several_rounds_and_leaders_then_reopened_and_all_stays_still():
    with live(*pool("a", 2, cpu=16), load={"strategy": "pack"}, rebalance=ON | {"maxPerRound": 1}) as site:
        site.add(pod("bare", on="a-1"))
        site.deploy("web", 3, on=["a-0"] * 3, max_surge=3)
        site.deploy("api", 1, on=["a-0"])
        site.replica_sets.scale("web", 1)
        site.wait_for(lambda: tainted(site) == ["a-0"], 200)
        site.fail_over()
        site.wait_for(lambda: site.placed("web") + site.placed("api") == ["a-1"] * 2)
        assert tainted(site) == ["a-0"]
        site.wait(SURVIVES_AFTER + 20)
        assert (tainted(site), len(site.evictions()), len(site.events("NodeReopened"))) == ([], 2, 1)


def test_the_taint_goes_when_it_is_switched_off():
    marked = node("a", taints=[{"key": TAINT, "value": Config().installation, "effect": "PreferNoSchedule"}])
    with live(marked) as site:
        site.wait(3)
        assert tainted(site) == []


def test_a_pool_loses_one_node_before_others_are_emptied():
    scene = light_and_full(loads={"second": 1, "third": 1, "full": 1.5}, cores=0.5)
    scene.deploy("api", ["second"], 0.5).deploy("db", ["third"], 0.5).cluster[Autoscalers].assume([Running("one", "")])
    assert list(scene.moves()) == ["web-0"]
    scene.delete("web-0")
    assert scene.moves() == {}
    scene.cluster.remove_node("light", scene.now)
    del scene.loads["light"]
    assert len(scene.passes(1).round()) == 2

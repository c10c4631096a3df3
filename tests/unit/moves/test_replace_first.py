"""Which pods are replaced first, and what becomes of such a move."""

import json
from contextlib import contextmanager

import pytest

from extender.moves.recent import Moves
from tests.simulation.control_plane import is_ready, is_released
from tests.simulation.live import live
from tests.support import build
from tests.support.build import budget, keeping, node, policy, pool, service, unit
from tests.support.scene import Scene

WEB = {"app": "web"}
HASH = {"pod-template-hash": "1"}


def way_of(*manifests, nodes=("hot",), rebalance=None, **options):
    scene = Scene({"hot": 9, "cool": 1}, *manifests, **rebalance or {}).deploy("web", nodes, 3, **options)
    return "stays" if not scene.moves() else "replaced first" if scene.released else "evicted first"


def test_one_replica_under_min_available_one_is_replaced_first():
    assert (
        way_of(keeping("web", WEB, 1), deployment={"strategy": {"rollingUpdate": {"maxUnavailable": 0}}})
        == "replaced first"
    )


@pytest.mark.parametrize(
    "budgets",
    [
        [budget("web", WEB, 0)],
        [budget("web", WEB, "0%") | {"status": {}}],
        [keeping("web", WEB, "100%")],
        [budget(name, WEB, 1) for name in "ab"],
    ],
    ids=["0", "0%", "100%", "two"],
)
def test_a_budget_that_allows_no_eviction_at_all_is_an_opt_out(budgets):
    assert way_of(*budgets, nodes=["hot", "away"]) == "stays"


@pytest.mark.parametrize(
    "options",
    [
        {"deployment": {"strategy": {"type": "Recreate"}}},
        {"deployment": {"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}},
        {"rebalance": {"replaceFirst": False}},
        {"manifests": [service("canary", WEB | HASH)]},
        {"manifests": [budget("web", WEB | HASH, 1)]},
    ],
    ids=str,
)
def test_a_pod_that_cannot_surge_needs_a_replica_to_spare(options):
    options = dict(options)
    manifests = options.pop("manifests", ())
    assert way_of(*manifests, **options) == "stays"
    assert way_of(*manifests, nodes=["hot", "away"], **options) == "evicted first"


@pytest.mark.parametrize(
    ("cap", "more", "way"),
    [
        (1, {}, "stays"),
        (2, {}, "replaced first"),
        (1, {"matchLabelKeys": [*HASH]}, "replaced first"),
        ("100%", {}, "replaced first"),
    ],
)
def test_a_surge_breaks_no_cap(cap, more, way):
    pools = node("hot", {"pool": "a"}), node("cool", {"pool": "a"})
    assert way_of(*pools, policy(unit("a", cap), **more)) == way


def test_a_deployment_that_is_rolling_is_left_alone():
    scene = Scene({"hot": 9, "cool": 1}).deploy("web", ["hot", "away"], 3)
    scene.deployments["web"].status.replicas, scene.deployments["web"].status.updated_replicas = 3, 1
    assert scene.moves() == {}


@pytest.mark.parametrize("scarce", [{"ips": 1}, {"cpu": 6}], ids=str)
def test_the_destination_is_held_for_half_a_minute(scarce):
    scene = Scene({"hot": 9, "cool": 0}, node("cool", **scarce)).deploy("web", ["hot"], 3, cpu=4)
    assert scene.moves() == {"web-0": "cool"}
    assert scene.passing(build.pod("other", cpu=3), ["hot", "cool"]) == ["hot"]
    scene.wait(31)
    assert scene.best(build.pod("other", cpu=3), ["hot", "cool"]) == "cool"


@contextmanager
def moving(*manifests, starts=True, **options):
    """The only pod of web has just been released from the hot node a-0."""
    with live(*pool("a", 2, cpu=4), *manifests, rebalance={"enabled": True, "replacementTimeout": "60s"}) as site:
        site.deploy("web", 1, on=["a-0"], **options)
        site.api.other_load["a-0"] = 2.5
        site.wait(2)
        site.kubelets.unready |= set() if starts else {"web"}
        site.wait_for(lambda: is_released(site.pods["web-p0"]))
        yield site


def become_ready(site):
    site.api.set_status("web-p1", {"conditions": [{"type": "Ready", "status": "True"}]})


def test_the_pod_goes_only_once_its_replacement_has_been_ready_for_long_enough():
    with moving(keeping("web", WEB, 1), min_ready=10) as site:
        metadata = site.pods["web-p0"]["metadata"]
        assert metadata["labels"] == WEB
        assert [(one["kind"], one["controller"]) for one in metadata["ownerReferences"]] == [
            ("ReplicaSet", False),
            ("Deployment", True),
        ]
        site.wait_for(lambda: sum(map(is_ready, site.api.pods("web"))) == 2)
        site.wait(11)
        assert site.evictions() == []
        site.wait(4)
        assert (site.evictions(), site.placed("web")) == (["web-p0"], ["a-1"])
        (begun,), (done,) = site.events("ReplacingFirst"), site.events("Rebalanced")
        assert "for a move to a-1: a-0 has stayed hot" in begun["message"]
        assert json.loads(done["metadata"]["annotations"]["scheduler-extender/move"])["uid"] == "web-p0"


def test_a_move_whose_replacement_is_not_ready_in_time_is_undone_and_tried_ever_more_rarely():
    with moving(starts=False) as site:
        site.wait(63)
        (pod,) = site.api.pods("web")
        assert (pod["metadata"]["name"], pod["metadata"]["labels"], is_released(pod)) == ("web-p0", WEB | HASH, False)
        assert pod["metadata"]["ownerReferences"] == build.owned_by("ReplicaSet", "web-1")["ownerReferences"]
        assert "was not available after 6" in site.events("MoveUndone")[0]["message"]
        site.wait(50)
        assert len(site.events("ReplacingFirst")) == 1
        site.wait(180)
        assert (len(site.events("ReplacingFirst")), site.evictions()) == (2, [])


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda site: site.replica_sets.roll("web"), "a rollout has begun"),
        (lambda site: site.scale("web", 0), "was scaled in"),
        (lambda site: site.api.delete("deployments", "web"), "was deleted"),
        (lambda site: site.add(budget("web", WEB)), "allows no eviction at all"),
    ],
    ids=["rollout", "scale-in", "deletion", "budget"],
)
def test_a_change_in_the_middle_undoes_the_move(change, why):
    with moving(starts=False) as site:
        site.wait(2)
        change(site)
        site.wait(3)
        assert not any(map(is_released, site.pods.values())) and not site.evictions()
        assert why in site.events("MoveUndone")[0]["message"]


def test_a_pod_that_opts_out_in_the_middle_stays():
    with moving(starts=False) as site:
        site.wait(3)
        site.api.patch("pods", "web-p0", {"metadata": {"annotations": {"scheduler-extender/evict": "false"}}})
        become_ready(site)
        site.wait(6)
        assert (site.evictions(), site.placed("web")) == ([], ["a-0"])


def test_a_replacement_that_comes_back_to_the_same_node_costs_no_pod():
    with live(*pool("a", 2, cpu=4), rebalance={"enabled": True}) as site:
        site.deploy("web", 1, on=["a-0"])
        site.api.other_load["a-0"] = 2.5
        cordon = {"spec": {"unschedulable": True}}
        site.api.watchers["pods"].append(lambda _, __, pod: is_released(pod) and site.api.patch("nodes", "a-1", cordon))
        site.wait_for(lambda: site.events("MoveUndone"))
        assert "came to the same node" in site.events("MoveUndone")[0]["message"]
        site.wait(1)
        assert [one["metadata"]["name"] for one in site.api.pods("web")] == ["web-p0"]


def test_a_new_leader_finishes_the_move():
    with moving(starts=False) as site:
        site.fail_over()
        site.wait(3)
        become_ready(site)
        site.wait(5)
        assert (site.placed("web"), site.cluster[Moves].open) == (["a-1"], {})


@pytest.mark.parametrize("change", [{"enabled": False}, {"replace_first": False}, {"dry_run": True}], ids=str)
def test_a_new_leader_that_would_not_make_the_move_undoes_it(change):
    with moving(starts=False) as site:
        site.may_exceed_its_rights = True  # those of the first leader
        site.fail_over(rebalance=change)
        site.wait(3)
        assert [(one["metadata"]["name"], is_released(one)) for one in site.api.pods("web")] == [("web-p0", False)]


@pytest.mark.parametrize("record", ["{", "copied"])
def test_a_record_that_is_broken_or_another_pods_moves_nothing(record):
    with moving(starts=False) as site:
        annotations = site.pods["web-p0"]["metadata"]["annotations"]
        annotations = annotations if record == "copied" else dict.fromkeys(annotations, record)
        site.add(build.pod("copy", on="a-1", meta=build.owned_by("ReplicaSet", "other") | {"annotations": annotations}))
        site.wait(2)
        assert list(site.cluster[Moves].open) == ["web-p0"]


def test_a_dry_run_releases_no_pod():
    with live(*pool("a", 2, cpu=4), rebalance={"enabled": True, "dryRun": True}) as site:
        site.deploy("web", 1, on=["a-0"])
        site.api.other_load["a-0"] = 2.5
        site.wait(30)
        assert site.events("WouldRebalance")[0]["message"].startswith("Would replace it first for a move to a-1")
        assert list(site.pods) == ["web-p0"]

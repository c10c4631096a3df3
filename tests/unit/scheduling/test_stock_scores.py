"""kube-scheduler's own scores, at their values. tests/differential holds them against the real program."""

from collections import Counter

import pytest

from extender.features.registry import Config
from tests.support import build
from tests.support.build import PREFERRED, ZONE, node, owned_by, pod, pods, reading, service
from tests.support.world import World

WEB = {"app": "web"}


def replicas(count, **options):
    return pods("web", count, WEB, meta=owned_by("ReplicaSet", "web"), **options)


def soft(*keys):
    return [{"key": key, "effect": "PreferNoSchedule"} for key in keys]


def holding(name, **images):
    one = node(name)
    listed = [{"names": [f"{image}:latest"], "sizeBytes": size * 2**20} for image, size in images.items()]
    return one | {"status": one["status"] | {"images": listed}}


def profile(**args):
    return [{"pluginConfig": [{"name": name, "args": one} for name, one in args.items()]}]


def test_soft_taints_are_counted_and_weigh_three():
    world = World(node("none"), node("one", taints=soft("a")), node("two", taints=soft("a", "b")))
    assert world.points(pod("p"), "taints") == {"none": 300, "one": 150, "two": 0}
    assert world.best(pod("p"), ["one", "two"]) == "one"


def test_a_soft_taint_counts_once_so_replicas_that_ask_to_stay_apart_do():
    world = World(node("a", zone="a"), *(node(name, zone=name, taints=soft("spot")) for name in "bc"))
    keys = "kubernetes.io/hostname", ZONE
    constraints = [build.spread_over(key, WEB, whenUnsatisfiable="ScheduleAnyway")[0] for key in keys]
    apart = replicas(3, affinity=build.prefers_apart(WEB), topologySpreadConstraints=constraints)
    assert world.place_all(apart) == dict.fromkeys("abc", 1)


def test_node_affinity_adds_the_pods_terms_to_the_profiles():
    def prefers(weight, zone):
        return {PREFERRED: [{"weight": weight, "preference": build.is_in(ZONE, zone)}]}

    added = profile(NodeAffinity={"addedAffinity": prefers(20, "b")})
    world = World(*(node(zone, zone=zone) for zone in "abc"), profiles=added)
    assert world.points(pod("p"), "node affinity") == {"a": 0, "b": 200, "c": 0}
    assert world.points(pod("p", affinity={"nodeAffinity": prefers(80, "a")}), "node affinity") == {
        "a": 200,
        "b": 50,
        "c": 0,
    }


def test_pods_go_where_a_large_image_is():
    nodes = [holding(f"warm-{index}", example=5000) for index in range(3)] + [
        node(f"cold-{index}") for index in range(9)
    ]
    world = World(*nodes, *(reading(one["metadata"]["name"], 2 * bool(one["status"].get("images"))) for one in nodes))
    assert world.place_all(pods("p", 9)) == {f"warm-{index}": 3 for index in range(3)}


def test_an_image_counts_by_its_size_and_by_how_many_nodes_hold_it():
    world = World(holding("a", example=1000), holding("b", other=1000))
    assert world.points(pod("p"), "images") == {"a": 48, "b": 0}
    world.add(holding("b", example=7))
    assert world.points(pod("p"), "images") == {"a": 100, "b": 100}
    world.add(holding("a"))
    world.cluster.remove_node("b", world.now)
    assert (world.cluster.nodes.images.rows, world.cluster.nodes.images.sizes) == ({}, {})


@pytest.mark.parametrize(("ignores", "expected"), [(False, {"other": 2}), (True, {"shy": 2})])
def test_a_running_pods_preference_counts(ignores, expected):
    shy = pod("shy", on="shy", affinity=build.prefers_apart(WEB))
    profiles = profile(InterPodAffinity={"ignorePreferredTermsOfExistingPods": ignores})
    world = World(
        node("shy", cpu=64), node("other", cpu=64), shy, reading("shy", 0), reading("other", 28), profiles=profiles
    )
    assert world.place_all(pods("p", 2, WEB, restartPolicy="Never")) == expected


def test_a_reserved_pods_preference_counts_before_it_is_bound_and_never_against_itself():
    world = World(node("a"), node("b"), reading("a", 0), reading("b", 4))
    shy = pod("shy", WEB, affinity=build.prefers_apart(WEB))
    assert [world.filter(one)[0] for one in (shy, shy, pod("p", WEB))] == [*"aab"]


def test_pods_that_share_only_a_service_are_spread_until_it_goes():
    world = World(*(node(name) for name in "abc"), reading("a", 0), reading("b", 4), reading("c", 4), service("s", WEB))
    jobs = [pod(name, WEB, meta=owned_by("Job", name)) for name in "pqrs"]
    assert world.place_all(jobs[:3]) == dict.fromkeys("abc", 1)
    world.cluster.services.remove("default/s", world.now)
    assert "spread" not in world.decide(jobs[3]).ranking.shares


def test_the_profiles_default_constraints_replace_the_systems():
    zones = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    profiles = profile(PodTopologySpread={"defaultingType": "List", "defaultConstraints": [zones]})
    nodes = [node(f"a{index}", zone="a") for index in range(10)] + [node("b0", zone="b"), node("c0", zone="c")]
    placed = World(*nodes, profiles=profiles).place_all(replicas(12))
    assert Counter(name[0] for name in placed.elements()) == dict.fromkeys("abc", 4)


@pytest.mark.parametrize(
    ("plugins", "points"),
    [
        ({"multiPoint": {"enabled": [{"name": "TaintToleration", "weight": 7}]}}, 700),
        ({"score": {"enabled": [{"name": "TaintToleration"}]}}, 100),
        ({"score": {"disabled": [{"name": "TaintToleration"}]}}, 0),
        ({"score": {"disabled": [{"name": "*"}]}}, 0),
    ],
)
def test_a_pods_own_profile_gives_the_weights(plugins, points):
    profiles = [{"schedulerName": "first"}, {"schedulerName": "second", "plugins": plugins}]
    world = World(node("a"), node("b", taints=soft("spot")), profiles=profiles)
    assert [world.points(pod("p", schedulerName=name), "taints")["a"] for name in ("second", "unknown")] == [
        points,
        300,
    ]


def test_a_profile_that_cannot_be_read_is_refused_by_name():
    with pytest.raises(ValueError, match="pluginConfig: hardPodAffinityWeight"):
        Config.model_validate({"profiles": profile(InterPodAffinity={"hardPodAffinityWeight": "many"})})


@pytest.mark.parametrize(
    "profile",
    [{"schedulerNam": "x"}, {"plugins": {"score": {"enabled": [{"name": "ImageLocality", "wieght": 5}]}}}],
)
def test_a_misspelt_key_of_a_profile_is_refused(profile):
    with pytest.raises(ValueError, match=r"unknown field (schedulerNam|wieght)"):
        World(profiles=[profile])

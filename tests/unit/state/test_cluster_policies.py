"""ClusterResourcePolicy, and units by capacity type."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from extender.kube.resources import CLUSTER_POLICIES
from extender.kube.selectors import matches
from extender.server.new_pods import patch_for
from extender.state.nodes import spot
from tests.simulation.live import live
from tests.support import build
from tests.support.build import cluster_policy, namespace, node, owned_by, pod, policy, pool, unit
from tests.support.processes import ROOT
from tests.support.world import World

EXAMPLE = list(yaml.safe_load_all((ROOT / "deploy/examples/cluster-on-spot.yaml").read_text()))
POOLS = *pool("a", 1), *pool("b", 1)
AKS_TAINT = {"key": "kubernetes.azure.com/scalesetpriority", "value": "spot", "effect": "NoSchedule"}
CLOUDS = {
    "Karpenter": ({"karpenter.sh/capacity-type": "spot"}, {"karpenter.sh/capacity-type": "reserved"}),
    "EKS": ({"eks.amazonaws.com/capacityType": "SPOT"}, {"eks.amazonaws.com/capacityType": "ON_DEMAND"}),
    "AKS": ({"kubernetes.azure.com/scalesetpriority": "spot"}, {}),
    "newer AKS": ({"kubernetes.azure.com/priority": "spot"}, {"kubernetes.azure.com/priority": "regular"}),
    "GKE": ({"cloud.google.com/gke-spot": "true"}, {}),
    "older GKE": ({"cloud.google.com/gke-preemptible": "true"}, {}),
    "ACK": (
        {"node.alibabacloud.com/spot-strategy": "SpotWithPriceLimit"},
        {"node.alibabacloud.com/spot-strategy": "NoSpot"},
    ),
}


def replicas(app, count, within="default", labels=None, kind="ReplicaSet"):
    labels = {"app": app} | (labels or {"pod-template-hash": "1"})
    return build.pods(f"{app}-{within}", count, labels, meta=owned_by(kind, f"{app}-1") | {"namespace": within})


def test_caps_and_shares_count_for_each_workload():
    for cap in (2, "50%"):
        world = World(*POOLS, cluster_policy(unit("a", cap), unit("b")))
        for app, within in (("web", "x"), ("web", "y"), ("api", "x")):
            assert world.place_all(replicas(app, 4, within)) == {"a-0": 2, "b-0": 2}


def test_a_namespaces_own_policy_wins_however_little_it_says():
    world = World(*POOLS, cluster_policy(unit("a"), selector={"app": "web"}), policy(unit("b"), selector={}))
    assert (world.allowed(replicas("web", 1)[0]), world.allowed(replicas("web", 1, "x")[0])) == ({"b-0"}, {"a-0"})


@pytest.mark.parametrize(
    ("selector", "covered"),
    [
        (None, {"shop", "lab"}),
        ({"matchLabels": {"team": "a"}}, {"shop"}),
        (build.is_in("kubernetes.io/metadata.name", "kube-system", "lab"), {"kube-system", "lab"}),
        (
            {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["lab"]}]},
            {"shop"},
        ),
    ],
)
def test_a_system_namespace_is_left_out_unless_it_is_named(selector, covered):
    spaces = namespace("shop", team="a"), namespace("lab"), namespace("kube-system", team="a")
    world = World(*POOLS, *spaces, cluster_policy(unit("a"), namespaces=selector))
    assert {
        name for name in ("shop", "lab", "kube-system") if world.allowed(replicas("web", 1, name)[0]) == {"a-0"}
    } == covered


def test_running_pods_count_once_their_namespace_is_labelled():
    world = World(
        *POOLS, namespace("default"), cluster_policy(unit("a", 1), unit("b"), namespaces={"matchLabels": {"on": "x"}})
    )
    first, second = replicas("web", 2)
    world.bind(first, "a-0")
    world.add(namespace("default", on="x"))
    assert world.allowed(second) == {"b-0"}
    world.add(namespace("default"))
    assert (world.allowed(second), world.cluster.policies.unit_of) == ({"a-0", "b-0"}, {})


def test_a_pod_waits_for_its_namespaces_labels_only_if_they_matter():
    world = World(*POOLS, cluster_policy(unit("a"), selector={"app": "web"}, namespaces={"matchLabels": {"on": "x"}}))
    world.cluster.is_watched = True
    assert (world.allowed(replicas("web", 1)[0]), len(world.allowed(replicas("api", 1)[0]))) == (set(), 2)


def test_while_they_cannot_be_read_only_their_own_pods_wait():
    world = World(*POOLS, cluster_policy(unit("a"), selector={"app": "api"}), policy(unit("b")))
    world.cluster.unread.add(CLUSTER_POLICIES)
    assert [len(world.allowed(replicas(app, 1)[0])) for app in ("api", "web", "other")] == [0, 1, 2]


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (cluster_policy(unit("a"), namespaces={"team": "a"}), "namespaceSelector.team"),
        (cluster_policy(unit("a"), namespaces=build.is_in("team")), "namespaceSelector.matchExpressions[0].values"),
        (cluster_policy({"capacityType": "cheap"}), "units[0].capacityType"),
        (cluster_policy({"capacityType": "spot", "resource": "eci"}), "capacityType"),
        (
            cluster_policy({"capacityType": "spot", "nodeSelector": {"karpenter.sh/capacity-type": "on-demand"}}),
            "capacityType",
        ),
    ],
)
def test_a_bad_one_gets_a_status_that_names_the_field_and_holds_no_pod(bad, field):
    with live(
        *POOLS, namespace("default"), bad, cluster_policy(unit("b"), name="good", selector={"app": "api"})
    ) as site:
        site.scale("web", 2), site.scale("api", 2)
        site.wait(5)
        stored = site.api.objects["clusterresourcepolicies"]
        (ready,) = stored["all"]["status"]["conditions"]
        assert (ready["reason"], field in ready["message"]) == ("Invalid", True), ready
        assert (site.placed("api"), stored["good"]["status"]["pods"], len(site.api.running())) == (["b-0"] * 2, 2, 4)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_example_puts_stateless_pods_on_spot_above_a_floor_on_every_cloud(cloud):
    world = World(node("spot", CLOUDS[cloud][0]), node("steady", CLOUDS[cloud][1]), *EXAMPLE)
    assert world.place_all(replicas("web", 10)) == {"steady": 2, "spot": 8}
    assert world.place_all(replicas("single", 1)) == {"steady": 1}
    assert world.place_all(
        replicas("db", 5, labels={"statefulset.kubernetes.io/pod-name": "db"}, kind="StatefulSet")
    ) == {"steady": 5}
    assert world.place_all(replicas("cache", 5, labels={"pod-template-hash": "1", "stateful": "true"})) == {"steady": 5}


@given(
    st.dictionaries(
        st.sampled_from([one.key for one in spot.SPOT_LABELS]),
        st.sampled_from(["spot", "SPOT", "true", "SpotAsPriceGo", "no"]),
    )
)
def test_node_affinity_for_a_capacity_type_selects_just_such_nodes(labels):
    selected = [
        kind for kind in (spot.SPOT, spot.ON_DEMAND) if any(matches(term, labels) for term in spot.terms_for(kind))
    ]
    assert selected == [spot.capacity_type_of(labels)]


def tolerated(world, manifest):
    patch = patch_for(world.cluster, "default", manifest)
    return [one["key"] for change in patch if change["path"] == "/spec/tolerations" for one in change["value"]]


def test_the_webhook_adds_the_clouds_toleration_where_a_unit_needs_it_even_before_a_spot_node_exists():
    world = World(node("steady", {"kubernetes.azure.com/cluster": "x"}), *EXAMPLE)
    assert tolerated(world, replicas("web", 1)[0]) == [AKS_TAINT["key"]]
    assert tolerated(world, replicas("db", 1, labels={"statefulset.kubernetes.io/pod-name": "db"})[0]) == []
    assert tolerated(World(node("metal"), *EXAMPLE), replicas("web", 1)[0]) == []


def test_a_node_with_a_spot_notice_takes_no_pod_but_a_daemon_sets():
    world = World(node("going", PreemptionScheduled="True"), node("over", PreemptionScheduled="False"))
    assert world.allowed(pod("p", tolerations=[{"operator": "Exists"}])) == {"over"}
    assert world.allowed(pod("p", meta=owned_by("DaemonSet", "agent"))) == {"going", "over"}


def test_an_expression_with_no_values_is_named():
    world = World(cluster_policy(unit("a"), matchExpressions=[{"key": "app", "operator": "In"}]))
    assert list(world.cluster.problems.values()) == ["matchExpressions[0].values is empty, so no pod is selected"]

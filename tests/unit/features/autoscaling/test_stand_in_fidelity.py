"""A stand-in is refused wherever its pod is, or the pod has none."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.autoscaling.scale_up import causes
from extender.features.autoscaling.scale_up.template import alteration, record_of
from extender.kube import objects
from extender.kube.convert import convert
from extender.kube.selectors import selects
from extender.scheduling import fit
from tests.support import build
from tests.support.build import REQUIRED, SELECTED_NODE, ZONE, is_in, keeps_apart, node, pod, policy, pool, unit
from tests.support.world import World
from tests.unit.features.autoscaling.test_stand_ins import HOSTNAME, WEB, Scene, refused, replicas

DISK = "example.com/node"
NO_SPACE = "node(s) did not have enough free storage"


def saying(*reasons):
    listed = ", ".join(f"1 {one}" for one in reasons)
    return f"0/9 nodes are available: {listed}. preemption: 0/9 nodes are available: 9 Preemption is not helpful."


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def shuns(selector, key=HOSTNAME, **scope):
    return {"podAntiAffinity": {REQUIRED: [{"labelSelector": selector, "topologyKey": key} | scope]}}


def shuns_web_in(namespaces):
    return shuns({"matchLabels": WEB}, namespaceSelector=namespaces)


def keep_apart(spec):
    """Whether the stand-ins would each need a node."""
    labels = {"scheduler-extender/stand-in": None}
    terms = convert(spec["affinity"], objects.Affinity).pod_anti_affinity.required
    return any(labels.keys() & term.label_selector.match_labels for term in terms)


@pytest.mark.parametrize(
    ("known", "selector", "matches"),
    [
        (True, {"matchLabels": {"team": "x"}}, True),
        (True, {"matchLabels": {"team": "y"}}, False),
        (True, is_in("kubernetes.io/metadata.name", "default"), True),
        (False, {}, True),
        (False, is_in("kubernetes.io/metadata.name", "default"), True),
        (False, {"matchLabels": {"kubernetes.io/metadata.name": "other", "team": "x"}}, False),
        (False, {"matchLabels": {"team": "y"}}, None),
    ],
)
def test_a_namespace_selector_is_tested_on_the_namespaces_labels(known, selector, matches):
    namespaces, affinity = [namespace("default", team="x")] * known, shuns_web_in(selector)
    for there, new in (({"affinity": affinity}, {}), ({}, {"affinity": affinity})):
        world = World(*namespaces, node("n"), pod("old", WEB, on="n", **there))
        assert len(fit.feasible_rows(world.cluster, world.record(pod("new", WEB, **new)))) == (matches is False)
    specs = Scene(*namespaces, policy(unit("a")), refused("p", affinity=affinity)).specs()
    assert list(map(keep_apart, specs)) == ([] if matches is None else [matches])


def test_stand_ins_do_not_shun_each_other_for_a_label_that_only_they_lack():
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]}
    scene = Scene(policy(unit("a")), refused("p", affinity=shuns(others, namespaceSelector={})))
    (spec,), ((_, one),) = scene.specs(), scene.planner.stand_ins()
    record = record_of(one, "ours", spec)
    assert [selects(record.anti_affinity[0].label_selector, of) for of in (record.labels, {"app": "x"})] == [
        False,
        True,
    ]


def test_a_pod_whose_stand_in_alone_would_be_repelled_from_a_zone_has_none():
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]}
    there = pod("old", WEB, on="n", affinity=shuns(others, ZONE, namespaceSelector={}))
    assert Scene(node("n", cpu=0, zone="z1"), there, policy(unit("a")), refused("p")).specs() == []


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["n0", "n1", "n2", "n3"]),
            st.sampled_from([{}, WEB, {"app": "db"}, {"app": "db", "shard": "1"}]),
            st.sampled_from([None, HOSTNAME, ZONE]),
            st.sampled_from(["default", "other"]),
        ),
        max_size=5,
    ),
    st.sampled_from([None, HOSTNAME, ZONE]),
)
def test_a_stand_in_fits_no_node_that_anti_affinity_bars_to_its_pod(neighbours, own_key):
    def affinity(key):
        return {"affinity": shuns({"matchLabels": WEB}, key, namespaces=["default"])} if key else {}

    nodes = [node(f"n{at}", {"pool": "a"}, zone=f"z{at // 2}", ips=0) for at in range(4)]
    bound = [
        pod(f"old-{at}", labels, on=on, meta={"namespace": home}, **affinity(key))
        for at, (on, labels, key, home) in enumerate(neighbours)
    ]
    scene = Scene(*nodes, *bound, policy(unit("a")), waiting := refused("p", **affinity(own_key)))
    assert len(scene.specs()) == 1
    assert scene.fitted() <= {
        scene.cluster.nodes.names[at] for at in fit.feasible_rows(scene.cluster, scene.record(waiting))
    }


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_the_first_unit_grows_when_a_pod_on_its_only_node_shuns_ours(key):
    shunning = pod("db", {"app": "db"}, on="a-0", affinity=keeps_apart(WEB, key))
    scene = Scene(*pool("a", 1, zone="z1"), shunning, policy(unit("a"), unit("b")), refused("p"))
    assert [scene.after(seconds).asked() for seconds in (0, 1, 60, 1)] == [{"a": 1}] * 4
    scene.add(node("new", {"pool": "a"}, zone="z2"))
    assert scene.fitted() == {"new"}


@pytest.mark.parametrize("fails_over", [False, True])
def test_a_stand_in_is_replaced_once_it_fits_a_node_that_has_become_barred(fails_over):
    scene = Scene(policy(unit("a")), refused("p"))
    scene.specs()
    scene.publish()
    if fails_over:
        scene.planner = type(scene.planner)(scene.cluster, scene.now)
    scene.add(*pool("a", 1), pod("db", {"app": "db"}, on="a-0", affinity=keeps_apart(WEB)))
    assert (scene.asked(), scene.fitted()) == ({"a": 1}, set())


def test_a_pod_that_cannot_be_told_from_a_daemon_is_not_shunned_on_every_new_node():
    agent = pod("agent", {"app": "agent"}, on="a-0", meta=build.owned_by("DaemonSet", "agent"))
    scene = Scene(*pool("a", 1), agent, pod("db", on="a-0", affinity=keeps_apart(WEB)), policy(unit("a")), refused("p"))
    assert (scene.specs(), "DaemonSet" in scene.outcomes[0].shortfall) == ([], True)


@pytest.mark.parametrize("first", ["a", "z"])
@pytest.mark.parametrize(
    "extra",
    [
        {"resourceClaims": [{}]},
        {"containers": [pod("", cpu=1)["spec"]["containers"][0] | {"ports": [{"hostPort": 80}]}]},
        {"volumes": [{"name": "scratch", "ephemeral": {}}]},
    ],
)
def test_a_pod_that_can_have_no_stand_in_is_not_of_the_kind_of_one_that_can(first, extra):
    job = build.owned_by("Job", "job")
    static = storage_class(provisioner="kubernetes.io/no-provisioner"), unbound(f"{first}-scratch")
    scene = Scene(policy(unit("a")), *static, refused("plain", meta=job), refused(first, meta=job, **extra))
    scene.specs()
    assert {one.pods[0].name: len(one.request.stand_ins) for one in scene.outcomes} == {"plain": 1, first: 0}


def storage_class(**fields):
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}}
    return head | {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"} | fields


def capacity(name, size, labels, **fields):
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIStorageCapacity"}
    place = {"storageClassName": "local", "nodeTopology": {"matchLabels": labels}, "capacity": size}
    return head | {"metadata": {"name": name, "namespace": "default"}} | place | fields


def unbound(name, size="10Gi", on=None):
    metadata = {"name": name, "namespace": "default", "annotations": {SELECTED_NODE: on} if on else {}}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local", "resources": {"requests": {"storage": size}}}
    return build.pvc(name) | {"metadata": metadata, "spec": spec}


def with_disk(*manifests, key=DISK, free="1Gi", units=("a",)):
    there = node("n", {"pool": "a", DISK: "n"}), capacity("n", free, {key: "n"}), storage_class(), unbound("data")
    return Scene(*there, *manifests, policy(*map(unit, units)), refused("p", pvcs=["data"], says=saying(NO_SPACE)))


@pytest.mark.parametrize("volume", [{"persistentVolumeClaim": {"claimName": "p-data"}}, {"ephemeral": {}}])
def test_a_storage_classes_topologies_are_asked_for(volume):
    allowed = storage_class(allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["z2"]}]}])
    scene = Scene(allowed, unbound("p-data"), policy(unit("a")), refused("p", volumes=[volume | {"name": "data"}]))
    assert scene.specs()[0]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [is_in(ZONE, "z2")]


def test_a_stand_in_avoids_a_node_whose_disk_is_full_and_fits_a_new_one():
    scene = with_disk(unbound("used", on="n"))
    assert (scene.asked(), scene.fitted()) == ({"a": 1}, set())
    scene.add(node("new", {"pool": "a", DISK: "new"}), capacity("new", "20Gi", {DISK: "new"}))
    assert (scene.asked(), scene.fitted()) == ({"a": 1}, {"new"})


def test_a_zone_without_room_for_the_volume_is_not_asked_for():
    zones = capacity("z1", "1Ti", {ZONE: "z1"}, maximumVolumeSize="1Gi"), capacity("z2", "10Gi", {ZONE: "z2"})
    (spec,) = Scene(*zones, storage_class(), unbound("d"), policy(unit("a")), refused("p", pvcs=["d"])).specs()
    (term,) = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert term["matchExpressions"] == [{"key": ZONE, "operator": "NotIn", "values": ["z1"]}]


@pytest.mark.parametrize(
    ("manifests", "key"),
    [([], DISK), ([unbound("used", on="n")], HOSTNAME)],
    ids=["an unused disk is too small, as the next would be", "only its hostname tells the node"],
)
def test_a_pod_is_not_hidden_behind_a_stand_in_that_would_fit_the_full_node(manifests, key):
    scene = with_disk(*manifests, key=key, units="ab")
    assert (scene.specs(), NO_SPACE in scene.outcomes[0].shortfall) == ([], True)
    assert [scene.after(seconds).asked() for seconds in (359, 2, 1)] == [{}, {}, {"b": 1}]


@pytest.mark.parametrize(
    "cause",
    [
        "node(s) exceed max volume count",
        "node(s) had no available disk",
        "node(s) didn't find available persistent volumes to bind",
        "node(s) didn't match Pod's required features",
        "node(s) didn't match scheduler-enforced node affinity",
        "node(s) didn't match pod topology spread constraints",
        "said another extender",
    ],
)
def test_a_cause_that_no_stand_in_carries_costs_the_stand_in_only_where_one_would_fit(cause):
    waiting = refused("p", says=saying("Insufficient cpu", cause))
    assert Scene(*pool("outside", 1), policy(unit("a")), waiting).asked() == {"a": 1}
    scene = Scene(*pool("a", 1), policy(unit("a")), waiting)
    assert [scene.after(seconds).specs() for seconds in (0, 11)] == [[], []]


@pytest.mark.parametrize(
    "message",
    [
        '0/2 nodes are available: persistentvolumeclaim "a.b" is being deleted. preemption: 0/2 nodes: 2 no.',
        "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.",
        saying("node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"),
    ],
)
def test_nothing_is_asked_for_or_given_up_while_no_node_would_help(message):
    scene = Scene(policy(unit("a")), refused("p", says=message))
    assert (scene.specs(), scene.hopeless()) == ([], {})


KNOWN = "Insufficient nvidia.com/gpu", "node(s) had untolerated taint {a.io/b: c}", "node(s) had no free pod IP"


@given(st.lists(st.sampled_from([*KNOWN, NO_SPACE]), min_size=1), st.text())
def test_kube_schedulers_message_is_read_in_any_order_and_other_text_does_no_harm(reasons, text):
    def read(message):
        record = World().record(refused("p", says=message))
        return causes.not_carried(record), causes.apart_from_nodes(record)

    assert read(saying(*reasons)) == (NO_SPACE * (NO_SPACE in reasons), "")
    assert all(one in text for one in read(f"0/1 nodes are available: {text}"))


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"tolerations": [{"key": "x", "operator": "Exists"}], "priority": 5}, ""),
        ({"schedulerName": "theirs"}, "scheduler"),
        ({"priority": -100}, "priority"),
        ({"schedulingGates": [{"name": "queue"}]}, "scheduling gates"),
        ({"nodeSelector": {"pool": "system"}}, "node selector"),
        ({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in("pool", "x")]}}}}, "node affinity"),
    ],
)
def test_a_stand_in_that_admission_has_altered_is_noticed(change, part):
    scene = Scene(policy(unit("a")), *replicas(1))
    (spec,), ((_, one),) = scene.specs(), scene.planner.stand_ins()
    assert alteration(record_of(one, "ours", spec), record_of(one, "ours", spec | change)) == part

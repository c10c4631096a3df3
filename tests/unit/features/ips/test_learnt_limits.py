"""Limits that are learnt from failing sandboxes, and the rescue of the pods that are stuck."""

import pytest

from extender.features.ips.columns import NodeIps
from extender.features.ips.limits import IpLimits
from extender.features.ips.rescue import Rescue
from extender.kube import objects
from extender.kube.convert import convert
from extender.moves.candidate import Candidate
from tests.support.build import node, owned_by, pod, pods, policy, pool, prefers_apart, reading, unit
from tests.support.cni import MESSAGES, aws_node, ec2_node, failure, with_cidrs
from tests.support.world import World

RUNNING = {"phase": "Running", "podIP": "10.0.0.9"}


class Scene(World):
    def __init__(self, *manifests, **ip):
        super().__init__(*manifests, ip={"sources": "events"} | ip)

    def fail(self, *names, seconds=30, **options):
        """As the kubelet would, every ten seconds. A name may have a namespace."""
        keys = [name if "/" in name else f"default/{name}" for name in names]
        for step in range(0, seconds + 1, 10):
            self.wait(10 * bool(step))
            self.add(*(failure(key, self.now, **{"namespace": key.split("/")[0]} | options) for key in keys))
            self.wait(0)

    def limit(self, name="n", after=0):
        self.wait(after)
        found = self.cluster[IpLimits].strictest(name)
        return found and found[1].pods

    def start(self, *names, on="n"):
        self.add(*(pod(name, on=on, status=RUNNING) for name in names))


def exhausted(**ip):
    return Scene(node("n"), *pods("old", 3, on="n", status=RUNNING), pod("stuck", on="n"), **ip)


@pytest.mark.parametrize("cni", MESSAGES)
def test_a_limit_is_learnt_once_a_pod_has_failed_for_a_while(cni):
    scene = exhausted()
    scene.fail("stuck", seconds=20, message=MESSAGES[cni])
    assert scene.limit(after=10) is None
    scene.fail("stuck", seconds=0, message=MESSAGES[cni].upper())
    assert (scene.limit(), scene.passing(pod("p"))) == (3, [])


def test_other_faults_of_a_sandbox_teach_nothing():
    scene = exhausted()
    scene.fail("stuck", message="failed to pull the pause image")
    branch = pod("branch", on="n")
    branch["spec"]["containers"][0]["resources"]["limits"] = {"vpc.amazonaws.com/pod-eni": 1}
    scene.add(branch)
    scene.fail("branch")
    assert scene.limit() is None


def test_a_pool_that_still_grows_is_no_limit_however_long_one_pod_waits():
    scene = exhausted()
    for index in range(10):
        scene.fail("stuck", seconds=20)
        assert scene.limit() is None
        scene.start(f"served-{index}")


def test_an_expired_limit_is_tried_with_one_pod_then_ever_more_and_then_dropped():
    scene = exhausted()
    scene.fail("stuck")
    scene.delete("stuck")
    assert (scene.limit(after=119), scene.limit(after=1)) == (3, 4)
    assert scene.place_all(pods("burst", 5)) == {"n": 1, None: 4}
    limits = []
    for count in (0, 2, 4, 8):
        scene.start(*(f"try-{count}-{index}" for index in range(count)), "burst-0")
        limits.append(scene.limit())
    assert limits == [6, 10, 18, None]


def test_a_try_that_fails_doubles_the_rest():
    scene = exhausted()
    for name, rest in (("stuck", 120), ("second", 240), ("third", 480)):
        scene.add(pod(name, on="n"))
        scene.fail(name)
        scene.delete(name)
        assert (scene.limit(after=rest - 1), scene.limit(after=1)) == (3, 4)


def test_the_limit_rises_at_once_when_a_stuck_pod_starts():
    scene = exhausted()
    scene.add(pod("stays", on="n"))
    scene.fail("stuck", "stays")
    scene.start("stuck")
    assert scene.limit() == 6  # the four that run, the one that is stuck, and a try


def test_a_limit_does_not_shrink_as_pods_leave_and_is_tried_beside_a_pod_that_stays_stuck():
    scene = exhausted()
    scene.fail("stuck")
    scene.delete("old-0")
    scene.fail("stuck", seconds=110)
    assert scene.limit() == 3
    scene.fail("stuck", seconds=10)
    assert (scene.limit(), scene.limit(after=600)) == (5, None)


@pytest.mark.parametrize("is_seen_to_go", [True, False])
def test_a_node_that_comes_back_has_no_limit(is_seen_to_go):
    def with_uid(uid):
        return node("n") | {"metadata": node("n")["metadata"] | {"uid": uid}}

    scene = exhausted()
    scene.add(with_uid("first"))
    scene.fail("stuck")
    if is_seen_to_go:
        scene.cluster.remove_node("n", scene.now)
    for name in ("stuck", "old-0", "old-1", "old-2"):
        scene.delete(name)
    scene.add(with_uid("second"))
    assert (scene.limit(after=120), scene.place_all(pods("p", 10))) == (None, {"n": 10})


def test_a_pod_whose_events_are_throttled_stays_stuck_even_if_one_is_dropped():
    scene = exhausted()
    scene.fail("stuck")
    for silence in (315, 630, 315):
        scene.wait(silence)
        assert [one.name for one in scene.cluster[IpLimits].events.stuck()] == ["stuck"]
        scene.fail("stuck", seconds=0)


def spanning(scene, key, ago=0):
    return failure(key, scene.now - ago) | {"firstTimestamp": failure(key, scene.now - ago - 60)["firstTimestamp"]}


@pytest.mark.parametrize(("namespace", "ago", "limit"), [("default", 0, 0), ("other", 0, None), ("default", 900, None)])
def test_an_event_that_is_listed_before_its_pod_counts_if_it_is_recent_and_fits(namespace, ago, limit):
    scene = Scene(node("n"))
    scene.add(spanning(scene, "default/stuck", ago) | {"metadata": {"name": "e", "namespace": namespace}})
    scene.add(pod("stuck", on="n"))
    assert scene.limit() == limit


@pytest.mark.parametrize(
    ("name", "event"), [("stuck", {"namespace": "other"}), ("stuck", {"host": "elsewhere"}), ("old-0", {})]
)
def test_an_event_counts_only_for_a_pod_of_its_namespace_that_is_on_that_node_and_has_no_ip(name, event):
    scene = exhausted()
    scene.fail(name, **event)
    assert (scene.limit(), scene.cluster[IpLimits].events.failures, scene.cluster[IpLimits].events.in_doubt()) == (
        None,
        {},
        [],
    )


def of(namespace, name="p", **options):
    return pod(name, meta={"namespace": namespace}, **options)


def closed_to(scene):
    return [namespace for namespace in "abc" if not scene.passing(of(namespace, "new"))]


def is_out_of_ips(scene):
    return bool(scene.cluster[NodeIps].exhausted().any())


def test_it_takes_two_namespaces_to_close_a_node_to_a_third():
    scene = Scene(node("n"), *pods("old", 3, on="n", status=RUNNING), of("a", on="n"))
    scene.fail("a/p")
    assert (closed_to(scene), is_out_of_ips(scene)) == (["a"], False)
    scene.add(of("b", on="n"))
    scene.fail("b/p")
    assert (closed_to(scene), is_out_of_ips(scene)) == (["a", "b", "c"], True)


def test_a_node_that_serves_one_namespace_is_out_of_ips_on_its_word_until_anothers_pod_gets_one():
    scene = Scene(node("n"), of("a", "old", on="n", status=RUNNING), of("a", on="n"))
    scene.fail("a/p")
    assert (closed_to(scene), is_out_of_ips(scene)) == (["a"], True)
    scene.add(of("b", on="n", status=RUNNING))
    scene.wait(0)
    assert not is_out_of_ips(scene)


def test_pools_that_pods_ask_for_by_name_close_a_node_only_to_their_namespaces():
    scene = Scene(node("n"), of("a", on="n"), of("b", on="n"))
    scene.fail("a/p", "b/p", message=MESSAGES["cilium without a range"].replace("default", "misspelt"))
    assert (closed_to(scene), is_out_of_ips(scene)) == (["a", "b"], False)


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        (f'error adding container to network "storage": {MESSAGES["host-local"]}', None),
        (f'error adding container to network "aws-cni": {MESSAGES["aws"]}', 0),
        ("add cmd: Error received from AddNetwork gRPC call: dial tcp 127.0.0.1:50051: connection refused", None),
        ("unable to connect to Cilium daemon: failed to create cilium agent client after 30 seconds timeout", None),
    ],
)
def test_neither_a_secondary_network_nor_a_cni_that_is_down_teaches_a_limit(message, limit):
    scene = Scene(node("n"), pod("p", on="n", meta={"annotations": {"k8s.v1.cni.cncf.io/networks": "storage"}}))
    scene.fail("p", message=message)
    assert scene.limit() == limit


def idle_looking(dry=1, wet=2):
    """With the default config."""
    scene = Scene(*pool("dry", dry), *pool("wet", wet), sources="auto")
    scene.add(*(of("a", f"p{index}", on=f"dry-{index}") for index in range(dry)))
    scene.add(*(reading(name, 6 * name.startswith("wet")) for name in scene.cluster.nodes.existing()))
    return scene


@pytest.mark.parametrize("seconds", [0, 30])
@pytest.mark.parametrize("namespace", ["a", "b"])
def test_a_node_that_looks_idle_gets_no_new_workload_from_its_first_failure_on(namespace, seconds):
    scene = idle_looking()
    assert scene.passing(of(namespace))[0] == "dry-0"
    scene.fail("a/p0", seconds=seconds)
    assert "dry-0" not in scene.place_all(
        of(namespace, f"w{index}", labels={"app": f"w{index}"}) for index in range(18)
    )
    scores = scene.scores(of(namespace, labels={"app": "x"}, affinity=prefers_apart({"app": "x"})))
    assert scores["dry-0"] < min(scores["wet-0"], scores["wet-1"])


def test_a_single_failure_refuses_no_pod_costs_no_spread_and_is_soon_forgiven():
    scene = idle_looking()
    scene.fail("a/p0", seconds=0)
    assert scene.passing(of("a"), ["dry-0"]) == ["dry-0"]
    assert len(scene.place_all(pods("web", 3, meta=owned_by("ReplicaSet", "web")))) == 3
    scene.wait(60)
    assert scene.passing(of("a"))[0] == "dry-0"


def test_another_namespace_tries_such_a_node_with_one_pod_at_a_time():
    scene = idle_looking()
    scene.fail("a/p0")
    for rest in (120, 600):  # during the limit's try, and after it is dropped
        scene.fail("a/p0", seconds=rest)
        scene.add(*(reading(name, 6 * name.startswith("wet")) for name in scene.cluster.nodes.existing()))
        assert scene.place_all(of("b", f"w{index}") for index in range(5))["dry-0"] == 1
        for index in range(5):
            scene.cluster.remove_pod(f"b/w{index}", scene.now)


def test_one_namespace_cannot_herd_the_others_onto_a_few_nodes():
    scene = idle_looking(dry=3, wet=1)
    scene.fail("a/p0", "a/p1", "a/p2", seconds=0)
    assert (scene.passing(of("a"))[0], scene.passing(of("b"))[0][:3]) == ("wet-0", "dry")


def zones(out, make=node, message=MESSAGES["aws"], **ip):
    nodes = *(make(f"x{index}", zone="x") for index in range(4)), make("y", zone="y")
    scene = Scene(*nodes, pod("old", on="x3", status=RUNNING), *(pod(f"p{n}", on=f"x{n}") for n in range(out)), **ip)
    scene.fail(*(f"p{n}" for n in range(out)), message=message)
    return scene


def test_one_namespace_alone_holds_a_subnet_only_for_itself():
    scene = zones(3)
    assert ("x3" in scene.allowed(pod("p")), "x3" in scene.allowed(of("b"))) == (False, True)
    scene.add(of("a", on="x0"))
    scene.fail("a/p")
    assert "x3" not in scene.allowed(of("b"))


def on_gke(name, **options):
    return with_cidrs(node(name, {"cloud.google.com/gke-nodepool": "a"}, **options), "10.0.0.0/24")


@pytest.mark.parametrize(
    ("options", "is_held"),
    [
        ({"sources": "auto"}, True),
        ({"sources": "auto", "make": on_gke}, False),
        ({"sources": "auto", "message": MESSAGES["host-local"]}, False),
        ({"sources": "auto", "make": on_gke, "message": MESSAGES["host-local"], "subnetEmptyAfter": 3}, True),
        ({"sources": ["pod-cidr", "events"], "make": on_gke, "message": MESSAGES["host-local"]}, True),
    ],
)
def test_nodes_with_ranges_of_their_own_share_no_subnet_unless_the_config_says_so(options, is_held):
    assert ("x3" not in zones(3, **options).allowed(pod("p"))) == is_held


def test_nodes_that_have_all_the_ips_of_their_type_say_nothing_of_their_subnet():
    scene = Scene(*(ec2_node(f"x{index}", "t3.micro", zone="x") for index in range(4)), sources="auto")
    for name in ("x0", "x1", "x2"):
        scene.add(aws_node(name), *pods(name, 2, on=name, status=RUNNING), pod(f"extra-{name}", on=name))
    scene.fail("extra-x0", "extra-x1", "extra-x2")
    assert (len(scene.cluster[IpLimits].events.stuck()), scene.cluster[NodeIps].in_empty_subnet.any()) == (3, False)


def test_nodes_that_run_out_together_hold_the_others_of_their_zone_to_what_they_had_until_one_recovers():
    assert zones(2).allowed(pod("p")) == {"x2", "x3", "y"}
    scene = zones(3)
    assert scene.allowed(pod("p")) == {"y"}
    scene.delete("old")
    assert (scene.place(pod("first"), ["x3"]), scene.allowed(pod("p"))) == ("x3", {"y"})
    scene.start("p0", on="x0")
    scene.wait(0)
    assert scene.allowed(pod("p")) == {"x0", "x3", "y"}


def test_a_guess_from_neighbours_leaves_no_pod_pending_and_is_no_ground_for_a_taint():
    scene = zones(3)
    assert scene.passing(pod("p"), ["x0", "x3"]) == ["x3"]
    assert scene.cluster.nodes.named(scene.cluster[NodeIps].exhausted()) == {"x0", "x1", "x2"}


def rescued(*others, stuck=1, kind="ReplicaSet", said=None, after=0, **spec):
    meta = owned_by(kind, "web") | {"annotations": said or {}}
    sources = pods("web", stuck, {"app": "web"}, on="a-0", meta=meta, **spec)
    scene = Scene(*pool("a", 1), *others, *sources, evictStuckPods=True)
    scene.cluster.schedulers.note("default-scheduler")
    scene.fail(*(one["metadata"]["name"] for one in sources))
    scene.wait(after)
    rescue, by_name = Rescue(scene.cluster, scene.now), {one["metadata"]["name"]: one for one in sources}
    candidates = [Candidate(one, convert(by_name[one.name], objects.Pod), (0, 0)) for one in rescue.pods()]
    return [eviction.move.destination for eviction in map(rescue.eviction, candidates) if eviction]


def test_only_as_many_stuck_pods_are_evicted_as_other_nodes_have_ips_for():
    def noted(name, ips):
        return node(name, annotations={"scheduler-extender/ip-limit": f'{{"pods": {ips}, "source": "azure"}}'})

    assert rescued(noted("b", 2), noted("c", 0), stuck=3) == ["b", "b"]


@pytest.mark.parametrize(
    ("others", "options", "moves"),
    [
        ([], {}, True),
        ([], {"volumes": [{"name": "scratch", "emptyDir": {}}]}, True),
        ([], {"after": 30}, False),
        ([], {"kind": "Job"}, False),
        ([], {"kind": "DaemonSet"}, False),
        ([], {"said": {"karpenter.sh/do-not-disrupt": "true"}}, False),
        ([], {"nodeSelector": {"pool": "a"}}, False),
        ([policy(unit("a"))], {}, False),
        ([policy(unit("a"), unit("b"))], {}, True),
        ([pod("rival", meta=owned_by("ReplicaSet", "web"))], {}, False),
    ],
    ids=str,
)
def test_a_stuck_pod_passes_the_gate_first(others, options, moves):
    assert rescued(*pool("b", 1), *others, **options) == ["b-0"] * moves


def test_a_workload_whose_replacements_fail_too_is_left_alone():
    scene, evicted = Scene(*pool("a", 9), evictStuckPods=True), 0
    for index in range(5):
        source = pod(f"web-{index}", on=f"a-{index}", meta=owned_by("ReplicaSet", "web"))
        scene.add(source)
        scene.fail(f"web-{index}")
        rescue = Rescue(scene.cluster, scene.now)
        evicted += sum(
            bool(rescue.eviction(Candidate(one, convert(source, objects.Pod), (0, 0)))) for one in rescue.pods()
        )
        scene.delete(f"web-{index}")
    assert evicted == 2


def test_a_pod_that_is_told_of_only_every_five_minutes_is_evicted_once_room_appears():
    scene = Scene(node("n"), pod("web", on="n", meta=owned_by("ReplicaSet", "web")), sources="auto")
    scene.fail("web", seconds=400)
    scene.wait(200)
    assert [one.name for one in Rescue(scene.cluster, scene.now).pods()] == ["web"]


def test_a_fault_that_has_passed_leaves_no_limit():
    scene = Scene(node("n"), *pods("old", 3, on="n", status=RUNNING), *pods("stuck", 2, on="n"), sources="auto")
    scene.fail("stuck-0", "stuck-1")
    scene.start("stuck-0", "stuck-1")
    assert (scene.limit(), scene.place_all(pods("burst", 20))) == (None, {"n": 20})


def test_a_try_is_no_ground_for_a_taint_or_a_preemption():
    scene = exhausted()
    scene.fail("stuck")
    scene.delete("stuck")
    assert (scene.limit(after=120), scene.place(pod("try")), scene.passing(pod("p"))) == (4, "n", [])
    assert not scene.cluster[NodeIps].exhausted().any()


def test_nodes_with_no_zone_share_one_subnet():
    stuck = [pod(f"s{n}", on=f"n{n}") for n in range(3)]
    scene = Scene(*(node(f"n{n}") for n in range(4)), *stuck, sources="auto")
    scene.fail("s0", "s1", "s2", message=MESSAGES["calico"])
    assert "n3" in scene.cluster.nodes.named(scene.cluster[NodeIps].in_empty_subnet)

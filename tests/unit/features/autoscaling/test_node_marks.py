"""Which nodes are tainted for lack of IPs, and which are kept from an autoscaler."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from extender.features.autoscaling.controllers.kept_nodes import KeptNodes
from extender.features.autoscaling.marks import NodeMarks
from extender.features.autoscaling.scale_down.drain_guard import DrainGuard
from extender.features.autoscaling.scale_up.ip_taints import IpTaints, must_pass
from extender.kube import objects
from extender.kube.convert import convert
from extender.moves.candidate import Candidate
from tests.support import build
from tests.support.build import node, owned_by, pod, pods, policy, pool, stamp, unit
from tests.support.cni import failure
from tests.support.world import START, World

WEB = {"app": "web"}
TAINT = {"key": "status-taint.cluster-autoscaler.kubernetes.io/no-pod-ip", "effect": "NoSchedule"}
OURS = [TAINT | {"value": "default-scheduler"}]
FAILED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def fresh(name, age=0, **options):
    made = node(name, **options)
    made["metadata"]["creationTimestamp"] = stamp(START - age)
    return made


class Scene(World):
    def __init__(self, *manifests, enabled=True):
        self.sources = {}
        super().__init__(*manifests, autoscaling={"enabled": enabled})
        self.taints, self.guard, self.daemon_sets = IpTaints(self.cluster), DrainGuard(self.cluster), {}

    def add(self, *manifests):
        super().add(*manifests)
        self.sources |= {
            one["metadata"]["name"]: convert(one, objects.Pod) for one in manifests if one["kind"] == "Pod"
        }

    def tainted(self, after):
        self.taints.wanted(self.daemon_sets, self.now)
        self.wait(after)
        return self.taints.wanted(self.daemon_sets, self.now)

    def kept(self, after=10):
        for seconds in (0, after):
            self.wait(seconds)
            simulation = self.guard.start_simulation(self.now)
            for one in simulation.pods():
                simulation.place(Candidate(one, self.sources[one.name], one.resources.estimate))
            self.guard.finish(simulation, self.now)
        return self.guard.kept(self.now)


def test_a_node_is_tainted_after_some_seconds_without_an_ip_never_for_claims_and_lifted_at_once():
    scene = Scene(*pool("a", 2, ips=1), pod("bound", on="a-0"))
    assert scene.filter(pod("claims")) == ["a-1"]
    assert (scene.tainted(after=4), scene.tainted(after=1)) == (set(), {"a-0"})
    scene.delete("bound")
    assert scene.tainted(after=0) == set()


@pytest.mark.parametrize("empty", [{"ips": 0}, {"SufficientIP": "False"}], ids=str)
def test_of_nodes_that_never_had_an_ip_only_one_a_zone_is_tainted_and_not_while_fresh(empty):
    barren = [fresh(f"{zone}-{age}", age, zone=zone, **empty) for zone in "xy" for age in (0, 60)]
    scene = Scene(*barren, pod("agent", on="x-0", meta=owned_by("DaemonSet", "agent")))
    assert (scene.tainted(after=600), scene.tainted(after=1800)) == (set(), {"x-60", "y-60"})


def test_the_taint_is_lifted_for_a_while_when_a_daemon_set_lacks_its_pod():
    def daemon_set(**spec):
        return {
            "agent": convert({"metadata": {"name": "agent"}, "spec": {"template": {"spec": spec}}}, objects.DaemonSet)
        }

    scene = Scene(*pool("a", 1, ips=1), pod("bound", on="a-0"))
    for harmless in (daemon_set(tolerations=[{"operator": "Exists"}]), daemon_set(nodeSelector={"pool": "b"})):
        scene.daemon_sets = harmless
        assert scene.tainted(after=5) == {"a-0"}
    scene.daemon_sets = daemon_set()
    assert [len(scene.tainted(after)) for after in (0, 31, 570)] == [0, 1, 0]
    scene.add(pod("agent-x", on="a-0", meta=owned_by("DaemonSet", "agent")))
    assert scene.tainted(after=0) == {"a-0"}
    scene.delete("agent-x")  # as one does to mend a CNI
    assert scene.tainted(after=0) == set()


@pytest.mark.parametrize(
    ("spec", "tainted"),
    [
        ({}, {"a-0", "b-0"}),
        ({"nodeSelector": {"pool": "b"}, "schedulerName": "scheduler-extender-stand-in"}, {"b-0"}),
        ({"cpu": 5}, {"a-0"}),
        ({"schedulerName": "another"}, set()),
        ({"hostNetwork": True}, set()),
        ({"tolerations": [{"operator": "Exists"}]}, set()),
        ({"status": {}}, set()),
    ],
)
def test_under_auto_only_nodes_that_a_refused_pod_of_ours_seems_to_fit_are_tainted(spec, tainted):
    bound = pod("x", on="a-0"), pod("y", on="b-0", cpu=8)
    scene = Scene(*pool("a", 1, ips=1), *pool("b", 1, ips=1), *bound, enabled="auto")
    assert scene.tainted(after=60) == set()
    scene.add(pod("waits", **{"status": FAILED} | spec))
    assert scene.tainted(after=0) == tainted
    scene.delete("waits")
    assert scene.tainted(after=0) == set()


@pytest.mark.parametrize(
    ("spec", "passes"),
    [
        ({}, False),
        ({"hostNetwork": True}, True),
        ({"meta": owned_by("DaemonSet", "agent"), "schedulerName": "any"}, True),
        ({"hostNetwork": True, "nodeSelector": {"pool": "elsewhere"}}, False),
        ({"priority": 1, "cpu": 5}, True),
        ({"priority": 1, "cpu": 5, "schedulerName": "any"}, True),
        ({"priority": 1, "cpu": 1}, False),
        ({"priority": 1, "cpu": 11}, False),
        ({"priority": 1, "cpu": 5, "preemptionPolicy": "Never"}, False),
    ],
    ids=str,
)
def test_who_is_let_past_the_taint(spec, passes):
    scene = Scene(node("a", ips=1, taints=OURS), pod("bound", cpu=8, on="a"))
    assert must_pass(scene.cluster, scene.record(pod("p", status=FAILED, **spec))) == passes


def test_a_pod_does_not_skip_a_unit_whose_taint_is_about_to_be_lifted():
    scene = Scene(*pool("a", 1, ips=1, taints=OURS), *pool("b", 1), policy(unit("a"), unit("b")), pod("old", on="a-0"))
    new, large = (pod("new", WEB, cpu=cpu, meta={"creationTimestamp": stamp(START)}) for cpu in (1, 11))
    assert scene.passing(new, ["b-0"]) == ["b-0"]
    scene.delete("old")
    assert (scene.passing(new, ["b-0"]), scene.passing(large, ["b-0"])) == ([], ["b-0"])
    scene.wait(11)
    assert scene.passing(new, ["b-0"]) == ["b-0"]


def web(prefix, count, on, **options):
    return pods(prefix, count, WEB, on=on, cpu=3, **{"meta": owned_by("ReplicaSet", "web")} | options)


def test_a_node_is_kept_if_its_pods_would_be_refused_or_fall_to_a_later_unit():
    scene = Scene(*pool("a", 1), *pool("b", 2), *pool("outside", 2), policy(unit("a", 1), unit("b")))
    scene.add(*web("first", 1, "a-0"), *web("second", 1, "b-0"), pod("plain", on="outside-0"))
    scene.add(pod("filler", cpu=10, on="b-1"))
    assert scene.kept() == {"a-0", "b-0"}
    scene.delete("filler")
    assert (scene.kept(after=9), scene.kept(after=1)) == ({"a-0", "b-0"}, {"a-0"})


def test_only_as_many_nodes_are_spare_as_can_go_together():
    scene = Scene(*pool("a", 4), policy(unit("a")), *(one for n in range(4) for one in web(f"w{n}", 1, f"a-{n}")))
    assert len(scene.kept()) == 2


def test_a_node_with_a_replacement_is_kept_for_a_while():
    scene = Scene(*pool("a", 2), policy(unit("a")), *web("x", 1, "a-0"), *web("y", 1, "a-1"))
    assert scene.kept() == {"a-1"}
    scene.delete("x-0")
    scene.cluster.remove_node("a-0", scene.now)
    scene.add(*web("new", 1, "a-1", meta=owned_by("ReplicaSet", "web") | {"creationTimestamp": stamp(scene.now)}))
    scene.add(node("a-2", {"pool": "a"}))
    assert (scene.kept(), scene.kept(after=900), scene.kept()) == ({"a-1"}, {"a-1"}, set())


def test_a_pod_that_merely_ends_on_a_spare_node_is_no_drain():
    scene = Scene(*pool("a", 2), policy(unit("a")), *web("x", 1, "a-0"), *web("y", 1, "a-1"))
    assert scene.kept() == {"a-1"}
    scene.delete("x-0")
    scene.add(*web("new", 1, "a-0", meta=owned_by("ReplicaSet", "web") | {"creationTimestamp": stamp(scene.now)}))
    assert scene.kept() == {"a-1"}


def test_a_spare_node_that_does_not_go_gives_its_turn_to_another_and_turns_grow_longer():
    scene = Scene(*pool("a", 2), policy(unit("a")), *web("x", 1, "a-0"), *web("y", 1, "a-1"))
    assert (scene.kept(), scene.kept(after=1180)) == ({"a-1"}, {"a-1"})
    assert scene.kept() == {"a-0", "a-1"}
    assert (scene.kept(), scene.kept(after=2380)) == ({"a-0"}, {"a-0"})
    scene.kept()
    assert scene.kept() == {"a-1"}


def test_all_nodes_that_can_go_are_spare_at_once_and_a_drain_steers_clear_of_them():
    replicas = (one for n in range(9) for one in web(f"w{n}", 1, f"a-{n}", meta=owned_by("ReplicaSet", f"w{n}")))
    scene = Scene(*pool("a", 9), policy(unit("a")), *replicas, *(build.reading(f"a-{n}", 1 + n / 2) for n in range(9)))
    assert scene.kept() == {"a-6", "a-7", "a-8"}
    others = [f"a-{n}" for n in range(1, 9)]
    assert scene.passing(pod("new", WEB), others)[0] == "a-1"
    scene.add(node("a-0", {"pool": "a"}, taints=[{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]))
    assert scene.passing(pod("new", WEB), others)[0] == "a-6"


def test_a_node_is_kept_for_pods_that_would_find_no_ip_elsewhere():
    scene = Scene(node("a", ips=99), node("b", ips=2), *pods("p", 2, on="a", cpu=1), pod("q", on="b", cpu=8))
    scene.add(pod("tied", on="a", cpu=1, meta=owned_by("DaemonSet", "agent")))
    assert scene.kept() == {"a"}
    scene.add(node("b", ips=3))
    assert scene.kept() == set()


def test_a_node_is_kept_for_a_pod_that_requires_its_cache():
    reader = pod("p", {"fluid.io/dataset.data.sched": "required"}, pvcs=["data"], on="cache")
    assert Scene(node("cache", build.cached("data")), node("other"), build.pvc("data"), reader).kept() == {"cache"}


@pytest.mark.parametrize(("enabled", "kept"), [(True, {"a-0", "full"}), ("auto", set())])
def test_under_auto_no_node_is_kept_for_another_schedulers_pods(enabled, kept):
    theirs = {"schedulerName": "another", "cpu": 6}
    scene = Scene(*pool("a", 1), node("full", ips=1), policy(unit("a")), enabled=enabled)
    scene.add(pod("w", WEB, on="a-0", **theirs), pod("p", on="full", **theirs))
    assert scene.kept() == kept
    scene.add(pod("ours", WEB, on="a-0"))
    assert scene.kept() == kept | {"a-0"}
    scene.delete("ours")
    assert scene.guard.kept(scene.now) == kept


def test_under_auto_our_refusal_of_another_schedulers_pod_keeps_no_node():
    scene = Scene(node("a", ips=99), node("b", ips=2), pod("q", on="b", cpu=8), enabled="auto")
    scene.add(pod("ours", on="a", cpu=1), pod("theirs", on="a", schedulerName="another"))
    assert scene.kept() == set()


def test_a_new_leader_keeps_the_last_ones_nodes_until_it_has_surveyed_them():
    kept = node("a", annotations={"scheduler-extender/kept-by": "default-scheduler"})
    scene = Scene(kept, node("b"), pod("p", on="a"))
    assert (scene.guard.kept(scene.now), scene.kept()) == ({"a"}, set())


@pytest.mark.parametrize("tie", ["volume", "selector"])
def test_each_pod_of_an_operator_is_planned_with_its_own_volume_and_spec(tie):
    async def get(address, kind):
        return msgspec.json.decode(msgspec.json.encode(served[address.name]), type=kind)

    served = {}
    scene = Scene(*(node(name, {"pool": "a"}, zone=name[0]) for name in ("x1", "x2", "y1")), policy(unit("a")))
    for zone in "xy":
        reach = {"required": {"nodeSelectorTerms": [build.is_in(build.ZONE, zone)]}}
        served[f"pv-{zone}"] = {"metadata": {"name": f"pv-{zone}"}, "spec": {"nodeAffinity": reach}}
        tied = {"pvcs": [zone]} if tie == "volume" else {"nodeSelector": {build.ZONE: zone}}
        served[f"db-{zone}"] = pod(f"db-{zone}", WEB, on=f"{zone}1", meta=owned_by("Database", "db"), **tied)
        scene.add(build.pvc(zone) | {"spec": {"volumeName": f"pv-{zone}"}}, served[f"db-{zone}"])
    asyncio.run(KeptNodes(scene.cluster, SimpleNamespace(get=get), None)._simulate())
    assert scene.cluster.nodes.named(scene.cluster[NodeMarks].unneeded) == {"x1"}


@pytest.mark.parametrize(("most", "kept"), [(13, set()), (110, {"n"})])
def test_a_node_is_not_kept_for_ips_that_its_max_pods_already_tells_of(most, kept):
    host = pod("proxy", on="n", hostNetwork=True, meta=owned_by("DaemonSet", "proxy"))
    assert Scene(node("n", ips=12, extra={"pods": most}), host, *pods("web", 6, on="n")).kept() == kept


def test_a_taint_on_one_namespaces_word_bars_no_other():
    scene = Scene(node("n", taints=OURS), pod("old", on="n", status={"phase": "Running"}), pod("stuck", on="n"))
    for seconds in (0, 30):
        scene.wait(seconds), scene.add(failure("default/stuck", scene.now)), scene.wait(0)
    waiting = (scene.record(pod("p", meta={"namespace": one}, status=FAILED)) for one in ("default", "other"))
    assert [must_pass(scene.cluster, one) for one in waiting] == [False, True]

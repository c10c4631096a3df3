import json
import os
import shutil
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.base.problems import Problems
from extender.features.qos.agent.cgroups import Kubepods, Unservable
from extender.features.qos.agent.cpu_qos import fair_share
from extender.features.qos.agent.cpu_use import Use
from extender.features.qos.agent.pods import Pod
from extender.features.qos.agent.rounds import Rounds
from extender.features.qos.settings import Settings, fault_in
from extender.features.slo_config import SloConfig
from extender.kube import objects
from extender.kube.convert import convert
from tests.support import build
from tests.support.batch import BEST_EFFORT, batch_pod, config_map, slo_config
from tests.support.cgroups import CgroupTree

BURST, MEMORY = "koordinator.sh/cpuBurst", "koordinator.sh/memoryQOS"
MIB = 2**20


class Node(CgroupTree):
    """Of ten cores."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.pods, self.slo, self.now = {}, SloConfig(Problems()), 0
        self.restart_agent()

    def restart_agent(self):
        self.rounds = Rounds(Kubepods(self.mount))

    def run(self, manifest, **sizes):
        self.pods[manifest["metadata"]["name"]] = manifest
        return self.start(manifest, **sizes)

    def service(self, name="web", annotations=None, **sizes):
        texts = {key: one if isinstance(one, str) else json.dumps(one) for key, one in (annotations or {}).items()}
        return self.run(build.pod(name, memory="100Mi", meta={"annotations": texts}), **sizes)

    def configure(self, *config_maps):
        for handler in self.slo.handlers():
            for one in config_maps:
                handler.put(convert(one, objects.ConfigMap), 0)

    def round(self, cores=0, throttled=()):
        self.now += 1
        self.spend(self.mount, cores)
        for cgroup in throttled:
            self.spend(cgroup, 1.5, throttled=1)
        pods, node = [convert(one, Pod) for one in self.pods.values()], convert(build.node("n"), objects.Node)
        return self.rounds.run(node, pods, Settings(self.slo, node.metadata.labels), self.now)


@pytest.fixture(params=["systemd", "cgroupfs"])
def node(tmp_path, request):
    return Node(tmp_path, request.param)


def value(cgroup, file):
    return (cgroup / file).read_text().split()[0]


def test_a_burst_is_within_the_quota_and_the_pod_gets_it_too(node):
    web, half = (node.service(str(one), {BURST: {"policy": "auto", "cpuBurstPercent": one}}) for one in (1000, 50))
    unlimited = node.service("unlimited", {BURST: {"policy": "auto"}}, quota="max")
    assert node.round() == []
    bursts = [value(one, "cpu.max.burst") for one in (web, web.parent, half, unlimited)]
    assert bursts == ["100000", "100000", "50000", "0"]


def test_the_quota_grows_while_throttled_to_its_ceiling_and_backs_off_on_a_busy_node(node):
    web = node.service(annotations={BURST: {"policy": "cfsQuotaBurstOnly"}})

    def quotas(rounds, cores):
        return [node.round(cores, [web]) or int(value(web, "cpu.max")) // 1000 for _ in range(rounds)]

    assert quotas(9, cores=2) == [100, 120, 144, 172, 207, 248, 298, 300, 300]
    assert (value(web.parent, "cpu.max"), value(web, "cpu.max.burst")) == ("300001", "0")
    assert quotas(2, cores=4.7) == [300, 300]
    assert quotas(6, cores=6) == [240, 192, 153, 122, 100, 100]


def test_the_time_above_the_limit_runs_out_and_comes_back_with_rest(node):
    web = node.service(annotations={BURST: {"policy": "auto", "cfsQuotaBurstPeriodSeconds": 3}})

    def raised(rounds, throttled):
        return [node.round(throttled=throttled) or value(web, "cpu.max") != "100000" for _ in range(rounds)]

    assert raised(9, [web]) == [False] + [True] * 5 + [False] * 3
    assert raised(3, []) + raised(1, [web]) == [False, False, False, True]


def test_a_pod_that_is_being_resized_is_left_to_the_kubelet_whose_new_limit_then_counts(node):
    web = node.service(annotations={BURST: {"policy": "auto"}})
    for _ in range(3):
        node.round(throttled=[web])
    (status,) = node.pods["web"]["status"]["containerStatuses"]
    status["resources"] = {"requests": {"cpu": "1"}}
    node.round()
    assert (value(web, "cpu.max.burst"), value(web.parent, "cpu.max.burst")) == ("0", "0")
    (web / "cpu.max").write_text("10000 100000")
    status["resources"] = {"requests": {"cpu": "0.1"}}
    node.round()
    assert (value(web, "cpu.max.burst"), value(web, "cpu.max")) == ("10000", "10000")


def test_the_pod_beats_its_namespace_which_beats_the_cluster(node):
    plain, out = node.service(), node.service("out", {"alibabacloud.com/cpuBurst": {"policy": "none"}})
    own = node.service("own", {BURST: {"policy": "auto"}})

    def bursts(*config_maps):
        node.configure(*config_maps)
        node.round()
        return [int(value(one, "cpu.max.burst")) // 1000 for one in (plain, out, own)]

    def namespaces(key):
        return config_map("koordinator-system/ack-slo-pod-config", {"cpu-burst": {key: ["default"]}})

    here = {"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "n"}}, "cpuBurstPercent": 40}
    assert bursts() == [0, 0, 100]
    assert bursts(slo_config(cpu_burst={"clusterStrategy": {"policy": "auto"}, "nodeStrategies": [here]})) == [
        40,
        0,
        40,
    ]
    assert bursts(namespaces("disabledNamespaces")) == [0, 0, 40]
    assert bursts(slo_config(), namespaces("enabledNamespaces")) == [100, 0, 100]


def test_batch_pods_are_idle_and_share_what_services_leave(node):
    pods = [node.run(batch_pod(name), quota="800000").parent for name in "ab"]
    for services, quota in ((0, "350001"), (6, "50001"), (8, "5001")):
        node.round(cores=services + 3, throttled=pods)
        assert [(value(one, "cpu.idle"), value(one, "cpu.max")) for one in pods] == [("1", quota)] * 2
    node.configure(slo_config(resource_qos={"clusterStrategy": {"beClass": {"cpuQOS": {"enable": False}}}}))
    node.round()
    assert [(value(one, "cpu.idle"), value(one, "cpu.max")) for one in pods] == [("0", "800000")] * 2


def test_a_labelled_pod_that_requests_ordinary_cpu_is_a_service(node):
    node.run(build.pod("logs", BEST_EFFORT, cpu=2))
    before = node.contents()
    assert node.round() == [] and node.contents() == before


def test_beside_a_batch_pod_a_guaranteed_one_has_more_weight_if_a_quota_holds_it(node):
    pods = node.service("a", is_guaranteed=True), node.service("b", is_guaranteed=True, quota="max"), node.service("c")

    def weights():
        return node.round() or [value(one.parent, "cpu.weight") for one in pods]

    batch = node.run(batch_pod("batch"))
    assert weights() == weights() == ["390", "39", "39"]
    shutil.rmtree(batch.parent)
    assert weights() == ["39"] * 3


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(Use, st.floats(0, 4), st.booleans(), st.just(1)), max_size=8), st.floats(0.5, 16))
def test_batch_pods_can_use_all_of_what_is_left_and_no_more(uses, cores):
    share = fair_share(uses, cores)
    taken = sum(share if one.was_throttled else min(one.cores, share) for one in uses)
    assert taken <= cores + 1e-9
    assert taken == pytest.approx(cores) or not any(one.was_throttled for one in uses)


def test_memory_is_protected_up_to_the_root_and_throttled_before_the_limit(node):
    stated = {
        "policy": "auto",
        "minLimitPercent": 50,
        "lowLimitPercent": 100,
        "throttlingPercent": 80,
        "wmarkRatio": 95,
    }
    web, plain = node.service(annotations={MEMORY: stated}, memory=str(200 * MIB)), node.service("plain")
    node.round()
    assert [int(value(web, f"memory.{one}")) // MIB for one in ("min", "low", "high")] == [50, 100, 180]
    assert {value(one, "memory.low") for one in (web.parent, node.burstable, node.kubepods)} == {str(100 * MIB)}
    assert (value(plain, "memory.low"), value(node.mount, "memory.low")) == ("0", "0")


def test_auto_and_the_clusters_switch_pin_the_request(node):
    own, plain = node.service("own", {MEMORY: {"policy": "auto"}}), node.service()

    def pinned():
        return node.round() or [int(value(one, "memory.min")) // MIB for one in (own, plain)]

    assert pinned() == [100, 0]
    node.configure(slo_config(resource_qos={"clusterStrategy": {"lsClass": {"memoryQOS": {"enable": True}}}}))
    assert pinned() == [100, 100]


def test_beside_a_batch_pod_every_service_is_protected_unless_it_declines(node):
    web, out = node.service(), node.service("out", {MEMORY: {"policy": "none"}})
    batch = node.run(batch_pod("batch"))
    (web.parent / "memory.current").write_text(str(9 * MIB))
    node.round()
    assert [int(value(one, "memory.low")) // MIB for one in (web, out, batch, node.burstable)] == [100, 0, 0, 10]


def test_what_the_kubelet_manages_is_left_alone(node):
    web = node.service(annotations={MEMORY: {"minLimitPercent": 50, "throttlingPercent": 80}})
    for cgroup in (web, web.parent, node.burstable, node.kubepods):
        (cgroup / "memory.min").write_text("123")
    (web / "memory.high").write_text("456")
    before = node.contents()
    node.round()
    assert node.contents() == before


@pytest.mark.parametrize("seed", range(8))
def test_all_is_restored_through_crashes_and_resets_by_systemd(node, seed):
    wishes = {BURST: {"policy": "auto"}, MEMORY: {"policy": "auto", "throttlingPercent": 90}}
    cgroups, random = [node.service("a", wishes), node.service("b", wishes), node.run(batch_pod("c"))], Random(seed)
    before = node.contents()
    for _ in range(25):
        node.round(random.choice([0, 0, 9]), random.sample(cgroups, 2))
        assert int(value(cgroups[0], "cpu.max")) <= 300_001
        for file in random.sample(list(before), 8):
            file.write_text(before[file])
        if random.random() < 0.3:
            node.restart_agent()
    assert node.contents() != before
    assert Kubepods(node.mount).carry_out({}) == []
    assert node.contents() == before and not any(map(os.listxattr, node.mount.rglob("*")))


def test_a_pod_that_has_gone_or_has_a_bad_annotation_affects_no_other(node):
    gone, bad, web = (
        node.service(str(at), {BURST: {"policy": one}}) for at, one in enumerate(["auto", "Auto", "auto"])
    )
    node.round()
    shutil.rmtree(gone)
    (gone.parent / "cpu.max").unlink()
    assert node.round() == []
    assert (value(bad, "cpu.max.burst"), value(web, "cpu.max.burst")) == ("0", "100000")


def test_an_old_kernel_is_reported_and_gets_the_rest(node):
    web = node.service(annotations={BURST: {"policy": "auto"}})
    for file in list(node.mount.rglob("cpu.max.burst")):
        file.unlink()
    node.restart_agent()
    assert [node.round(throttled=[web]) for _ in range(2)] == [
        ["the kernel has no cpu.max.burst, which came with Linux 5.14"]
    ] * 2
    assert value(web, "cpu.max") == "120001"


def test_a_node_with_cgroup_v1_or_no_kubepods_cannot_be_served(tmp_path):
    with pytest.raises(Unservable, match="not cgroup v2"):
        Kubepods(tmp_path)
    (tmp_path / "cgroup.controllers").touch()
    with pytest.raises(Unservable, match="no kubepods"):
        Kubepods(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("auto", "malformed"),
        ("{“policy”: “auto”}", "malformed"),
        ('"auto"', "Expected `object`"),
        ('{"polcy": "auto"}', "unknown key 'polcy'"),
        ('{"policy": "on"}', "$.policy"),
        ('{"cfsQuotaBurstPercent": 50}', ">= 100"),
        ('{"policy":' + "[" * 30_000, "nested too deeply"),
        (" " * 70_000, "longer than the limit"),
    ],
    ids=range(8),
)
def test_a_bad_annotation_names_its_cause(text, cause):
    assert cause in fault_in({BURST: text})


KEYS = st.sampled_from(["policy", "cpuBurstPercent", "cfsQuotaBurstPeriodSeconds", "minLimitPercent", "priority"])
VALUES = st.sampled_from(["auto", "50", 50, -5, 10**30, 0.5, None, True, [], {}])


@settings(derandomize=True, deadline=None)
@given(st.text() | st.dictionaries(KEYS, VALUES).map(json.dumps))
def test_any_annotation_is_either_used_or_ignored_whole(text):
    pod, of_node = objects.Object(objects.Metadata(annotations={BURST: text})), Settings(SloConfig(Problems()), {})
    found = of_node.cpu_burst(pod, "")
    assert 0 <= found.cpu_burst_percent <= 10_000
    assert found == of_node.cpu_burst(objects.Object(), "") or not fault_in({BURST: text})

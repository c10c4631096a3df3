"""What `auto` makes of each node."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.feature import handlers
from extender.features.ips.cni import aws
from extender.features.ips.limits import IpLimits
from extender.kube.convert import convert
from extender.state.pods.pods import BRANCH_ENI
from extender.tools.manifests import manifests_in
from tests.support.build import node, pod, pods, stamp
from tests.support.cni import addresses, aws_node, cilium_config, cilium_node, ec2_node, network_config, with_cidrs
from tests.support.world import START, World

FLANNEL = {"flannel.alpha.coreos.com/kube-subnet-manager": "true"}
GKE = {"cloud.google.com/gke-nodepool": "default"}
RANGE = "10.4.0.0/28"
OWN_RANGE = cilium_node("n", {"podCIDRs": ["10.0.0.0/29"]})
POOL = cilium_node("n", {"pool": addresses(4), "max-allocate": 9, "podCIDRs": ["10.0.0.0/29"]})
FROM_A_MAP = {"configMapKeyRef": {"name": "cni", "key": "value"}}


class Site(World):
    def _handlers_of(self, manifest):
        (found,) = manifests_in([manifest], "test")
        return [
            (handler, found.read_as(handler.kind)) for handler in handlers(self.cluster) if found.enters_by(handler)
        ]

    def add(self, *manifests):
        for handler, item in (pair for manifest in manifests for pair in self._handlers_of(manifest)):
            handler.put(item, self.now)

    def remove(self, *manifests):
        for handler, item in (pair for manifest in manifests for pair in self._handlers_of(manifest)):
            handler.drop(handler.key(item), self.now)

    def set_readable(self, name, is_readable):
        next(handler for handler in handlers(self.cluster) if handler.name == name).optional.set_readable(is_readable)

    def found(self, name="n"):
        strictest = self.cluster[IpLimits].strictest(name)
        return self.cluster[IpLimits].detected(name).source, strictest and strictest[1].pods


def ranged(labels=None, **options):
    return with_cidrs(node("n", labels, **options), RANGE)


def holder(ip, **spec):
    return pod("holder", on="n", status={"phase": "Running", "podIP": ip}, **spec)


def aged(manifest, seconds):
    return manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": stamp(START - seconds)}}


EKS = aged(with_cidrs(ec2_node("n"), RANGE), 1000)
CASES = {
    "no sign": ([ranged()], "events", None),
    "host-local with no mark": ([ranged(), holder("10.4.0.2")], "pod-cidr", 13),
    "calico": ([ranged(), holder("192.168.0.1")], "events", None),
    "terway first": ([ranged(ips=7), network_config("n", 5), OWN_RANGE], "terway", 7),
    "azure with cilium": ([ranged(), network_config("n", 30), OWN_RANGE, cilium_config()], "azure", 30),
    "azure, not yet filled in": ([ranged(), network_config("n", 0), OWN_RANGE], "azure", None),
    "azure by label": ([ranged({"kubernetes.azure.com/podnetwork-type": "overlay"}), OWN_RANGE], "azure", None),
    "eks with cilium": ([EKS, aws_node("n"), OWN_RANGE, cilium_config()], "aws", 15),
    "aws-node left running": ([EKS, aws_node("n"), OWN_RANGE, cilium_config(), holder("10.0.0.2")], "cilium", 4),
    "cilium left running": ([EKS, aws_node("n"), OWN_RANGE, cilium_config(), holder("192.168.0.1")], "aws", 15),
    "cilium on ec2": ([EKS, aws_node("other"), POOL, cilium_config("eni")], "cilium", 7),
    "cluster-pool": ([ranged(), OWN_RANGE, cilium_config(cni_chaining_mode="portmap")], "cilium", 4),
    "cluster-pool with no range yet": ([ranged(), cilium_node("n"), cilium_config()], "cilium", None),
    "kubernetes mode": ([ranged(), OWN_RANGE, cilium_config("kubernetes", "cilium")], "cilium", 12),
    "a range that eni mode ignores": ([ranged(), OWN_RANGE, cilium_config("eni")], "cilium", None),
    "chained": ([ranged(), OWN_RANGE, cilium_config(cni_chaining_mode="generic-veth")], "events", None),
    "chained to a target": ([ranged(), OWN_RANGE, cilium_config(cni_chaining_target="k8s")], "events", None),
    "delegated": ([ranged(), OWN_RANGE, cilium_config("delegated-plugin")], "events", None),
    "chained on gke": ([ranged(GKE), OWN_RANGE, cilium_config(cni_chaining_mode="generic-veth")], "pod-cidr", 13),
    "a mode to come": ([ranged(), OWN_RANGE, cilium_config("novel")], "cilium", None),
    "a tenant's namesake": ([ranged(), OWN_RANGE, cilium_config(), cilium_config("eni", "a")], "cilium", 4),
    "a younger namesake": (
        [ranged(), OWN_RANGE, aged(cilium_config(namespace="z"), 9), aged(cilium_config("eni", "a"), 1)],
        "cilium",
        4,
    ),
    "no cilium-config": ([ranged(), OWN_RANGE], "cilium", 4),
    "a range left over": ([ranged(), OWN_RANGE, holder("192.168.0.1")], "cilium", None),
    "a pool left over": ([ranged(), POOL], "cilium", None),
    "flannel after cilium": ([ranged(annotations=FLANNEL), OWN_RANGE], "pod-cidr", 13),
    "flannel": ([ranged(annotations=FLANNEL), holder("10.4.0.2")], "pod-cidr", 13),
    "a host's address": ([ranged(GKE), holder("192.168.0.1", hostNetwork=True)], "pod-cidr", 13),
    "calico after flannel": ([ranged(annotations=FLANNEL), holder("192.168.0.1")], "pod-cidr", None),
    "a malformed range": ([with_cidrs(node("n", GKE), "10.4.0.0/99")], "pod-cidr", None),
    "an impostor": ([EKS, pod("aws-node", {"k8s-app": "aws-node"}, on="n")], "events", None),
}


@pytest.mark.parametrize("case", CASES)
@given(data=st.data())
def test_the_first_sign_decides_in_whatever_order_they_come_and_a_copy_of_the_node_keeps_it(case, data):
    manifests, source, limit = CASES[case]
    site = Site(*data.draw(st.permutations(manifests)))
    assert site.found() == (source, limit)

    ips, original = site.cluster[IpLimits], manifests[0]
    annotations = original["metadata"]["annotations"] | ips.annotations_for("n")
    copy = Site(original | {"metadata": original["metadata"] | {"annotations": annotations}}).cluster[IpLimits]
    assert (copy.detected("n"), copy.strictest("n")) == (ips.detected("n"), ips.strictest("n"))
    assert copy.cooldown_on("n") == ips.cooldown_on("n") == 30 * (source == "aws")


@pytest.mark.parametrize("case", CASES)
def test_a_cni_that_is_removed_leaves_nothing_behind_and_one_that_stays_outlasts_its_node(case):
    (the_node, *others), source, limit = CASES[case]
    site = Site(the_node, *others)
    site.remove(the_node)
    assert (site.cluster[IpLimits].in_force(), site.cluster[IpLimits].longest_cooldown) == ({}, 0)
    site.add(the_node)
    assert site.found() == (source, limit)
    site.remove(*others)
    site.wait(15)
    assert (site.found(), site.cluster[IpLimits].longest_cooldown) == (Site(the_node).found(), 0)


def test_where_ciliums_mode_cannot_be_read_only_a_pods_ip_shows_that_its_range_is_used():
    site = Site(ranged(), OWN_RANGE)
    site.set_readable("cilium-config", False)
    assert site.found() == ("cilium", None)
    site.add(holder("10.0.0.3"))
    assert site.found() == ("cilium", 4)


def test_a_listed_source_needs_no_sign_and_brings_no_cool_down():
    site = Site(EKS, aws_node("n"), holder("192.168.0.1"), ip={"sources": ["aws"]})
    assert (site.found(), site.cluster[IpLimits].cooldown_on("n")) == (("aws", 15), 0)
    assert Site(EKS, aws_node("n"), holder("192.168.0.1"), ip={"sources": ["auto", "pod-cidr"]}).found()[1] == 13


@pytest.mark.parametrize(
    ("instance_type", "env", "limit"),
    [
        ("t3.medium", {}, 15),
        ("m5.large", {}, 27),
        ("p5.48xlarge", {}, 98),
        ("u-6tb1.metal", {}, 145),
        ("m99.large", {}, None),
        ("m5.large", {"ENABLE_PREFIX_DELEGATION": "True"}, 432),
        ("m5.large", {"ENABLE_PREFIX_DELEGATION": "yes"}, 27),
        ("m4.large", {"ENABLE_PREFIX_DELEGATION": "true"}, 18),
        ("m5.large", {"MAX_ENI": "2"}, 18),
        ("m5.large", {"MAX_ENI": "8"}, 27),
        ("m5.large", {"MAX_ENI": "-1"}, 27),
        ("m5.large", {"AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": "true"}, 18),
        ("m5.large", {"ENABLE_POD_ENI": "true"}, 18),
        ("t3.medium", {"ENABLE_POD_ENI": "true"}, 15),
        ("m5.large", {"ENABLE_POD_ENI": "1", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": "1"}, 9),
        ("m5.large", {"ENABLE_IPv6": "true", "ENABLE_PREFIX_DELEGATION": "true"}, None),
        ("m5.large", {"ENABLE_PREFIX_DELEGATION": FROM_A_MAP}, None),
        ("m5.large", {"MAX_ENI": "$(OTHER)"}, None),
        ("m5.large", {"MY_NODE_NAME": FROM_A_MAP}, 27),
        ("m5.large", {"container": {"envFrom": [{"configMapRef": {"name": "cni"}}]}}, None),
        ("m5.large", {"container": {"name": "fork"}}, None),
    ],
    ids=str,
)
def test_an_eks_nodes_limit_follows_from_its_type_and_the_cnis_settings(instance_type, env, limit):
    site = Site(ec2_node("n", instance_type), aws_node("n", **env))
    assert (site.found(), site.cluster[IpLimits].detected("n").is_clear) == (("aws", limit), limit is not None)


def test_a_trunk_that_is_attached_takes_an_interface_whatever_the_settings_say():
    assert Site(ec2_node("n", "m5.large", extra={BRANCH_ENI: "9"}), aws_node("n")).found() == ("aws", 18)


@given(
    st.sampled_from(sorted(aws.instances())),
    st.dictionaries(
        st.sampled_from(["MAX_ENI", "IP_COOLDOWN_PERIOD", "ENABLE_POD_ENI", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"]),
        st.text(max_size=5) | st.integers().map(str) | st.just("true"),
    ),
)
def test_no_setting_but_prefixes_gives_more_ips_than_the_type_has(instance_type, env):
    settings = aws.settings_of(convert(aws_node("n", **env), aws.AgentPod))
    limit, most = (aws.limit_of(instance_type, one, has_trunk=False) for one in (settings, aws.Settings()))
    assert (limit is None or 0 <= limit.pods <= most.pods) and most.pods > 0 and 0 <= settings.cooldown <= 3600


def test_a_new_eks_node_has_its_limit_before_its_aws_node_pod_runs():
    site = Site(aged(ec2_node("n"), 0), aws_node("old", MAX_ENI="2"))
    assert site.found() == ("aws", 10)
    site.add(aws_node("updated"))
    assert site.found() == ("aws", None)
    pending, field = aws_node(None), {"key": "metadata.name", "operator": "In", "values": ["n"]}
    terms = {"nodeSelectorTerms": [{"matchFields": [field]}]}
    pending["spec"]["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    site.add(pending)
    assert site.found() == ("aws", 15)


@pytest.mark.parametrize(
    ("labels", "after"),
    [({}, 300), ({"kubernetes.io/os": "windows"}, 0), ({"eks.amazonaws.com/compute-type": "auto"}, 0)],
)
def test_a_node_that_gets_no_aws_node_pod_has_another_cni(labels, after):
    site = Site(aged(ec2_node("n", labels=labels), 0), aws_node("other"))
    site.wait(after)
    assert site.found() == ("events", None)


def test_the_limit_holds_between_two_aws_node_pods_and_then_follows_the_new_one():
    site = Site(EKS, aws_node("n"))
    site.remove(aws_node("n"))
    site.wait(10)
    assert site.found() == ("aws", 15)
    site.add(aws_node("n", "next", ENABLE_PREFIX_DELEGATION="true"))
    assert site.found() == ("aws", 240)


@pytest.mark.parametrize(
    ("env", "ip", "seconds"), [({}, {}, 30), ({"IP_COOLDOWN_PERIOD": "5"}, {}, 5), ({}, {"cooldown": "2s"}, 2)]
)
def test_a_released_ip_cools_for_as_long_as_the_cni_holds_it(env, ip, seconds):
    site = Site(ec2_node("n", "t3.micro"), aws_node("n", **env), *pods("old", 2, on="n"), ip=ip)
    site.delete("old-0")
    site.wait(seconds - 1)
    assert site.passing(pod("p")) == []
    site.wait(1)
    assert site.passing(pod("p")) == ["n"]


def test_pods_with_a_branch_interface_take_no_ip_of_the_node_and_always_pass():
    def branch(name, **options):
        manifest = pod(name, **options)
        manifest["spec"]["containers"][0]["resources"]["limits"] = {BRANCH_ENI: 1}
        return manifest

    site = Site(ec2_node("n", "t3.micro"), aws_node("n"), branch("a", on="n"), branch("b", on="n"))
    assert site.place_all(pods("p", 3)) == {"n": 2, None: 1}
    assert site.passing(branch("c")) == ["n"]


def test_a_bound_pod_stays_a_peer_of_its_pending_twin_although_binding_adds_topology_labels():
    added = {"topology.kubernetes.io/zone": "a", "topology.kubernetes.io/region": "r"}
    site = Site(node("n"), pod("bound", {"run": "x"} | added, on="n"))
    peers = site.cluster.pods["default/bound"].peers
    assert site.record(pod("twin", {"run": "x"})).peers == peers != site.record(pod("other", {"run": "y"})).peers


def test_a_limit_that_the_node_has_passed_is_none_until_the_settings_give_another():
    running = pods("web", 19, on="n", status={"phase": "Running"})
    site = Site(ec2_node("n", "m5.large"), aws_node("n", ENABLE_POD_ENI="true"), *running[:18], pod("stuck", on="n"))
    assert site.found() == ("aws", 18)
    site.add(running[18])  # all its interfaces were attached before a trunk was asked for
    assert site.found() == ("aws", None)
    site.remove(*running)
    site.add(ec2_node("n", "m5.large"))
    assert site.found() == ("aws", None)
    site.add(aws_node("n"))
    assert site.found() == ("aws", 27)


@pytest.mark.parametrize(("status", "cools"), [({"reason": "OutOfcpu"}, False), ({"podIP": "10.0.0.1"}, True)])
def test_a_pod_that_the_kubelet_rejected_cools_no_ip(status, cools):
    site = Site(ec2_node("n", "t3.micro"), aws_node("n"), *pods("p", 2, on="n"))
    site.add(*pods("p", 2, on="n", status={"phase": "Failed"} | status))
    assert site.passing(pod("next")) == ([] if cools else ["n"])


@given(st.permutations(range(5)), st.lists(st.booleans(), min_size=2, max_size=2))
def test_a_node_with_no_pod_goes_by_whether_most_others_keep_to_their_cidrs(order, are_kept):
    manifests = [ranged()]
    for index, is_kept in enumerate(are_kept, 1):
        status = {"phase": "Running", "podIP": f"10.{4 if is_kept else 9}.{index}.2"}
        manifests += (
            with_cidrs(node(f"n{index}"), f"10.4.{index}.0/24"),
            pod(f"p{index}", on=f"n{index}", status=status),
        )
    site = Site(*(manifests[index] for index in order))
    site.wait(0)
    assert site.found() == (("pod-cidr", 13) if all(are_kept) else ("events", None))
    site.remove(*manifests[1:])
    site.wait(0)
    assert site.found() == ("events", None)

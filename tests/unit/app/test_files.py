"""Config and manifest files, as people really save them."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.base.documents import read_documents
from extender.base.errors import InputError
from extender.features.ips.columns import NodeIps
from extender.features.registry import Config, new_cluster, read_config
from extender.kube import objects
from extender.kube.resources import PODS
from extender.runtime.handler import EventHandler
from extender.tools.manifests import load_manifests, read_manifests
from tests.support import build
from tests.support.reference import documented_config

OBJECTS = [build.pod("p", on="n"), build.reading("n", 3, at=1000), build.node("n", {"version": "1.10"}, ips=7)]
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
TYPED = """
---
kind: Node   # by hand
metadata:
  name: n
  labels: {version: 1.10}
  annotations: {k8s.aliyun.com/max-available-ip: 7}
spec:
---
---
kind: PodList
items: [{metadata: {name: p, creationTimestamp: null}, spec: {nodeName: n}}]
---
{kind: NodeMetrics, metadata: {name: n}, timestamp: 2020-01-01T00:00:00Z, usage: {cpu: 3, memory: 10Gi}}
"""


def load(path):
    cluster = new_cluster(Config())
    load_manifests(cluster, read_manifests([path]), 2e9)
    return cluster


def saved(tmp_path, content, name="file.yaml"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", yaml.safe_dump_all(OBJECTS)),
        ("a.yaml", yaml.safe_dump(AS_LIST).replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.yaml", yaml.safe_dump(AS_LIST).encode("utf-16")),
        ("a.yaml", TYPED),
        ("a.txt", json.dumps(AS_LIST)),
        ("a.json", json.dumps(AS_LIST, indent="\t").encode("utf-16")),
        ("a.json", json.dumps(OBJECTS).encode("utf-8-sig")),
        ("a.json", "\n".join(map(json.dumps, OBJECTS))),
    ],
    ids=range(8),
)
def test_every_form_of_manifest_gives_the_same_cluster(tmp_path, name, content):
    cluster = load(saved(tmp_path, content, name))
    nodes, usage = cluster.nodes, cluster.usage
    assert (cluster[NodeIps].capacity[1], cluster[NodeIps].used[1], nodes.details[1].labels["version"]) == (
        7,
        1,
        "1.10",
    )
    assert usage.measured[1, 0] == 3000
    assert usage.read_at[1] > usage.fresh_after(3e9)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(["app", "kind", "tier"]), st.sampled_from("xyz")), min_size=1), st.booleans())
def test_the_last_of_a_repeated_key_in_a_manifest_wins(tmp_path_factory, pairs, in_a_list):
    labels = ", ".join(f"{key}: {value}" for key, value in pairs)
    content = (
        f"{{kind: Pod, spec: {{nodeName: a}}, metadata: {{name: p, labels: {{{labels}}}}}, spec: {{nodeName: b}}}}"
    )
    content = f"kind: List\nitems: [{content}]" if in_a_list else content
    (pod,) = load(saved(tmp_path_factory.getbasetemp(), content)).pods.values()
    assert (pod.labels, pod.node) == (dict(pairs), "b")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (PODS.at(), "abc"),
        (PODS.at("default"), "c"),
        (PODS.at("kube-system").asking(labelSelector="k8s-app=aws-node"), "a"),
        (PODS.at().asking(labelSelector="k8s-app"), "ac"),
        (PODS.at().asking(labelSelector="!k8s-app"), "b"),
        (PODS.at().asking(labelSelector="k8s-app notin (aws-node, x),a.b/c"), "b"),
        (PODS.at().asking(labelSelector="k8s-app in (x,aws-node), a.b/c!=d"), "ac"),
        (PODS.at().asking(fieldSelector="metadata.name==b"), "b"),
        (PODS.at().asking(fieldSelector="spec.nodeName!=,metadata.name!=b"), "a"),
    ],
)
def test_a_feed_takes_from_files_what_the_api_server_would_list(tmp_path, address, expected):
    content = """
- {kind: Pod, metadata: {name: a, namespace: kube-system, labels: {k8s-app: aws-node}}, spec: {nodeName: n}}
- {kind: Pod, metadata: {name: b, namespace: kube-system, labels: {a.b/c: d}}, spec: {nodeName: n}}
- {kind: Pod, metadata: {name: c, labels: {k8s-app: aws-node}}}
- {kind: Node, metadata: {name: d, namespace: kube-system, labels: {k8s-app: aws-node}}}
"""
    handler = EventHandler(PODS, objects.Pod, print, print, tuple, part=address)
    taken = (one for one in read_manifests([saved(tmp_path, content)]) if one.enters_by(handler))
    assert "".join(one.body["metadata"]["name"] for one in taken) == expected


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(20))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "kind: Node\nmetadata: {name: n}\nstatus: {allocatable: {cpu: four}}",
            "Node n: status.allocatable.cpu: expected a quantity",
        ),
        ("kind: Pod\nmetadata: {name: p}\nspec: {containers: {}}", "Pod p: spec.containers: expected array"),
        (
            "kind: Pod\nmetadata: {name: p}\nspec: {containers: [{resources: {limits: {memory: 1GB}}}]}",
            "spec.containers[0].resources.limits.memory",
        ),
        ("kind: Node", "metadata.name: this key is required"),
        ("kind: NodeMetrics\nmetadata: {name: n}\nusage: {cpu: 1}", "usage.memory: this key is required"),
        ("metadata: {name: n}", "kind: expected"),
        ("NAME STATUS\nn Ready", "expected a Kubernetes object"),
        ("kind: Node\nkind: Pod", "line 2, column 1: not valid YAML: the key 'kind' appears twice"),
        ("kind: Node\nmetadata: {name: n}\nkind: Pod\nmetadata: {name: p}", "is a --- line missing?"),
        ("kind: [", "line 2"),
        ("```yaml\nkind: Node", "line 1, column 1: not valid YAML: a value cannot start with '`'"),
        pytest.param("[" * 200 + "]" * 200, "nested more than 100 levels", id="deep"),
        pytest.param("[" * 100_000, "nest", id="very deep"),
        pytest.param(BOMB, "aliases expand", id="aliases"),
        pytest.param(f"a: &a {'x' * 200_000}\nb: [{'*a,' * 100}]", "aliases expand", id="one long string"),
        pytest.param(f"a: &a [{'x' * 200_000}]\nb: &b [{'*a,' * 9}]\nc: [{'*b,' * 9}]", "aliases expand", id="nested"),
        ("kind: Node\nmetadata: {name: a\x1b}", "line 2: found the control character U+001B"),
        ("kind: Node\nmetadata:\n\xa0 name: n".encode("cp1252"), "line 3: expected text in UTF-8"),
        ("&a {kind: List, items: [*a]}", "refers to itself"),
    ],
)
def test_a_bad_manifest_is_named_with_its_key(tmp_path, content, message):
    with pytest.raises(InputError, match=r"file\.yaml: ") as raised:
        load(saved(tmp_path, content))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("shortList: 3", "shortList: unknown key"),
        ("load: {window: 1m, window: 2m}", "the key 'window' appears twice"),
        ("{kind: ConfigMap, data: {other: x}}", "data.pluginsProfile: this key is required"),
        ("{kind: ConfigMap, data: {pluginsProfile: nonsense}}", "pluginsProfile: expected Fluid's profile"),
        ("load: {treshold: }", "load.treshold: unknown key"),
        ("shortlist: -1", "shortlist: expected greater than or equal to 0"),
        ("load: {window: 300}", "load.window: expected a duration such as 30s"),
        ("load: {aggregation: max}", "load.aggregation: expected 'avg', 'p50'"),
        ("load: {thresholds: {gpu: 5}}", "load.thresholds.gpu: expected 'cpu' or 'memory'"),
        ("load: {thresholds: {cpu: high}}", "load.thresholds.cpu: expected a valid number"),
        ("load: {thresholds: {cpu: 0.65}}", "load.thresholds.cpu: expected a percentage, such as 65"),
        ("load: {weights: {cpu: 0}}", "at least one weight"),
        ("load: {source: prometheus}", "prometheus.url: this key is required"),
        ("kind: KubeSchedulerConfiguration", "kind: expected 'ExtenderConfiguration'"),
        ("- a", "expected a mapping"),
        ("loadAwareThreshold: [{cpu: 3}]", "expected a list of {resourceName, threshold}"),
        ("pluginsProfile: nonsense", "pluginsProfile: expected Fluid's profile"),
        (
            "{load: {thresholds: {cpu: 80}}, rebalance: {highThresholds: {cpu: 70}}}",
            "rebalance.highThresholds.cpu: expected at least",
        ),
        ("{load: {strategy: pack}, rebalance: {highThresholds: {cpu: 50}}}", "expected more than load.target.cpu"),
        ("rebalance: {enabled: true}", "rebalance.highThresholds: expected a threshold"),
    ],
)
def test_a_bad_config_is_named_with_its_key(tmp_path, content, message):
    with pytest.raises(InputError, match=r"file\.yaml: ") as raised:
        read_config(saved(tmp_path, content))
    assert message in str(raised.value)


SPACED = """kind: Pod
metadata:
  name: p
  labels: {app: web, tier: "front"}

spec:
  containers:
    - name: main
      args:
        - "a"
        - b
  nodeName: n
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("stray", "name"), [("\t", "a tab"), ("\xa0", "U+00A0 NO-BREAK SPACE"), ("\u3000", "U+3000")])
def test_a_false_space_anywhere_is_harmless_or_named_with_its_line(tmp_path, encoding, stray, name):
    for at in (found.start() for found in re.finditer(" ", SPACED)):
        typed, line = SPACED[:at] + stray + SPACED[at + 1 :], SPACED.count("\n", 0, at) + 1
        try:
            assert read_documents(saved(tmp_path, typed.encode(encoding))) == [yaml.safe_load(SPACED)], typed
        except InputError as error:
            assert f"line {line}: found {name}" in str(error), typed


def test_a_false_space_is_named_in_json_and_is_left_alone_in_text(tmp_path):
    with pytest.raises(InputError, match=r"line 2: found U\+00A0"):
        read_documents(saved(tmp_path, '{\n\xa0"a": 1}', "a.json"))
    content = "a: \xa0b:\xa0c\n# \xa0\nd: |\n  \xa0e\n  \tf\ng: ['\xa0', 10\xa0km]"
    assert read_documents(saved(tmp_path, content)) == [yaml.safe_load(content)]


def test_a_pipe_is_read_up_to_the_limit_and_no_further():
    def through_a_pipe(*command):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as source:
            return read_config(Path(f"/dev/fd/{source.stdout.fileno()}"))

    assert through_a_pipe("echo", "shortlist: 3").shortlist == 3
    with pytest.raises(InputError, match="larger than the limit of 64 MiB"):
        through_a_pipe("head", "-c", str(2**27), "/dev/zero")


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "load:\ncache:\n", "---\nshortlist: '1'\n---\n"])
def test_blank_config_means_the_defaults(tmp_path, content):
    assert read_config(saved(tmp_path, content)) == Config()


@pytest.mark.parametrize("target", ["60", "60%", "{cpu: 60 %}", "{cpu: '60', memory: 80}"])
def test_a_percentage_is_read_however_it_is_typed(tmp_path, target):
    assert dict(read_config(saved(tmp_path, f"load: {{target: {target}}}")).load.target) == {
        "cpu": 60,
        "memory": 80,
    }


def test_settings_from_ack_and_fluid_carry_over(tmp_path):
    content = """
loadAwareThreshold: [{resourceName: cpu, threshold: 80}]
load:
  loadAwareResourceWeight: [{resourceName: memory, resourceWeight: 3}]
cache:
  pluginsProfile: |
    plugins: {serverful: {withDataset: [NodeAffinityWithCache]}}
    pluginConfig:
      - name: NodeAffinityWithCache
        args: |
          preferred: [{name: rack, weight: 30}]
          required: [rack]
"""
    native = {
        "load": {"thresholds": {"cpu": 80}, "weights": {"memory": 3}},
        "cache": {"preferred": [{"name": "rack", "weight": 30}], "required": ["rack"]},
    }
    assert read_config(saved(tmp_path, content)) == Config.model_validate(native)


def test_fluids_config_map_is_a_config(tmp_path):
    content = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: webhook-plugins
  labels: {app: fluid, app: fluid}
data:
  pluginsProfile: |
    pluginConfig:
      - name: NodeAffinityWithCache
        args: |
          preferred: [{name: rack, weight: 30}]
          required: [rack]
"""
    native = {"cache": {"preferred": [{"name": "rack", "weight": 30}], "required": ["rack"]}}
    assert read_config(saved(tmp_path, content)) == Config.model_validate(native)


def test_the_documented_config_has_every_key_at_its_default(tmp_path):
    block = documented_config()
    assert read_config(saved(tmp_path, block)) == Config()

    def keys(section):
        return {key: keys(value) for key, value in section.items()} if isinstance(section, dict) else None

    assert keys(yaml.safe_load(block)) == keys(Config().model_dump(by_alias=True))

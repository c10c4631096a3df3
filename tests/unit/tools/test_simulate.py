"""The simulator, its scenario files and its report."""

import base64
import gzip
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.base.errors import InputError
from extender.tools.manifests import DEMO_SCENARIOS
from extender.tools.simulate.compare import compare, read_setting
from extender.tools.simulate.report.page import as_html
from extender.tools.simulate.scenario.traces import read_traces
from tests.support import build
from tests.support.processes import ROOT, extender_command, write_yaml

pytestmark = pytest.mark.slow

POOL = {"name": "a", "size": 2}
WORKLOAD = {"name": "web", "replicas": 4, "requests": {"cpu": 1}}
HEADER = "trace,minute,cpu_percent,memory_percent\n"


def comparison(path, files=(), seed=1):
    return compare(read_setting(path, list(files), None), seed, lambda *_: None)


def figures(path, files=()):
    return comparison(path, files).as_json()["results"]


@pytest.fixture
def scenario(tmp_path):
    return lambda **keys: write_yaml(tmp_path / "scenario.yaml", {"pools": [POOL], "workloads": [WORKLOAD]} | keys)


def test_an_autoscaler_is_steered_by_the_policy_and_falls_back_in_a_stock_out():
    results = figures(DEMO_SCENARIOS["autoscaling"])
    ours, stock = (results[way]["podsPerUnitAtPeak"]["default/web"] for way in ("extender", "stock"))
    assert (ours, results["extender"]["podsPerUnitAtEnd"]["default/web"]) == ([8, 32, 20, 0], [8, 12, 0, 0])
    assert (ours != stock, results["extender"]["podsPendingAtEnd"]) == (True, 0)


@pytest.mark.parametrize(("enabled", "pending", "hours"), [(False, 7, 1), (True, 0, 2.9), ("auto", 0, 2.9)])
def test_an_autoscaled_pool_costs_the_hours_for_which_its_nodes_exist(scenario, enabled, pending, hours):
    pools, small = [{"name": "a", "maxSize": 9, "ips": 5, "price": 2}], {"replicas": 12, "requests": {"cpu": "100m"}}
    file = scenario(pools=pools, workloads=[WORKLOAD | small], config={"autoscaling": {"enabled": enabled}})
    ours = figures(file)["extender"]
    assert (ours["podsPendingAtEnd"], ours["podsDrained"]) == (pending, 0)
    assert (ours["nodeHours"], ours["cost"]) == pytest.approx((hours, 2 * hours), rel=0.03)


def test_each_bundled_scenario_shows_its_rule():
    ips, load, cache, pools = (
        figures(DEMO_SCENARIOS[name]) for name in ("ip-exhaustion", "load-skew", "cache-locality", "hybrid-pool")
    )
    assert ips["extender"]["podsWithoutIp"] == 0 < ips["stock"]["podsWithoutIp"]
    hot = [load[name]["hotNodeMinutes"] for name in ("extender+rebalance", "extender", "koordinator", "stock")]
    assert hot == sorted(set(hot))
    assert load["extender+rebalance"]["replacementsEvictedWithinAnHour"] == 0 < load["extender+rebalance"]["evictions"]
    packed = figures(DEMO_SCENARIOS["packing"])
    assert packed["extender"]["nodeHours"] < 0.8 * packed["stock"]["nodeHours"]
    assert packed["extender"]["hotNodeMinutes"] < 0.2 * packed["most-allocated"]["hotNodeMinutes"]
    assert cache["extender"]["cacheStarts"]["fluid.io/node"] > 3 * cache["stock"]["cacheStarts"]["fluid.io/node"]
    assert pools["extender"]["podsPerUnitAtPeak"] == {"default/web": [64, 40, 36, 0]}
    assert pools["extender"]["podsPerUnitAtEnd"] == {"default/web": [40, 0, 0, 0]}
    assert pools["extender"]["cost"] < pools["stock"]["cost"]


def test_one_seed_gives_one_output(monkeypatch, scenario):
    config = {"load": {"strategy": "pack"}, "rebalance": {"consolidate": {"enabled": True}}}
    workloads = [WORKLOAD | {"copies": 6, "rollEvery": "30m"}]
    file = scenario(duration="1h", config=config, pools=[POOL | {"size": 8, "cpu": 8}], workloads=workloads)

    def output(seed, hash_seed):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        return extender_command("simulate", file, "--json", f"--seed={seed}", forked=False).stdout

    assert output(7, "1") == (first := output(7, "2"))
    assert json.loads(first)["results"] != json.loads(output(8, "2"))["results"]


def test_the_figures_of_a_case_worked_by_hand(scenario, tmp_path):
    (tmp_path / "usage.csv").write_text(HEADER + "t,0,10,5\nt,15,90,5\nt,30,10,5\nt,45,10,5\n")
    workload = {"name": "web", "replicas": 3, "limits": {"cpu": 8}, "usage": {"traces": "usage.csv"}}
    for result in figures(scenario(pools=[POOL | {"price": 2}], workloads=[workload])).values():
        assert (result["hotNodeMinutes"], result["meanCpuPercent"], result["cost"]) == (30, 30, 4)
        assert (result["podsPendingAtEnd"], result["pendingPodMinutes"]) == (1, 60)


def test_concentration_and_node_hours_of_a_case_worked_by_hand(scenario):
    pools = [POOL | {"zone": "x"}, {"name": "b", "zone": "y"}, {"name": "spare", "taints": ["a:NoSchedule"]}]
    workloads = [WORKLOAD | {"replicas": 3}, {"name": "pinned", "replicas": 2, "nodeSelector": {"pool": "b"}}]
    for result in figures(scenario(pools=pools, workloads=[*workloads, {"name": "alone"}])).values():
        assert (result["worstNodePercent"], result["worstZonePercent"], result["nodeHours"]) == (66.667, 83.333, 3)


@pytest.mark.parametrize(("strategy", "peak"), [("RollingUpdate", 10), ("Recreate", 8)])
def test_a_rollout_replaces_every_replica_within_its_surge(scenario, strategy, peak):
    workload = WORKLOAD | {"replicas": 8, "rollStrategy": strategy}
    policies = [{"name": "web", "selector": {"app": "web"}, "units": [{}]}]
    events = [{"at": "10m", "rollout": {"workload": "web"}}]
    for result in figures(scenario(workloads=[workload], policies=policies, events=events)).values():
        assert (result["podsCreated"], result["pendingPodMinutes"]) == (16, 0)
        assert [result[key]["default/web"][0] for key in ("podsPerUnitAtPeak", "podsPerUnitAtEnd")] == [peak, 8]


def test_rollouts_come_about_as_often_as_asked_and_finish_in_a_full_cluster(scenario):
    workload = WORKLOAD | {"replicas": 16, "rollEvery": "1h"}
    results = figures(scenario(duration="48h", workloads=[workload]))
    assert all(30 < one["podsCreated"] / 16 < 66 for one in results.values())


@pytest.mark.parametrize("shared", [True, False])
def test_replicas_can_share_their_workloads_traces(scenario, tmp_path, shared):
    (tmp_path / "usage.csv").write_text(HEADER + "low_1,0,10,5\nlow_2,0,10,5\nhigh_1,0,50,5\n")
    usage = {"traces": "usage.csv", "shared": shared, "of": {"cpu": "400m"}}
    file = scenario(workloads=[{"name": "web", "replicas": 40, "usage": usage}])
    means = {comparison(file, seed=seed).results["stock"].figures["meanCpuPercent"] for seed in range(6)}
    assert (means == {10, 50}) == shared


def test_where_we_do_worse_it_shows(scenario):
    policy = {"name": "web", "selector": {"app": "web"}, "units": [{"max": 1}]}
    rows = {row.label: row for row in comparison(scenario(policies=[policy])).rows()}
    assert rows["Time Pending, pod-minutes"].worse == [False, False, True]


def test_a_pod_left_pending_and_an_idle_policy_are_explained(scenario):
    policies = [{"name": name, "selector": {"app": name}, "units": [build.unit("typo")]} for name in ("web", "wbe")]
    assert comparison(scenario(pools=[POOL, {"name": "v", "virtual": True}], policies=policies)).notes == [
        "ResourcePolicy default/wbe governs no workload",
        "web is still Pending under extender: 1 node(s) had an untolerated taint, or were cordoned, "
        "2 node(s) were in no unit of the pod's ResourcePolicy",
    ]


def test_an_unannounced_empty_subnet_is_learnt_from_its_first_pods():
    stock, ours = (figures(DEMO_SCENARIOS["empty-subnet"])[name] for name in ("stock", "extender"))
    assert 0 < ours["podsWithoutIp"] < stock["podsWithoutIp"]
    assert ours["pendingPodMinutes"] < 0.1 * stock["pendingPodMinutes"]


def test_a_share_holds_through_a_rollout_and_a_scale_in(scenario):
    units = [{"nodeSelector": {"pool": "a"}, "max": "30%"}, {"nodeSelector": {"pool": "b"}}]
    path = scenario(
        pools=[{"name": name, "size": 3, "zone": ["x", "y", "z"]} for name in "ab"],
        policies=[{"name": "web", "units": units, "scaleIn": {"balanceBy": build.ZONE}}],
        workloads=[{"name": "web", "replicas": 40, "requests": {"cpu": "100m"}}],
        events=[
            {"at": "5m", "rollout": {"workload": "web"}},
            {"at": "30m", "scale": {"workload": "web", "replicas": 20}},
        ],
    )
    assert figures(path)["extender"]["podsPerUnitAtEnd"] == {"default/web": [6, 14, 0]}


def test_an_event_at_the_start_comes_before_the_first_pods(scenario):
    events = [{"at": "0s", "for": "10m", "exhaustIps": {"pool": "a"}}]
    assert figures(scenario(events=events))["stock"]["pendingPodMinutes"] == 40


def test_lost_nodes_and_ips_hold_pods_up_until_they_return(scenario):
    events = [
        {"at": "10m", "for": "20m", "exhaustIps": {"nodes": ["a-2"]}},
        {"at": "20m", "loseNodes": {"pool": "a", "count": 1}},
    ]
    results = figures(scenario(events=events))
    assert (results["stock"]["podsWithoutIp"], results["extender"]["podsWithoutIp"]) == (2, 0)
    assert all(one["pendingPodMinutes"] == pytest.approx(20, abs=0.5) for one in results.values())


@pytest.mark.parametrize(("announced", "stuck"), [(True, 0), (False, 1)])
def test_missing_stock_is_read_or_learnt(scenario, announced, stuck):
    units = [{"resource": "acs", "podLabels": {build.CLASS: name}} for name in ("general-purpose", "performance")]
    events = [
        {"at": "1m", "outOfStock": {"pool": "v", "class": "general-purpose", "announced": announced}},
        {"at": "2m", "burst": {"workload": "web", "pods": 1}},
        {"at": "8m", "burst": {"workload": "web", "pods": 2}},
    ]
    pools, policy = [{"name": "v", "virtual": True}], {"name": "web", "selector": {"app": "web"}, "units": units}
    workload = WORKLOAD | {"tolerations": ["virtual-kubelet.io/provider"]}
    ours = figures(scenario(pools=pools, policies=[policy], workloads=[workload], events=events))["extender"]
    assert (ours["podsWithoutStock"], ours["podsPerUnitAtEnd"]["default/web"]) == (stuck, [4 + stuck, 3 - stuck, 0])


def test_ordinary_manifests_work_and_what_is_not_modelled_is_named(scenario, tmp_path):
    inline = build.deployment("claims", 3, resourceClaims=[{"name": "gpu"}]) | {"lifetime": "1000h"}
    files = write_yaml(tmp_path / "more.yaml", build.deployment("web", 2), {"kind": "HorizontalPodAutoscaler"})
    result = comparison(scenario(workloads=[inline], policies=[build.policy(build.unit("a"))]), [files]).as_json()
    assert result["results"]["extender"]["podsPerUnitAtEnd"] == {"default/web": [2, 0]}
    assert result["notes"] == [
        "Not modelled: 1 of kind HorizontalPodAutoscaler",
        "Not modelled: resource claims, used by claims",
    ]


def test_a_clusters_pods_keep_their_nodes_and_their_load(scenario, tmp_path):
    old = [build.pod(f"p{index}", on="hot", cpu=1, meta=build.owned_by("ReplicaSet", "old")) for index in range(4)]
    file = write_yaml(tmp_path / "cluster.yaml", build.node("hot"), build.node("idle"), *old, build.reading("hot", 8))
    assert figures(scenario(pools=[], workloads=[]), [file])["extender"]["hotNodeMinutes"] == 60
    afresh = figures(None, [file])["extender"]
    assert (afresh["hotNodeMinutes"], afresh["meanCpuPercent"]) == (0, 40)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pools": [POOL | {"sise": 3}]}, "pools[0].sise: unknown key"),
        ({"pools": [POOL | {"cpu": "8 cores"}]}, "pools[0]: cpu: expected a quantity"),
        ({"pools": [POOL, POOL]}, "pools[1].name: 'a' is used twice"),
        ({"pools": [{"name": "a" * 4000, "size": 20_000}]}, "pools: their nodes expand to more than the limit"),
        ({"workloads": [{"name": name, "replicas": 0, "copies": 60_000} for name in "ab"]}, "with their copies, more"),
        ({"workloads": [{"name": "a" * 4000}]}, "name: expected at most 253 characters"),
        ({"pools": []}, "pools: expected at least one node"),
        ({"duration": 60}, "duration: expected a duration"),
        ({"duration": "10000h"}, "duration: expected at most"),
        ({"workloads": [{"replicas": 1}]}, "workloads[0]: name: this key is required"),
        ({"workloads": [WORKLOAD | {"datasets": "gone"}]}, "workloads[0].datasets: there is no dataset 'gone'"),
        ({"workloads": [WORKLOAD | {"replicas": 10**6, "lifetime": "1m"}]}, "more than the limit"),
        ({"workloads": [WORKLOAD | {"replicas": 10**6, "copies": 10**5}]}, "more than the limit"),
        ({"workloads": [build.deployment("web", 1) | {"replicas": 3}]}, "workloads[0].replicas: unknown key"),
        ({"datasets": [{"name": "d", "nodes": ["a-0"]}]}, "datasets[0].nodes: there is no node 'a-0'"),
        ({"policies": [{"name": "p", "units": [{"max": -1}]}]}, "policies[0]: ResourcePolicy p: units[0].max"),
        ({"workloads": [WORKLOAD | {"kind": "Job", "rollEvery": "1h"}]}, "rollEvery: only a Deployment"),
        ({"events": [{"at": "1m"}]}, "events[0]: expected one of"),
        ({"events": [{"at": "1m", "scale": {"workload": "x", "replicas": 1}}]}, "events[0].scale.workload: there is"),
        ({"events": [{"at": "1m", "loseNodes": {"pool": "x"}}]}, "events[0].loseNodes.pool: there is no pool"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(scenario, keys, message):
    with pytest.raises(InputError, match=r"scenario\.yaml: ") as raised:
        read_setting(scenario(**keys), [], None)
    assert message in str(raised.value)


def test_the_documented_scenario_opens_whole_and_its_first_hours_run():
    setting = read_setting(ROOT / "docs/scenario.yaml", [], None)
    setting.scenario = setting.scenario.model_copy(update={"duration": 7200})
    assert compare(setting, 1, lambda *_: None).results["extender"].figures["podsCreated"] > 0


def test_consolidation_frees_nodes_and_then_a_steady_cluster_makes_no_move(scenario):
    def moved(duration):
        config = {"load": {"strategy": "pack"}, "rebalance": {"consolidate": {"enabled": True}}}
        usage = {"cpu": 50, "spread": 0, "swing": 0}
        web = {"name": "web", "copies": 12, "replicas": 4, "requests": {"cpu": 1}, "usage": usage}
        events = [{"at": "10m", "scale": {"workload": "web", "replicas": 1}}]
        file = scenario(
            duration=duration, config=config, pools=[POOL | {"size": 8, "cpu": 8}], workloads=[web], events=events
        )
        results = figures(file)
        assert results["extender+rebalance"]["nodeHours"] < results["extender"]["nodeHours"]
        return results["extender+rebalance"]["podsReplacedFirst"]

    assert moved("2h") == moved("4h") > 0


def test_names_stay_text_in_the_report_and_the_terminal(scenario):
    name = r"<script>x</script>$\oops$[/red]名"
    policy = {"name": name, "selector": {"app": "web"}, "units": [{"nodeSelector": {"pool": name}}]}
    file = scenario(description=name, pools=[POOL | {"name": name}], policies=[policy])
    page = as_html(comparison(file))
    assert "<script" not in page and "&lt;script&gt;" in page and not re.search(r'(src|href)="(?!data:)', page)
    for picture in re.findall(r'base64,([^"]+)', page):
        assert name in "".join(ElementTree.fromstring(base64.b64decode(picture)).itertext())
    assert name in extender_command("simulate", file).stdout


@settings(max_examples=40)
@given(
    st.dictionaries(st.tuples(st.sampled_from(["a", "b,c", "é"]), st.integers(0, 9)), st.integers(0, 150), min_size=1),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.randoms(),
)
def test_traces_read_the_same_however_they_are_saved(
    tmp_path_factory, points, newline, encoding, comma, packed, random
):
    rows = [f'{cpu}, "{name}",{minute},1,extra' for (name, minute), cpu in points.items()] + ["", ",,,,"]
    random.shuffle(rows)
    content = newline.join(["CPU_percent,Trace , minute,memory_percent,note", *rows])
    content = content.replace(",", comma).replace(f"b{comma}c", "b,c").encode(encoding)
    file = tmp_path_factory.getbasetemp() / ("usage.csv.gz" if packed else "usage.csv")
    file.write_bytes(gzip.compress(content) if packed else content)
    traces, first = read_traces(file), min(minute for _, minute in points)
    for (name, minute), cpu in points.items():
        assert np.allclose(traces.at((minute - first) * 60)[traces.names.index(name)], (cpu / 100, 0.01))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}t,0,1,5\nTotal,0,1,5".encode(), "line 3: this looks like a spreadsheet's total"),
        (HEADER.encode("utf-16"), "UTF-8"),
        (HEADER.encode(), "at least one row"),
        (f"{HEADER}t,0,1,5,2,5".encode(), "line 2: expected 4 values"),
        (f"{HEADER}t,0,inf,5".encode(), "line 2: cpu_percent: expected a number"),
        (f"{HEADER}t,0,1,5\nt,0,2,5".encode(), "line 3: the trace 't' has two different rows"),
    ],
)
def test_a_bad_trace_file_is_named_with_its_cause(tmp_path, content, message):
    (tmp_path / "usage.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_traces(tmp_path / "usage.csv")

"""A snapshot in the simulator: today's figures, the replay, and what is said of them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.registry import Config
from extender.scheduling.units import OUTSIDE_UNITS
from extender.tools.simulate.compare import compare, read_setting
from extender.tools.simulate.report.noise import could_be_a_seed, is_noise
from extender.tools.simulate.report.page import as_html
from extender.tools.simulate.report.rounding import fixed, percent, plain, rounded
from extender.tools.simulate.report.terminal import print_table
from tests.support import build, cni
from tests.support.build import node, pod, pod_reading, reading
from tests.support.processes import write_yaml

pytestmark = pytest.mark.slow

START = 1_800_000_000
NO_IP = {"annotations": {"scheduler-extender/no-ip": "true"}}
WEB = {"app": "web"}


@pytest.fixture
def simulate(tmp_path):
    def run(*manifests, scenario=None, with_noise=False, **config):
        file, path = tmp_path / "snapshot.json", tmp_path / "scenario.json"
        file.write_text(json.dumps(manifests))
        path.write_text(json.dumps(scenario))
        setting = read_setting(None if scenario is None else path, [file], Config.model_validate(config))
        return compare(setting, 1, lambda *_: None, with_noise=with_noise)

    return run


def at(minutes):
    return {"creationTimestamp": build.stamp(START + 60 * minutes)}


def of_ways(comparison, key):
    return {name: result.figures[key] for name, result in comparison.results.items()}


def cpu(comparison, way):
    return comparison.results[way].cpu_percent[0].round(6).tolist()


def said(comparison):
    return {point["topic"]: point["text"] for point in comparison.as_json()["summary"]}


def uneven():
    """One pod of four makes the heat."""
    return [node("a"), node("b"), *build.pods("p", 4, on="a", cpu=1), reading("a", 8), reading("b", 0)]


def test_a_pods_own_usage_moves_with_it_and_the_rest_stays_on_the_node(simulate):
    usage = [pod_reading("p-0", 7), *(pod_reading(f"p-{index}", 0) for index in (1, 2, 3))]
    result = simulate(*uneven(), *usage)
    assert result.today.figures["hotNodeMinutes"] == of_ways(result, "hotNodeMinutes")["stock"] == 60
    assert cpu(result, "stock") in ([80, 0], [10, 70])
    assert not any("no PodMetrics" in note for note in result.notes)


def test_an_old_snapshot_is_told_what_it_lacks(simulate):
    result = simulate(*uneven())
    assert (result.today.figures["hotNodeMinutes"], cpu(result, "stock")) == (60, [40, 40])
    assert any("hold no PodMetrics" in note for note in result.notes)
    assert "far too low" in said(result)["Hot nodes"]
    assert "differs from today in hot nodes" in said(result)["How far to trust this"]


@pytest.mark.parametrize("usage", [[pod_reading("p-0", 1)], [pod_reading(f"p-{index}", 3) for index in range(4)]])
def test_pods_add_up_to_their_nodes_reading_whether_some_lack_one_or_they_exceed_it(simulate, usage):
    assert cpu(simulate(*uneven(), *usage, scenario={}), "stock") == [80, 0]


def test_the_reading_of_an_earlier_pod_of_that_name_is_not_used(simulate):
    result = simulate(node("a"), pod("p", on="a", meta=at(5)), reading("a", 1), pod_reading("p", 1, at=START))
    assert not result.setting.snapshot.measured


@pytest.mark.parametrize(("minutes", "fullest"), [(10, 60), (0, 80)])
def test_the_extender_knows_a_pods_usage_only_once_it_has_been_read(simulate, minutes, fullest):
    """The first pod asks for little and uses much. Requests alone lead the third to its node."""
    asked_and_used = {"p1": ("100m", 6), "p2": (2, "100m"), "p3": (1, 2)}
    pods = [
        pod(name, on="a", cpu=asked, meta=at(index * minutes))
        for index, (name, (asked, _)) in enumerate(asked_and_used.items())
    ]
    usage = [pod_reading(name, used) for name, (_, used) in asked_and_used.items()]
    result = simulate(node("a"), node("b"), *pods, *usage, reading("a", 8.1), reading("b", 0))
    assert (max(cpu(result, "extender")), max(cpu(result, "stock"))) == (fullest, 80)
    assert any("within one load window" in note for note in result.notes) == (minutes == 0)
    assert set(of_ways(result, "nodeHours").values()) == {2}


def test_a_node_takes_no_pod_from_before_it_joined(simulate):
    late = node("late")
    late["metadata"] |= at(30)
    pods = [pod(f"p{minutes}", on="a", cpu=1, meta=at(minutes)) for minutes in (0, 10, 20, 40)]
    result = simulate(node("a"), late, *pods, reading("a", 4), reading("late", 0))
    assert cpu(result, "stock") == cpu(result, "extender") == [30, 10]


def test_a_pod_that_waits_today_takes_no_running_pods_room(simulate):
    pods = [pod("old", cpu=9, meta=at(0)), *(pod(f"p{index}", on="a", cpu=4, meta=at(index)) for index in (10, 20))]
    result = simulate(node("a"), *pods)
    assert result.today.figures["podsPendingAtEnd"] == 1
    assert set(of_ways(result, "pendingPodMinutes").values()) == {60}
    assert not {"hotNodeMinutes", "worstNodePercent"} & set(result.today.figures)


def test_a_node_that_never_had_an_ip_says_so_from_the_start(simulate):
    result = simulate(node("a", SufficientIP="False"), pod("p"))
    assert of_ways(result, "podsWithoutIp") == {"stock": 1, "koordinator": 1, "extender": 0}


@pytest.mark.parametrize(
    ("options", "taints", "note"),
    [
        ({"meta": build.owned_by("DaemonSet", "agent")}, [], None),
        ({"pvcs": ["disk"]}, [], "volumes"),
        ({"volumes": [{"name": "scratch", "ephemeral": {}}]}, [], "volumes"),
        ({"resourceClaims": [{"name": "gpu"}]}, [], "resource claims"),
        ({}, [{"key": "old", "effect": "NoSchedule"}], "cordoned"),
    ],
)
def test_pods_that_cannot_move_stay(simulate, options, taints, note):
    pods = build.pods("p", 4, on="a", cpu=1, **options)
    result = simulate(node("a", taints=taints), node("b"), *pods, reading("a", 8), reading("b", 0))
    assert cpu(result, "stock") == cpu(result, "extender") == [80, 0]
    assert [note in one for one in result.notes if "PodMetrics" not in one] == [True] * bool(note)


def test_todays_pods_without_an_ip_are_the_marked_ones_and_those_beyond_a_limit(simulate):
    nodes = node("marked"), node("over", ips=1), node("both", ips=1), node("fine", ips=1)
    pods = [
        pod("m", on="marked", meta=NO_IP),
        *build.pods("o", 3, on="over"),
        pod("host", on="over", hostNetwork=True),
        pod("b0", on="both", meta=NO_IP),
        pod("b1", on="both"),
        *build.pods("f", 3, on="fine", status={"phase": "Running"}),
    ]
    assert simulate(*nodes, *pods).today.figures["podsWithoutIp"] == 4
    assert of_ways(simulate(*nodes, *pods, scenario={}), "podsWithoutIp")["extender"] == 4


@pytest.mark.parametrize(
    ("options", "stuck"),
    [
        ({"ips": 2}, 0),
        ({"annotations": {"scheduler-extender/ip-limit": '{"pods": 2, "source": "cilium"}'}}, 0),
        ({"SufficientIP": "False"}, 1),
        ({"annotations": {"scheduler-extender/ip-limit": '{"pods": 2, "source": "events"}'}}, 3),
        ({}, 3),
    ],
)
def test_the_extender_is_told_no_ip_limit_that_only_failing_pods_revealed(simulate, options, stuck):
    pods = [pod(f"p{index}", on="a", meta=NO_IP if index > 1 else {}) for index in range(5)]
    result = simulate(node("a", **options), *pods)
    assert result.today.figures["podsWithoutIp"] == 3
    assert of_ways(result, "podsWithoutIp") == {"stock": 3, "koordinator": 3, "extender": stuck}


@pytest.mark.parametrize(
    ("spec", "share"),
    [
        ({}, 100),
        ({"affinity": build.prefers_apart(WEB)}, 50),
        ({"topologySpreadConstraints": build.spread_over(build.ZONE, WEB, whenUnsatisfiable="ScheduleAnyway")}, 50),
        ({"containers": [{"ports": [{"hostPort": 80}]}]}, 50),
    ],
)
def test_a_pods_wishes_outweigh_free_resources(simulate, spec, share):
    busy = pod("agent", on="b", cpu=5, meta=build.owned_by("DaemonSet", "agent"))
    result = simulate(node("a", zone="x"), node("b", zone="y"), busy, *build.pods("p", 2, WEB, on="a", **spec))
    assert of_ways(result, "worstNodePercent")["stock"] == share
    assert not any("Not modelled" in note for note in result.notes)


def test_required_affinity_binds_every_way_and_is_explained(simulate):
    wanted = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname"}
    followers = build.pods("web", 2, WEB, affinity={"podAffinity": {build.REQUIRED: [wanted]}})
    together = simulate(node("a"), node("b"), pod("db", {"app": "db"}, on="a"), *followers)
    assert set(of_ways(together, "nodeHours").values()) == {1}
    assert "2 node(s) did not meet the pod's affinity" in simulate(node("a"), node("b"), *followers).notes[0]


def test_preferences_are_read_from_templates_and_named_where_their_terms_are_missing(simulate):
    termless = {"podAntiAffinity": {build.PREFERRED: [{"weight": 100}]}}
    whole = build.deployment("whole", 2, affinity=build.prefers_apart({"app": "whole"}))
    assert simulate(node("a"), whole, pod("cut", on="a", affinity=termless)).notes == [
        "Not modelled: preferred pod affinity whose terms the files lack, used by cut"
    ]


def test_noise_is_told_from_a_difference():
    assert is_noise([5, 9, 4, 8], [7, 6, 8, 6])
    assert not is_noise([5, 9, 4, 8], [7, 12, 6, 10])
    assert not is_noise([5], [6])
    assert could_be_a_seed(10, [5, 9, 4, 8]) and not could_be_a_seed(20, [5, 9, 4, 8])


def test_more_seeds_leave_the_results_alone_and_show_in_every_output(simulate, capsys):
    cores = [0.1, 3.5, 0.2, 3, 0.3, 3.2, 2, 0.1, 1]
    homes = {name: range(start, start + 3) for name, start in (("a", 0), ("b", 3), ("c", 6))}
    files = [*map(node, homes), *(reading(name, round(sum(cores[i] for i in own), 1)) for name, own in homes.items())]
    files += [pod(f"p{index}", on=name, cpu=1) for name, own in homes.items() for index in own]
    files += [pod_reading(f"p{index}", used) for index, used in enumerate(cores)]
    several = simulate(*files, with_noise=True, scenario={"existingPods": "reschedule", "duration": "2m"})
    printed = several.as_json()
    one = simulate(*files, scenario={"existingPods": "reschedule", "duration": "2m"})
    assert (printed["results"], printed["seeds"]) == (one.as_json()["results"], list(range(1, 11)))
    assert "Only one seed" in said(one)["How far to trust this"]
    spread = printed["overSeeds"]["stock"]["cpuSpreadPercent"]
    assert spread["min"] < spread["mean"] < spread["max"]
    print_table(several)
    for output in (capsys.readouterr().out, as_html(several)):
        assert output.index("Replicas at risk") < output.index("measured", output.index("trust this") + 60)
        assert f"{spread['min']:.1f}–{spread['max']:.1f}" in output


@pytest.mark.parametrize(("ours", "mark"), [((0, 240, 120), "~"), ((180, 240, 190), "*")])
def test_a_loss_within_the_noise_is_told_from_a_real_one(simulate, ours, mark):
    result = simulate(*uneven())
    for way, minutes in {"stock": (60, 120, 60), "koordinator": (60, 120, 60), "extender": ours}.items():
        result.table.runs[way] = [result.results[way].figures | {"hotNodeMinutes": one} for one in minutes]
    assert next(row.marks for row in result.rows() if "Node-minutes" in row.label) == ["", "", mark]
    for topic in ("Hot nodes", "Where the extender does worse"):
        assert ("within the noise" in said(result)[topic]) == (mark == "~")


def test_a_long_scenario_gets_one_seed(simulate):
    scenario = {"duration": "15m", "readings": {"interval": "1s"}, "pools": [{"name": "a"}]}
    assert simulate(scenario=scenario, with_noise=True).as_json()["seeds"] == [1]


def test_the_summary_says_where_we_do_worse(simulate):
    result = simulate(node("a"), *build.pods("p", 3, WEB, on="a"), build.policy({"max": 1}))
    assert "“Pods still Pending at the end” (2 against 0 for stock)" in said(result)["Where the extender does worse"]


def test_a_gain_from_pods_that_the_replay_cannot_place_is_not_hidden(simulate):
    small = [pod(f"small-{index}", cpu=3, on="a", meta=at(index)) for index in range(2)]
    large = pod("large", cpu=9, on="b", meta=at(2))
    points = said(simulate(node("a"), node("b"), *small, large, reading("b", 9), pod_reading("large", 9)))
    assert "left Pending is 0 today, 1 under stock" in points["Hot nodes"]
    assert "Pending pods" in points["Where the extender does worse"]


def test_with_no_metrics_it_opens_by_saying_so_and_gives_no_figure_for_heat(simulate, capsys):
    result = simulate(node("a"), node("b"), *build.pods("p", 2, on="a", cpu=4), with_noise=True)
    printed, page = result.as_json(), as_html(result)
    print_table(result)
    terminal = capsys.readouterr().out
    assert "Nothing was measured" in terminal.splitlines()[1]  # under the title
    assert printed["summary"][0]["text"].startswith("Nothing was measured")
    assert page.index("Nothing was measured") < page.index("nodes over")
    for output in (terminal, page):
        assert not any(words in output for words in ("CPU", "memory", "hot nodes", "<img"))
    for key in ("hotNodeMinutes", "hotPercentOfNodeTime", "meanCpuPercent", "cpuSpreadPercent"):
        assert set(of_ways(result, key).values()) == {printed["overSeeds"]["stock"][key]["mean"]} == {None}


def test_made_up_usage_causes_no_eviction_but_a_scenario_may_state_some(simulate):
    limits = [{"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 5}}}]
    pods = build.pods("p", 4, on="a", containers=limits, meta=build.owned_by("ReplicaSet", "p"))
    rebalance = {"enabled": True, "highThresholds": {"cpu": 65}}
    unstated, stated = (
        simulate(node("a"), node("b"), *pods, scenario=scenario, rebalance=rebalance)
        for scenario in ({}, {"usage": {"spread": 0, "swing": 0}})
    )
    assert [of_ways(one, "evictions")["extender+rebalance"] > 0 for one in (unstated, stated)] == [False, True]
    assert [of_ways(one, "hotNodeMinutes")["stock"] for one in (unstated, stated)] == [None, 60]
    assert said(stated)["Hot nodes"].startswith("Nothing was measured")


def test_the_summary_counts_the_pods_whose_usage_is_made_up(simulate):
    result = simulate(node("a"), node("b"), pod("p", on="a"), *build.pods("q", 2, on="b"), reading("a", 1))
    assert "made up for 2 of 3 running pods" in said(result)["Hot nodes"]


def test_a_node_is_hot_by_its_memory_too_and_counts_once(simulate):
    used = {"cool": (1, "8Gi"), "full": (1, "31Gi"), "busy": (9, "8Gi"), "both": (9, "31Gi"), "also": (1, "31Gi")}
    files = [*(node(name, memory="32Gi") for name in used), *(reading(name, *use) for name, use in used.items())]
    result = simulate(*files)
    for figures in (result.today.figures, result.results["extender"].figures):
        assert [figures[key] for key in ("hotNodeMinutes", "cpuHotNodeMinutes", "memoryHotNodeMinutes")] == [
            240,
            120,
            180,
        ]
        assert figures["meanMemoryPercent"] == 68.125
    assert "90% memory at a time is 4 today" in said(result)["Hot nodes"]
    assert "For memory alone, it is 3 today" in said(result)["Hot nodes"]
    assert "Memory use of each node" in as_html(result)
    assert simulate(*files, scenario={"memoryHotAbove": 98}).today.figures["hotNodeMinutes"] == 120


def refused(message):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]}


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"pvcs": ["disk"], "status": refused("1 node(s) had volume node affinity conflict")}, "volumes"),
        ({"volumes": [{"name": "scratch", "ephemeral": {}}]}, "volumes"),
        ({"resourceClaims": [{"name": "gpu"}]}, "resource claims"),
        ({"schedulingGates": [{"name": "quota"}]}, "scheduling gates"),
        ({"meta": build.owned_by("DaemonSet", "agent")}, "one node only"),
        ({"schedulerName": "typo", "meta": {"uid": "1"}}, "has placed no pod"),
        ({"status": refused("pod group is not ready")}, "do not show"),
        ({"status": refused(f"0/1 nodes are available: 1 {OUTSIDE_UNITS.reason}.")}, None),
        ({"schedulerName": "by-hand"}, None),
    ],
)
def test_a_pod_that_waits_for_what_the_replay_cannot_evaluate_stays_pending(simulate, options, note):
    result = simulate(node("a"), pod("runs", on="a"), pod("waits", **options))
    assert set(of_ways(result, "podsPendingAtEnd").values()) == {1 if note else 0}
    assert [note in one and "Pending in every column" in one for one in result.notes] == [True] * bool(note)
    assert ("agrees with today" in said(result)["How far to trust this"]) == bool(note)


def test_a_pod_that_lacks_room_today_takes_a_scenarios_new_node(simulate):
    full = {"cpu": 6, "status": refused("1 Insufficient cpu")}
    files = node("a"), pod("runs", on="a", cpu=6), pod("plain", **full), pod("with-disk", pvcs=["disk"], **full)
    result = simulate(*files, scenario={"pools": [{"name": "new", "size": 2}]})
    assert set(of_ways(result, "podsPendingAtEnd").values()) == {0}


def test_the_table_and_the_summary_agree_on_small_figures(simulate):
    scenario = {"duration": "10m", "pools": [{"name": "a", "size": 3, "price": 0.0004}]}
    result = simulate(scenario=scenario | {"workloads": [{"name": "web", "replicas": 3}]})
    cells = {row.label: row.cells[0] for row in result.rows()}
    assert (cells["Node-hours in use"], cells["Cost"], of_ways(result, "cost")["stock"]) == ("0.5", "0.0002", 0.0002)
    assert "are 0.5 under" in said(result)["Node-hours"]


@given(st.floats(1e-4, 1e7), st.floats(1e-6, 1 - 1e-6))
def test_no_figure_is_rounded_to_nothing_or_to_everything(number, share):
    assert [float(plain(number).replace(",", "")), rounded(number)] == pytest.approx([number] * 2, rel=0.05)
    assert float(fixed(number).replace(",", "")) > 0
    assert 0 < float(percent(share).removesuffix("%")) < 100


def test_round_figures_and_dust_are_plain():
    assert [plain(0), plain(1e-15), plain(1000), fixed(1e-15), percent(1)] == ["0", "0", "1,000", "0.0", "100%"]


def eks(name, instance_type="t3.micro"):
    """It has two IPs for pods."""
    options = {"hostNetwork": True, "meta": {"namespace": "kube-system"} | build.owned_by("DaemonSet", "aws-node")}
    agent = pod(f"aws-node-{name}", {"k8s-app": "aws-node"}, on=name, containers=[{"name": "aws-node"}], **options)
    return [node(name, {"node.kubernetes.io/instance-type": instance_type}), agent]


def cilium_config(**data):
    metadata = {"name": "cilium-config", "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


CILIUM = [node("a"), cni.cilium_node("a", {"podCIDRs": ["10.0.0.0/29"]})]


@pytest.mark.parametrize(
    ("files", "ips"),
    [
        (eks("a"), 2),
        ([node("a"), cni.network_config("a", most=3)], 3),
        ([*CILIUM, cilium_config(ipam="cluster-pool")], 4),
        ([*CILIUM, cilium_config(ipam="delegated-plugin")], 9),
    ],
    ids=["aws", "azure", "cilium", "delegated"],
)
def test_a_nodes_ips_are_detected_from_its_cnis_objects(simulate, files, ips):
    result = simulate(*files, build.deployment("web", 9), scenario={"duration": "2m"})
    assert of_ways(result, "podsWithoutIp") == {"stock": 9 - ips, "koordinator": 9 - ips, "extender": 0}
    assert of_ways(result, "podsPendingAtEnd")["extender"] == 9 - ips
    assert not any("Not modelled" in note for note in result.notes)


def test_a_failure_event_in_the_files_shows_a_pod_without_an_ip(simulate):
    files = node("a"), pod("stuck", on="a", meta=at(0) | {"uid": "1"}), cni.failure("1", START + 10)
    assert simulate(*files).today.figures["podsWithoutIp"] == 1


def test_the_cool_down_on_eks_holds_an_ip_back_from_every_scheduler(simulate):
    workload = {"name": "web", "replicas": 2, "rollStrategy": "Recreate"}
    scenario = {"duration": "5m", "workloads": [workload], "events": [{"at": "1m", "rollout": {"workload": "web"}}]}
    result = simulate(*eks("a"), scenario=scenario)
    assert of_ways(result, "podsWithoutIp") == {"stock": 2, "koordinator": 2, "extender": 0}
    assert set(of_ways(result, "longestPendingMinutes").values()) == {0.5}


def autoscaler_status(minutes):
    updated = build.stamp(START + 60 * minutes).replace("T", " ").replace("Z", " +0000 UTC")
    annotations = {"cluster-autoscaler.kubernetes.io/last-updated": updated}
    metadata = {"name": "cluster-autoscaler-status", "namespace": "kube-system", "annotations": annotations}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def finding(*names):
    found = {"running": [{"name": name} for name in names], "areSignsRead": True}
    return {
        "apiVersion": "scheduler-extender/v1alpha1",
        "kind": "DetectedAutoscalers",
        "metadata": {"name": "a"},
    } | found


@pytest.mark.parametrize(
    ("signs", "runs"),
    [
        ([], False),
        ([finding()], False),
        ([finding("Karpenter")], True),
        ([autoscaler_status(1)], True),
        ([autoscaler_status(-60)], False),
    ],
)
def test_pods_wait_for_growth_only_where_the_files_show_an_autoscaler(simulate, signs, runs):
    waiting = {"whenTryNextUnits": {"policy": "TimeoutOrExceedMax", "timeout": "5m"}}
    policy = build.policy(build.unit("empty", resource="elastic"), build.unit("b"), **waiting)
    files = node("b", {"pool": "b"}), pod("old", on="b", meta=at(0)), policy, build.deployment("web", 1), *signs
    result = simulate(*files, scenario={"duration": "10m"})
    assert (of_ways(result, "pendingPodMinutes")["extender"] > 0) == runs
    assert of_ways(result, "podsPendingAtEnd")["extender"] == 0
    assert ["adds nodes only" in note for note in result.notes] == [True] * runs


@pytest.mark.parametrize(("team", "pending"), [("ours", 0), ("theirs", 1)])
def test_a_namespace_selector_goes_by_the_namespaces_in_the_files(tmp_path, team, pending):
    term = {"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"}
    near = {"podAffinity": {build.REQUIRED: [term | {"namespaceSelector": {"matchLabels": {"team": "ours"}}}]}}
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data", "labels": {"team": team}}}
    objects = build.node("n"), space, build.pod("db", on="n", meta={"namespace": "data"}), build.pod("p", affinity=near)
    setting = read_setting(None, [write_yaml(tmp_path / "c.yaml", *objects)], None)
    assert compare(setting, 1, lambda *_: None).results["stock"].figures["podsPendingAtEnd"] == pending

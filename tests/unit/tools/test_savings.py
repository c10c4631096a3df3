"""What the report says each feature would save."""

import json
from random import Random

import pytest
import yaml

from extender.tools.origin import NO_SURGE
from extender.tools.simulate.compare import compare, read_setting
from extender.tools.simulate.report.page import as_html
from extender.tools.simulate.savings import savings as table
from extender.tools.simulate.savings.rollouts import SPOT_POLICIES
from extender.tools.snapshot.anonymise import anonymised
from tests.support import build, cloud
from tests.support.cloud import A_NODE, deployed, nodes, with_readings
from tests.support.processes import ROOT

ALL = "n0", "n1", "n2", "n3"


@pytest.fixture
def nodes_saved(tmp_path):
    def run(*manifests, **options):
        lines = cloud.savings(tmp_path, with_readings(*manifests), **options).lines
        return {one.key: one.saving_per_month and one.saving_per_month / A_NODE for one in lines[1:]}

    return run


def one_each(cpu=4.5, **options):
    """Over half requested, so that no autoscaler would drain any of the four nodes."""
    return [one for index, name in enumerate(ALL) for one in deployed(f"app{index}", [name], cpu, **options)]


def test_requests_hold_the_nodes_until_they_are_right_sized(nodes_saved):
    saved = nodes_saved(*nodes(4), *one_each())
    assert saved == {"packing": 0, "consolidation": 0, "spot": 0, "rightSizing": 3, "all": 3, "overcommit": None}


def test_overcommit_gains_what_the_idle_room_would_cost_and_removes_no_node(tmp_path):
    today, *_, batch = cloud.savings(tmp_path, with_readings(*nodes(4), *one_each())).lines
    assert (batch.nodes, batch.cost_per_month, batch.mean_cpu_percent) == (4, today.cost_per_month, 65)
    assert batch.batch_cores == pytest.approx(32 * (65 - today.mean_cpu_percent) / 100, abs=0.1)
    assert 0.4 < batch.gain_per_month / today.cost_per_month < 0.65


def test_packing_frees_the_nodes_that_the_requests_allow(nodes_saved):
    pods = [one for index in range(16) for one in deployed(f"app{index}", [ALL[index % 4]], 1.25)]
    saved = nodes_saved(*nodes(4), *pods)
    assert (saved["packing"], saved["consolidation"]) == (1, 1)
    agents = [build.pod(f"agent-{name}", cpu=1, on=name, meta=build.owned_by("DaemonSet", "agent")) for name in ALL]
    assert nodes_saved(*nodes(4), *pods, *agents)["packing"] == 0


def test_what_an_autoscaler_would_remove_anyway_is_not_counted_as_ours(nodes_saved):
    saved = nodes_saved(*nodes(6), *one_each())
    assert (saved["autoscaler"], saved["packing"], saved["rightSizing"]) == (2, 0, 3)


@pytest.mark.parametrize(
    ("options", "others"),
    [
        ({"meta": {"ownerReferences": []}}, []),
        ({"meta": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}}, []),
        ({"labels": {"tier": "kept"}}, [build.budget("all", {"tier": "kept"}, 0)]),
        ({"pvcs": ["unknown"]}, []),
        ({"volumes": [{"name": "scratch", "emptyDir": {}}]}, []),
        ({"labels": {"tier": "apart"}, "affinity": build.keeps_apart({"tier": "apart"})}, []),
        ({}, [build.hpa(f"app{index}") for index in range(4)]),
        ({}, nodes(4, cloud.ON_EKS | {"node-role.kubernetes.io/control-plane": ""})),
        ({}, nodes(4, annotations={"karpenter.sh/do-not-disrupt": "true"})),
        ({}, nodes(4, ips=1)),
        ({"schedulerName": "fargate-scheduler"}, []),
        ({}, build.pods("waits", 4, cpu=7)),
        ({}, [{"kind": "SnapshotOrigin", "metadata": {"name": "a"}, "lacksHpas": True}]),
    ],
    ids=lambda one: str(one)[:40],
)
def test_a_node_that_could_not_really_go_is_not_counted(nodes_saved, options, others):
    assert not nodes_saved(*nodes(4), *one_each(**options), *others)["rightSizing"]


def test_a_pod_follows_its_volume_within_its_zone_only(nodes_saved):
    def zonal(name, zone):
        reach = {"nodeAffinity": {"required": {"nodeSelectorTerms": [build.is_in(build.ZONE, zone)]}}}
        return build.pvc(name, {}), build.volume(name) | {"spec": reach}

    zones, manifests = "aabb", []
    for index, (name, zone) in enumerate(zip(ALL, zones, strict=True)):
        manifests += [build.node(name, cloud.ON_EKS, cpu=8, zone=zone), *zonal(name, zone)]
        manifests += deployed(f"app{index}", [name], 4.5, pvcs=[name])
    assert nodes_saved(*manifests)["rightSizing"] == 2


@pytest.mark.parametrize(("annotations", "saved"), [({}, 1), ({NO_SURGE: "true"}, 0)])
def test_consolidation_moves_what_a_budget_keeps_from_the_autoscaler(tmp_path, annotations, saved):
    held = deployed("web", ["n0"], meta={"annotations": annotations})
    snapshot = with_readings(*nodes(2), *held, build.keeping("web", {"app": "web"}, 1), build.pod("bare", on="n1"))
    setting = read_setting(None, [cloud.saved(tmp_path, snapshot)], None)
    sandbox = table.Sandbox(setting, setting.config.changed(table.LoadConfig, strategy="pack"))
    table.scale_down(sandbox)
    assert len(sandbox.nodes) == 2
    table.consolidate(sandbox)
    assert (len(sandbox.nodes), sandbox.moves) == (2 - saved, saved)


def test_spot_keeps_a_fifth_on_demand_and_needs_a_cloud(nodes_saved):
    pods = deployed("web", [f"n{number}" for number in range(10)], 7)
    assert nodes_saved(*nodes(10), *pods)["spot"] == 8 * 0.5
    assert nodes_saved(*nodes(10), *deployed("web", ALL, 7, labels={"stateful": "true"}))["spot"] == 0
    assert nodes_saved(*nodes(10, {}), *pods)["spot"] is None


def test_the_spot_policies_are_those_of_the_example():
    example = yaml.safe_load_all((ROOT / "deploy/examples/cluster-on-spot.yaml").read_text())
    assert {one["metadata"]["name"]: one["spec"] for one in example} == SPOT_POLICIES


def test_requests_that_are_too_low_cost_nodes(nodes_saved):
    pods = deployed("web", ["n0"] * 3, 2, uses=2.5)
    assert nodes_saved(*nodes(1), *pods, build.recommendation("web", "5", "1Gi"))["rightSizing"] == -2


def test_a_pilot_changes_only_its_namespace(nodes_saved):
    pods = deployed("ours", ALL[:2], 4.5, namespace="shop") + deployed("theirs", ALL[2:], 4.5)
    assert nodes_saved(*nodes(4), *pods, pilot=["shop"])["rightSizing"] == 2


def test_in_a_pilot_the_other_namespaces_are_placed_by_stock(tmp_path):
    pods = deployed("a", ["n0"] * 4, namespace="shop") + deployed("b", ["n0"] * 4)
    file = cloud.saved(tmp_path, with_readings(*nodes(2), build.node("n1", cpu=8, ips=0), *pods))

    def without_ip(*pilot):
        results = compare(read_setting(None, [file], None, None, pilot), 1, lambda *_: None).results
        return [results[way].figures["podsWithoutIp"] for way in ("stock", "extender")]

    assert (without_ip(), without_ip("shop")) == ([4, 0], [4, 2])


def test_the_owners_pay_for_what_they_hold(tmp_path):
    pods = deployed("web", ["n0"] * 2, 2, uses=1, namespace="shop") + deployed("hog", ["n0"], 1, uses=2)
    rates = {"prices": {"cpu": 1, "memory": 0}}
    found = cloud.savings(tmp_path, with_readings(*nodes(1), *pods), config=rates)
    assert [(one.name, one.cost_per_month / 730, one.unused_per_month / 730) for one in found.namespaces] == [
        ("shop", 4, 2),
        ("default", 2, 0),
    ]
    assert str(found.today) == "The nodes cost $5,840 a month, of which $2,920 is idle. 0% of the cores are spot."


def random_cluster(seed):
    random, manifests = Random(seed), [build.node(f"n{at}", cloud.ON_EKS, cpu=8, zone="xy"[at % 2]) for at in range(6)]
    for index in range(8):
        app, on = f"acme{index}", [f"n{at}" for at in random.sample(range(6), random.randint(1, 4))]
        wishes = random.choice([{}, {"affinity": build.keeps_apart({"app": app})}, {"nodeSelector": {build.ZONE: "x"}}])
        manifests += deployed(app, on, random.choice([0.5, 1]), round(random.random(), 2), "payroll", **wishes)
    return with_readings(
        *manifests, build.policy(build.unit("secret"), selector={"app": "acme0"}, meta={"namespace": "payroll"})
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_pod_is_lost_and_no_node_is_overfilled(tmp_path, monkeypatch, seed):
    snapshot, line = random_cluster(seed), table._line

    def checked(key, title, how, sandbox, before):
        cluster, pods = sandbox.cluster, sum(one["kind"] == "Pod" for one in snapshot["items"])
        assert len(cluster.pods) == pods and {pod.node for pod in cluster.pods.values()} <= sandbox.nodes.keys()
        assert (cluster.nodes.requested["cpu"] <= cluster.nodes.allocatable["cpu"]).all()
        return line(key, title, how, sandbox, before)

    monkeypatch.setattr(table, "_line", checked)
    assert cloud.savings(tmp_path, snapshot).lines[-2].pods_rolled


@pytest.mark.parametrize("seed", range(3))
def test_an_anonymised_snapshot_names_nothing_and_saves_the_same(tmp_path, seed):
    snapshot = random_cluster(seed)
    hidden = anonymised(snapshot)
    assert not any(word in json.dumps(hidden) for word in ("acme", "payroll", "secret", "5d9c7", '"main"'))
    assert cloud.savings(tmp_path, hidden).lines == cloud.savings(tmp_path, snapshot).lines


def test_the_report_opens_with_the_savings_and_keeps_names_as_text(tmp_path):
    origin = {"kind": "SnapshotOrigin", "metadata": {"name": "<b>prod", "creationTimestamp": "2026-03-04T05:06:07Z"}}
    file = cloud.saved(tmp_path, with_readings(*nodes(2), *deployed("<script>", ["n0", "n1"]), origin))
    comparison = compare(read_setting(None, [file], None), 1, lambda *_: None)
    page, monthly = as_html(comparison), 2 * 730 * (8 * 0.031611 + 32 * 0.004237)
    assert "<h1>&lt;b&gt;prod, 2026-03-04 05:06 UTC" in page and "<script>" not in page
    assert page.index(f"${monthly:.0f} (est.)") < page.index("Hot nodes</dt>") < page.index("Deployment/&lt;script&gt;")
    assert [round(one.figures["costPerMonth"]) for one in comparison.results.values()] == [round(monthly)] * 3

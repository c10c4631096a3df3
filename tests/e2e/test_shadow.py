"""Shadow mode beside stock kube-scheduler, as the chart installs it."""

import json
from collections import Counter

import pytest

from tests.support.build import deployment, node, pod, policy, unit
from tests.support.chart import Release
from tests.support.cni import Kubelet
from tests.support.control_plane import AUDITED
from tests.support.processes import Extender, extender_command, until

CONFIG = {
    "ip": {"sources": ["terway", "events"], "stuckAfter": "2s", "evictStuckPods": True, "publish": True},
    "load": {"pollInterval": "500ms", "window": "2s", "expiry": "20s", "learn": False, "thresholds": {"cpu": 65}},
    "rebalance": {"enabled": True, "interval": "1s", "sustainedFor": "1s", "highThresholds": {"cpu": 70}},
    "autoscaling": {"enabled": True},
}


@pytest.fixture
def release(plane):
    installed = Release(plane, AUDITED, shadow={"enabled": True}, config=CONFIG)
    yield installed
    installed.uninstall()


def test_it_judges_follows_and_writes_nothing_but_its_summary(plane, release, rig):
    def summary():
        return json.loads(extender_command("shadow-summary", "--json", "--url", shadow.url).stdout)

    def outcomes(result, outcome):
        return shadow.metric(f'extender_shadow_outcomes_total{{outcome="{outcome}",result="{result}"}}')

    plane.create(node("hot"), node("dry", ips=1), node("cool", {"pool": "a"}), policy(unit("a"), selector={"app": "x"}))
    plane.create(pod("before", on="cool"))
    api = rig.metrics(hot=8, dry=1, cool=1)
    api.pods = lambda: {one["metadata"]["name"]: 1.5 for one in plane.pods()}
    rig.enter_context(plane.controller_manager())
    rig.scheduler(None)
    rig.enter_context(Kubelet(plane, {"dry": 1}))
    shadow = rig.adopt(Extender(plane.folder, *release.extender_arguments(), "--kubeconfig", release.kubeconfig))
    until(lambda: shadow.metric("extender_nodes_with_fresh_load") == 3 and shadow.log().count("events: listed") == 2)
    plane.create(deployment("web", 9))
    until(lambda: Counter(rig.nodes("web")) == {"hot": 3, "dry": 3, "cool": 3})
    plane.create(node("new"))
    api.nodes = lambda: {"hot": 8, "dry": 1, "cool": 1, "new": 0}
    until(
        lambda: (outcomes("refused", "hot"), shadow.metric('extender_shadow_outcomes_total{outcome="no-ip"')) == (3, 2)
    )
    until(
        lambda: all(
            shadow.metric(f'extender_evictions_total{{result="dry-run",strategy="{one}"}}')
            for one in ("hot-node", "no-ip")
        )
    )

    until(lambda: summary()["byWorkload"][0]["wouldEvict"] > 2)
    (web,) = summary()["byWorkload"]
    assert (web["workload"], web["refusedBy"]) == ("default/Deployment/web", {"load": 3, "ip": 2})
    assert (web["agreed"] + web["allowed"], web["ranHot"], web["gotNoIp"]) == (4, 3, 2)
    assert shadow.metric('extender_shadow_placements_total{result="refused"}') == 5
    assert "and refused it for 5." in extender_command("shadow-summary", "--url", shadow.url).stdout
    assert "Would evict for a move to new" in shadow.log()
    assert shadow.post("filter", {}).status == 404
    before = summary()
    shadow.popen.terminate(), shadow.popen.wait(), shadow.start(), shadow.ready()
    until(lambda: summary()["byRule"] == before["byRule"])
    assert plane.audited_writes() == {f"{AUDITED}-shadow-summary"}


def test_explain_and_snapshot_find_the_installed_config(plane, tmp_path):
    def run(*arguments):
        return extender_command(*arguments, "--kubeconfig", plane.kubeconfig)

    def config_map(text):
        metadata = {"name": "installed", "labels": {"scheduler-extender/config": "true"}}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"extender.yaml": text}}

    (token := tmp_path / "token").write_text("hush")
    prometheus = f"load: {{source: prometheus, prometheus: {{url: 'http://127.0.0.1:1', bearerTokenFile: {token}}}}}"
    plane.create(
        node("a", Dry="True"), pod("p"), config_map(f"ip: {{condition: Dry, conditionBadValue: true}}\n{prometheus}")
    )
    try:
        explained = run("explain", "p")
        assert ("would stay Pending" in explained.stdout, "default/installed" in explained.stderr) == (True, True)
        assert "127.0.0.1:1" not in explained.stderr
        assert "type: Dry" in run("snapshot").stdout
    finally:
        plane.delete(config_map(""))

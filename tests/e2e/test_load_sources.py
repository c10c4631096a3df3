"""Load from a real Prometheus, and from Koordinator's CRD."""

import asyncio
import time

import pytest
from aiohttp import web

from extender.features.registry import Config, new_cluster
from extender.tools.explain.explanation import explain
from extender.tools.explain.subject import from_live
from tests.support import build
from tests.support.build import node, pod, pods
from tests.support.chart import only, render
from tests.support.processes import HTTP, Process, free_port, status_of, until, write_yaml
from tests.support.servers import Server

TOKEN = "prometheus-token-9d2e"
ADDRESSES = {"hot": "192.0.2.1", "cool": "192.0.2.2"}  # only ever labels
KOORDINATOR_CRD = build.crd("slo.koordinator.sh", "v1alpha1", "NodeMetric", "nodemetrics", "Cluster")


class Exporter(Server):
    """node_exporter's series, and in front of Prometheus the kind of proxy that asks for a token."""

    def __init__(self, plane, prometheus):
        super().__init__(plane)
        self._prometheus, self._started = prometheus, time.time()

    async def handle(self, request):
        if request.path == "/metrics":
            lines = []
            for name, busy in (("hot", 0.9), ("cool", 0.1)):
                labels = f'host="{name}",instance="{ADDRESSES[name]}:9100"'  # as on kube-prometheus-stack, no `node`
                idle = (time.time() - self._started) * (1 - busy)
                lines.append(f'node_cpu_seconds_total{{{labels},cpu="0",mode="idle"}} {idle}')
                lines.append(f"node_memory_MemAvailable_bytes{{{labels}}} 70")
                lines.append(f"node_memory_MemTotal_bytes{{{labels}}} 100")
            return web.Response(text="\n".join(lines) + "\n")
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.Response(status=401)
        answer = HTTP.request("POST", self._prometheus + request.path, fields=dict(await request.post()))
        return web.json_response(answer.json(), status=answer.status)


@pytest.fixture
def prometheus(plane, rig, need):
    address = f"127.0.0.1:{free_port()}"
    exporter = rig.enter_context(Exporter(plane, f"http://{address}"))
    rules = only("PrometheusRule", render(prometheusRule={"enabled": True}, serviceMonitor={"enabled": True}))["spec"]
    scrape = {"job_name": "nodes", "scheme": "https", "tls_config": {"ca_file": str(plane.ca_file)}}
    scrape["honor_labels"] = True
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "1s"},
        "scrape_configs": [scrape | {"static_configs": [{"targets": [f"127.0.0.1:{exporter.port}"]}]}],
        "rule_files": [str(write_yaml(plane.folder / "rules.yaml", rules))],
    }
    flags = [f"--config.file={write_yaml(plane.folder / 'prometheus.yaml', config)}", f"--web.listen-address={address}"]
    process = Process(plane.folder, [need("prometheus"), *flags, f"--storage.tsdb.path={plane.folder}/{address}"])
    rig.enter_context(process).wait_for(lambda: status_of(f"http://{address}/-/ready") == 200)
    return f"http://{address}", f"https://127.0.0.1:{exporter.port}"


def test_prometheus_feeds_the_ranking_and_runs_the_charts_alerts(plane, rig, prometheus):
    direct, guarded = prometheus
    token_file = plane.folder / "prometheus-token"
    token_file.write_text("wrong\n")
    source = {"url": guarded, "nodeLabel": "host", "bearerTokenFile": str(token_file), "caFile": str(plane.ca_file)}
    # The default query's two minutes have not passed; irate needs only two samples.
    source["queries"] = {"cpu": '1 - avg by ($node) (irate(node_cpu_seconds_total{mode="idle"}[2m]))'}
    for name, address in ADDRESSES.items():
        manifest = node(name)
        manifest["status"]["addresses"] = [{"type": "InternalIP", "address": address}]
        plane.create(manifest)
    extender = rig.start(load={"source": "prometheus", "pollInterval": "500ms", "prometheus": source})
    assert "HTTP 401" in extender.log()
    token_file.write_text(f"{TOKEN}\n")
    until(lambda: extender.metric("extender_nodes_with_fresh_load") == 2)
    assert TOKEN not in extender.log()
    plane.create(*pods("p", 6))
    rig.expect(cool=6)

    by_label = rig.extender(load={"source": "prometheus", "prometheus": {"url": direct, "nodeLabel": "host"}})
    assert by_label.metric("extender_nodes_with_fresh_load") == 2

    url_only = new_cluster(Config.model_validate({"load": {"source": "prometheus", "prometheus": {"url": direct}}}))
    subject = asyncio.run(from_live(url_only, rig.relay().kubeconfig, "p-0", None))
    best = {one.name: one for one in explain(url_only, subject, time.time()).best}
    assert (best["hot"].has_reading, best["cool"].has_reading, best["hot"].memory_percent) == (True, True, 30)

    def alerts():
        return HTTP.request("GET", f"{direct}/api/v1/rules").json()["data"]["groups"][0]["rules"]

    until(lambda: {rule["health"] for rule in alerts()} == {"ok"})
    assert [rule["name"] for rule in alerts() if rule["alerts"]] == ["ExtenderHasNoReadyLeader"]


def test_koordinators_readings_count_until_they_expire(plane, rig):
    def metric(name, average, p95, age=0):
        def usage(cores):
            return {"resources": {"cpu": str(cores), "memory": "1Gi"}}

        aggregates = [{"duration": "5m0s", "usage": {"p95": usage(p95)}}]
        status = {"nodeMetric": {"nodeUsage": usage(average), "aggregatedNodeUsages": aggregates}}
        kind = {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeMetric"}
        return kind | {"metadata": {"name": name}, "status": status | {"updateTime": build.stamp(time.time() - age)}}

    plane.install(KOORDINATOR_CRD)
    rig.callback(plane.uninstall, KOORDINATOR_CRD)
    plane.create(node("spiky"), node("steady"), node("silent"))
    plane.create(metric("spiky", 1, 9), metric("steady", 4, 5), metric("silent", 10, 10, age=600))
    extender = rig.extender(
        shortlist=0,
        load={"source": "koordinator", "aggregation": "p95"},
        loadAwareThreshold=[{"resourceName": "cpu", "threshold": 80}],
    )
    answer = extender.post("filter", {"Pod": pod("p"), "NodeNames": ["spiky", "steady", "silent"]}).json()
    assert (answer["NodeNames"], list(answer["FailedAndUnresolvableNodes"])) == (["steady", "silent"], ["spiky"])

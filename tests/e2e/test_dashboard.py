"""The dashboard's queries and shadow mode's alerts, in a real Prometheus that scrapes a real extender."""

import json
import re
import sys

import pytest

from tests.support.build import node, pod, policy, pool, unit
from tests.support.chart import NAME, only, render
from tests.support.processes import HTTP, Process, free_port, status_of, until, write_yaml

# These take an autoscaler, a webhook or minutes to move, so a second process sets them, on their real definitions.
FEEDER = """
import sys, time
from prometheus_client import CollectorRegistry, start_http_server
from extender.tools.shadow import metrics
from extender.moves.metrics import EVICTIONS, REPLACEMENTS
from extender.features.rebalance.metrics import NODE_EVENTS
from extender.features.autoscaling.metrics import STAND_INS
from extender.server.metrics import ADMISSIONS
from extender.features.autoscaling.metrics import SCALE_UP_FAILURES

fed = {
    metrics.SHADOW_PLACEMENTS: ["refused"], metrics.SHADOW_REFUSALS: ["ip"],
    metrics.SHADOW_OUTCOMES: ["refused", "hot"], EVICTIONS: ["relief", "dry-run"],
    ADMISSIONS: ["patched"], SCALE_UP_FAILURES: ["timeout"], STAND_INS: ["default/web", "1"],
    REPLACEMENTS: ["drain", "done"], NODE_EVENTS: ["NodeStays"],
}
registry = CollectorRegistry()
for metric in fed:
    registry.register(metric)
start_http_server(int(sys.argv[1]), "127.0.0.1", registry)
while True:
    for metric, labels in fed.items():
        metric.labels(*labels).inc()
    time.sleep(0.1)
"""


@pytest.fixture(autouse=True)
def _helm(need):
    need("helm")


def dashboard_maps(**values):
    return [one for one in render(**values) if "grafana_dashboard" in one["metadata"]["labels"]]


def panels():
    (found,) = dashboard_maps(dashboard={"enabled": True})
    (text,) = found["data"].values()
    return json.loads(text)["panels"]


def test_it_is_off_by_default_and_no_panel_covers_another():
    assert not dashboard_maps()
    places = [one["gridPos"] for one in panels()]
    cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
    assert len(cells) == len(set(cells))


def test_every_query_returns_data_and_a_healthy_shadow_raises_no_alert(plane, rig, need):
    plane.create(*pool("a", 1, ips=50), node("other"), policy(unit("a", 40)))
    rig.metrics(**{"a-0": 1, "other": 1})
    extender = rig.extender()
    feeder_port, address = free_port(), f"127.0.0.1:{free_port()}"
    rig.enter_context(Process(plane.folder, [sys.executable, "-c", FEEDER, feeder_port]))
    alerts = only("PrometheusRule", render(shadow={"enabled": True}, prometheusRule={"enabled": True}))["spec"]
    targets = [extender.status_url.removeprefix("http://"), f"127.0.0.1:{feeder_port}"]
    static = {"targets": targets, "labels": {"namespace": NAME, "service": NAME}}
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"},
        "scrape_configs": [{"job_name": NAME, "static_configs": [static]}],
        "rule_files": [str(write_yaml(plane.folder / "shadow-rules.yaml", alerts))],
    }
    flags = [f"--config.file={write_yaml(plane.folder / 'dashboard.yaml', config)}", f"--web.listen-address={address}"]
    prometheus = Process(plane.folder, [need("prometheus"), *flags, f"--storage.tsdb.path={plane.folder}/{address}"])
    rig.enter_context(prometheus).wait_for(lambda: status_of(f"http://{address}/-/ready") == 200)
    waiting = {target["expr"]: target["legendFormat"] for one in panels() for target in one.get("targets", [])}
    assert any("extender_shadow_outcomes_total" in query for query in waiting)

    def is_answered(query, legend):
        fields = {"query": re.sub(r"\$__(rate_interval|range)", "1m", query)}
        answer = HTTP.request("GET", f"http://{address}/api/v1/query", fields=fields).json()
        assert answer["status"] == "success", (query, answer)
        labels = set(re.findall(r"{{(\w+)}}", legend))
        return any(one["value"][1] != "NaN" and labels <= set(one["metric"]) for one in answer["data"]["result"])

    def all_are_answered():
        extender.post("filter", {"Pod": pod("p", {"app": "web"}), "NodeNames": ["a-0", "other"]})
        for query in [query for query, legend in waiting.items() if is_answered(query, legend)]:
            del waiting[query]
        return not waiting

    plane.create(pod("bound", {"app": "web"}, on="a-0"))
    until(all_are_answered, what=lambda: list(waiting))

    def rules():
        return HTTP.request("GET", f"http://{address}/api/v1/rules").json()["data"]["groups"][0]["rules"]

    until(lambda: all(rule["health"] == "ok" and not rule["alerts"] for rule in rules()), what=rules)
    assert "critical" not in {rule["labels"]["severity"] for rule in rules()}
    extender.kill()
    until(lambda: [rule["name"] for rule in rules() if rule["alerts"]] == ["ExtenderShadowNotReady"], what=rules)

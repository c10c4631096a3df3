"""Right-sizing and prices, with the real API server, controllers, Prometheus and kubectl."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from tests.support import build
from tests.support.build import deployment, node, profile
from tests.support.processes import HTTP, ROOT, Process, extender_command, free_port, program, until, write_yaml
from tests.support.servers import Server

RECOMMENDATIONS = "/apis/autoscaling.alibabacloud.com/v1alpha1/namespaces/default/recommendations"
GIB = 2**30


@pytest.fixture
def web_pods(plane, rig):
    for name in ("recommendationprofiles", "recommendations"):
        plane.install(yaml.safe_load((ROOT / f"deploy/chart/crds/{name}.yaml").read_text()))
    plane.create(node("private-10-1-2-3"), deployment("web", 2, cpu=2, memory="4Gi", nodeName="private-10-1-2-3"))
    rig.enter_context(plane.controller_manager())
    until(lambda: len(plane.pods("web")) == 2)


def targets(plane):
    found = (one["status"]["recommendResources"] for one in plane.call("GET", RECOMMENDATIONS)["items"])
    return [each["target"] for one in found for each in one["containerRecommendations"]]


def recommend(plane, *flags):
    return extender_command("recommend", f"--kubeconfig={plane.kubeconfig}", *flags).stdout


def test_a_profile_gives_targets_that_outlast_a_restart_and_a_rollout(plane, rig, web_pods):
    api = rig.metrics()
    api.pods, api.pod_memory = lambda: {one["metadata"]["name"]: 0.5 for one in plane.pods("web")}, "1000Mi"
    plane.create(profile())
    extender = rig.extender(recommend={"interval": "300ms", "minHistory": "2s"})
    (target,) = until(lambda: targets(plane))
    assert 530 < int(target["cpu"].removesuffix("m")) < 590 and target["memory"] == "1200Mi"
    (stored,) = plane.call("GET", RECOMMENDATIONS)["items"]
    assert stored["metadata"]["labels"]["alpha.alibabacloud.com/recommendation-workload-name"] == "web"
    assert stored["metadata"]["ownerReferences"][0]["uid"] == plane.get(deployment("web", 2))["metadata"]["uid"]

    extender.kill()
    api.pod_memory = "1Mi"
    path = os.pathsep.join([str(Path(program("kubectl")).parent), os.environ["PATH"]])
    subprocess.run(recommend(plane, "--patch=kubectl"), shell=True, check=True, env=os.environ | {"PATH": path})
    (container,) = plane.get(deployment("web", 2))["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {"requests": target}
    plane.create(build.hpa("web"))
    extender.start()
    until(lambda: "ScaledByHPA" in plane.kubectl("get", "recommendations", "--output=yaml"))
    assert targets(plane)[0]["memory"] == "1200Mi"

    killed = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": build.stamp(time.time())}}
    status = {"name": "main", "image": "example", "imageID": "", "ready": False, "restartCount": 1, "lastState": killed}
    (new, *_) = (one for one in plane.pods("web") if one["spec"]["containers"][0]["resources"]["requests"] == target)
    plane.patch(new, {"status": {"containerStatuses": [status]}}, "/status")
    until(lambda: targets(plane)[0]["memory"] == "1440Mi", what=lambda: targets(plane))
    plane.delete(profile())
    until(lambda: not plane.call("GET", RECOMMENDATIONS)["items"])


class Past(Server):
    """cAdvisor's series of two days, with their times. The pods are of an earlier revision, or of a namesake."""

    async def handle(self, request):
        now, lines = int(time.time()) // 60 * 60, []
        for pod, container, cores in (
            ("web-6f7c8d9b4", "main", 0.5),
            ("web-6f7c8d9b4", "", 9),
            ("web-api-6f7c8d9b4", "main", 9),
        ):
            labels = f'{{namespace="default",pod="{pod}-x2x4k",container="{container}"}}'
            for at in range(now - 2 * 86400, now, 120):
                lines.append(f"container_cpu_usage_seconds_total{labels} {cores * at} {at}000")
                lines.append(f"container_memory_working_set_bytes{labels} {2 * cores * GIB} {at}000")
        lines.append('node_total_hourly_cost{node="private-10-1-2-3"} 2')  # last, as the oldest sample must come first
        return web.Response(text="\n".join(lines) + "\n")


@pytest.fixture
def prometheus(plane, rig, need):
    url, past = f"http://127.0.0.1:{free_port()}", rig.enter_context(Past(plane))
    scrape = {"job_name": "past", "scheme": "https", "tls_config": {"ca_file": str(plane.ca_file)}}
    scrape |= {"scrape_interval": "2s", "static_configs": [{"targets": [f"127.0.0.1:{past.port}"]}]}
    config = {"scrape_configs": [scrape]}
    flags = [f"--config.file={write_yaml(plane.folder / 'past.yaml', config)}", f"--web.listen-address={url[7:]}"]
    process = Process(plane.folder, [need("prometheus"), *flags, f"--storage.tsdb.path={plane.folder}/{url[7:]}"])
    rig.enter_context(process).wait_for(lambda: "Server is ready" in process.log())
    until(lambda: HTTP.request("GET", f"{url}/api/v1/query?query=node_total_hourly_cost").json()["data"]["result"])
    return url


def test_with_prometheus_the_past_and_the_prices_are_read_at_once(plane, rig, web_pods, prometheus, tmp_path):
    listing = json.loads(recommend(plane, "--json", f"--prometheus={prometheus}"))
    (advice,) = listing["containers"]
    assert 530 < advice["cpu"]["target"] < 590 and advice["memory"]["use"] == GIB
    assert listing["savingPerMonth"] > 100 and not listing["isEstimate"]

    (tmp_path / "sizes").mkdir()
    (tmp_path / "sizes/kustomization.yaml").write_text(
        recommend(plane, "--patch=kustomize", f"--prometheus={prometheus}")
    )
    write_yaml(tmp_path / "web.yaml", deployment("web", 2))
    write_yaml(tmp_path / "kustomization.yaml", {"resources": ["web.yaml"], "components": ["sizes"]})
    assert "memory: 1229Mi" in plane.kubectl("kustomize", tmp_path)

    flags = f"--kubeconfig={plane.kubeconfig}", f"--prometheus={prometheus}", "-o", (file := tmp_path / "shared.json")
    extender_command("snapshot", "--anonymise", *flags)
    assert not any(word in file.read_text() for word in ("web", "private", "10-1-2-3", '"main"', "127.0.0.1"))
    shared = json.loads(extender_command("recommend", "--json", "--cluster", file).stdout)
    assert shared["savingPerMonth"] == pytest.approx(listing["savingPerMonth"], rel=0.01)

    plane.create(profile())
    extender = rig.extender(load={"prometheus": {"url": prometheus}})
    assert until(lambda: targets(plane))[0]["memory"] == "1229Mi"
    until(lambda: extender.metric('extender_cost_per_month{estimate="false"}') == 2 * 730)

"""Batch pods on a real kubelet, which admits them afresh whenever it restarts."""

import time

from tests.nodes import workloads
from tests.nodes.agent import BATCH, ON_TINY, VALUES, pod, running_agent, running_pods
from tests.nodes.images import REPOSITORY
from tests.nodes.release import IN_OURS, ON_BIG, are_ready
from tests.nodes.workloads import SHOP, deployment, pods_of, running
from tests.support.batch import CPU
from tests.support.chart import NAME


def install(cluster, is_on):
    values = f"image.repository={REPOSITORY},replicas=1,{ON_BIG},{VALUES},webhook.timeoutSeconds=30"
    flags = f"--set '{values},config.overcommit.enabled={is_on}' --wait --timeout=30m"
    cluster.shell(f"helm upgrade --install {NAME} deploy/chart {IN_OURS} {flags}")
    cluster.until(lambda: are_ready(cluster, 1))


def offers(cluster):
    return [one["status"]["allocatable"].get(CPU) for one in cluster.items("nodes")]


def test_batch_pods_run_on_a_full_node_and_outlast_a_switch_off_and_a_restart_of_the_kubelet(cluster):
    cluster.kubectl("uncordon", "tiny")
    install(cluster, True)
    assert workloads.start(cluster, deployment("full", 1, cpu="2", **ON_TINY)) == {"tiny": 1}
    jobs = deployment("jobs", 2, cpu="100m", memory="16Mi", **ON_TINY)
    jobs["spec"]["template"]["metadata"]["labels"] = {"app": "jobs"} | BATCH
    assert workloads.start(cluster, jobs) == {"tiny": 2}
    before = {one["metadata"]["uid"] for one in pods_of(cluster, "jobs")}
    install(cluster, False)
    cluster.until(lambda: offers(cluster) == [None, "200"])
    cluster.guests["tiny"].run("systemctl restart kubelet")
    assert workloads.start(cluster, deployment("after", 1, cpu="0", **ON_TINY)) == {"tiny": 1}
    time.sleep(30)
    assert {one["metadata"]["uid"] for one in pods_of(cluster, "jobs")} == before
    assert (running(cluster, "jobs"), offers(cluster)) == ({"tiny": 2}, [None, "200"])
    cluster.kubectl("scale", "deployment/jobs", "--replicas=1", f"--namespace={SHOP}")
    cluster.until(lambda: offers(cluster) == [None, "100"])
    workloads.remove(cluster, "jobs", "full", "after")
    cluster.until(lambda: offers(cluster) == [None, None])


def test_a_bad_annotation_gets_an_event(cluster):
    def events():
        return cluster.items("events", f"--namespace={SHOP}", "--field-selector=reason=InvalidQosAnnotation")

    bad = pod("typo", "sleep inf", {}, {}, annotations={"koordinator.sh/memoryQOS": "auto"})
    with running_pods(cluster, bad), running_agent(cluster):
        cluster.until(lambda: "typo" in [one["involvedObject"]["name"] for one in events()])

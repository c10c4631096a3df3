"""Each part of the agent, side by side with it off. `make test-nodes TESTS="tests/nodes/test_6_agent.py -s"` shows
the figures."""

import json
import socket
import time
from statistics import quantiles

import pytest

from tests.nodes.agent import BATCH, VALUES, pod, running_agent, running_pods
from tests.nodes.images import REPOSITORY
from tests.nodes.release import IN_OURS
from tests.nodes.workloads import SHOP, pods_of
from tests.support.chart import NAME

NOTHING = {"cpu": "0", "memory": "0"}  # a Batch pod's requests
BURN = "for each in 1 2 3 4; do while :; do :; done & done; wait"
# Works for 50 ms, twice a second.
BURSTY = """
now() { read now idle < /proc/uptime; now=${now%.*}${now#*.}; }
while :; do now; end=$((now + 5)); while [ $now -lt $end ]; do now; done; sleep 0.45; done
"""
MIB = 2**20
PROTECTED = {"koordinator.sh/memoryQOS": '{"policy": "auto"}'}


@pytest.fixture(scope="module", autouse=True)
def release(cluster):
    """With no extender, as all share the host's cores."""
    cluster.kubectl("uncordon", "tiny")
    cluster.kubectl("delete", "deployments", "--all", "--cascade=foreground", f"--namespace={SHOP}")
    values = f"image.repository={REPOSITORY},replicas=0,{VALUES}"
    cluster.shell(f"helm upgrade --install {NAME} deploy/chart {IN_OURS} --set {values}")


def bursty(name, **settings):
    size = {"cpu": "300m", "memory": "32Mi"}
    return pod(name, BURSTY, size, size, annotations={"koordinator.sh/cpuBurst": json.dumps(settings)})


def throttled_periods(cgroups, seconds=30):
    """In the container, and in its pod."""

    def so_far():
        return [sum(one.stat(file)["nr_throttled"] for file in ("cpu.stat", "../cpu.stat")) for one in cgroups]

    before = so_far()
    time.sleep(seconds)
    return [now - then for now, then in zip(so_far(), before, strict=True)]


def test_a_bursty_container_is_throttled_in_at_most_half_as_many_periods(cluster):
    pods = [bursty(one.lower(), policy=one) for one in ("cpuBurstOnly", "cfsQuotaBurstOnly", "misspelt")]
    with running_pods(cluster, *pods) as cgroups:
        off = throttled_periods(cgroups)
        with running_agent(cluster) as agent:
            time.sleep(20)
            on = throttled_periods(cgroups)
            status = cluster.guests["tiny"].run(f"grep VmHWM /proc/$(head -1 {agent.container}/cgroup.procs)/status")
        left = {one.read(file) for one in cgroups for file in ("cpu.max", "../cpu.max", "cpu.max.burst")}
    print(f"throttled periods: {off} with it off, {on} with it on; the agent's {status}")
    assert min(off) >= 20
    assert [2 * with_it <= without for with_it, without in zip(on, off, strict=True)] == [True, True, False]
    assert left == {"30000 100000", "0"}
    assert int(status.split()[1]) * 1024 < 60e6


def test_a_limit_can_be_cut_in_place_and_a_busy_node_takes_the_quota_back(cluster):
    def quota():
        return int(web.read("cpu.max").split()[0])

    def status():
        return pods_of(cluster, "web")[0]["status"]

    with running_pods(cluster, bursty("web", policy="auto", cpuBurstPercent=100)) as (web,), running_agent(cluster):
        cluster.until(lambda: quota() > 30_000 and web.read("cpu.max.burst") == "30000")
        size = {"cpu": "100m", "memory": "32Mi"}
        cut = {"spec": {"containers": [{"name": "main", "resources": {"requests": size, "limits": size}}]}}
        began = time.monotonic()
        cluster.kubectl("patch", "pod/web", f"--namespace={SHOP}", "--subresource=resize", "--patch", json.dumps(cut))
        cluster.until(lambda: status()["containerStatuses"][0]["resources"]["limits"] == size)
        print(f"the cut took {time.monotonic() - began:.0f} s")
        cluster.until(lambda: web.read("cpu.max.burst") == "10000" and 20_000 < quota() <= 30_001)
        assert status()["containerStatuses"][0]["restartCount"] == 0
        with running_pods(cluster, pod("busy", BURN, {"cpu": "100m"}, {})):
            cluster.until(lambda: quota() == 10_000)
        cluster.kubectl("annotate", "pod/web", f"--namespace={SHOP}", "koordinator.sh/cpuBurst-")
        cluster.until(lambda: (web.read("cpu.max.burst"), web.read("../cpu.max.burst"), quota()) == ("0", "0", 10_000))


def latencies(address, seconds):
    """Of a client that asks again as soon as it has its answer."""
    found, end = [], time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        with socket.create_connection((address, 8080), timeout=60) as call:
            call.sendall(b"GET /hostname HTTP/1.0\r\n\r\n")
            assert call.makefile().read().split()[-1] == "api"
        found.append(time.monotonic() - began)
    return found


def beside_batch(cluster, batch, turns=8):
    """The share of its throughput that the service keeps, and its p99 alone and beside. The turns even out drift."""
    address, found = pods_of(cluster, "api")[0]["status"]["podIP"], {True: [], False: []}
    with cluster.guests["big"].paused():
        for is_alone in [True, False] * turns:
            batch.freeze(is_alone)
            latencies(address, 3)
            found[is_alone] += latencies(address, 5)
    return len(found[False]) / len(found[True]), *(1000 * quantiles(one, n=100)[-1] for one in found.values())


def test_beside_batch_pods_a_guaranteed_service_keeps_its_throughput(cluster):
    size = {"cpu": "1", "memory": "64Mi"}
    service = pod("api", "exec httpd -f -p 8080 -h /etc", size, size)
    idle = pod("idle", "sleep inf", {"cpu": "950m"}, {})  # the node is fully requested
    with running_pods(cluster, service, idle, pod("batch", BURN, NOTHING, {"cpu": "2"}, BATCH)) as (_, _, batch):
        before = [batch.read(f"../{file}") for file in ("cpu.idle", "cpu.weight", "cpu.max")]
        off = beside_batch(cluster, batch)
        with running_agent(cluster):
            on = beside_batch(cluster, batch)
            used = batch.stat("cpu.stat")["usage_usec"]
            time.sleep(20)
            cores = (batch.stat("cpu.stat")["usage_usec"] - used) / 20e6
        assert [batch.read(f"../{file}") for file in ("cpu.idle", "cpu.weight", "cpu.max")] == before
    for name, (kept, alone, beside) in {"off": off, "on": on}.items():
        print(f"{name}: keeps {kept:.1%} of its throughput; p99 {beside:.1f} ms, and {alone:.1f} ms alone")
    print(f"beside the idle service, Batch gets {cores:.2f} of 2 cores")
    assert off[0] < 0.9 <= on[0]
    assert cores > 0.65  # half of what the threshold leaves; an emulated node takes much for itself


def under_pressure(cluster):
    """The MiB of its file that the service keeps in memory, and those that are reclaimed from the Batch pod."""
    reads = "truncate -s {size} /data/file; "
    service = reads.format(size="200M") + "cat /data/file /data/file > /dev/null; sleep inf"
    hog = reads.format(size="1500M") + "while :; do cat /data/file > /dev/null; done"
    pods = (
        pod("db", service, {"cpu": "100m", "memory": "256Mi"}, {"memory": "512Mi"}, annotations=PROTECTED),
        pod("batch", hog, NOTHING, {"cpu": "1", "memory": "2Gi"}, BATCH),
    )
    for one in pods:
        one["spec"]["volumes"] = [{"name": "data", "emptyDir": {}}]
        one["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    with running_pods(cluster, pods[0]) as (db,):
        cluster.until(lambda: db.stat("memory.stat")["file"] >= 200 * MIB)
        with running_pods(cluster, pods[1]) as (batch,):
            time.sleep(120)
            return db.stat("memory.stat")["file"] // MIB, batch.stat("memory.stat")["pgsteal"] * 4096 // MIB


def test_under_memory_pressure_a_service_keeps_its_pages_and_the_batch_pod_gives_way(cluster):
    tiny = cluster.guests["tiny"]
    tiny.run("mkdir -p /ballast; mount -t tmpfs -o size=3G tmpfs /ballast; fallocate -l 2200M /ballast/file")
    try:
        off = under_pressure(cluster)
        with running_agent(cluster):
            on = under_pressure(cluster)
    finally:
        tiny.run("umount /ballast")
    print(f"of 200 MiB, the service keeps {off[0]} with it off and {on[0]} with it on, when Batch gives up {on[1]}")
    assert off[0] < 100 and on[0] >= 190 and on[1] > 200

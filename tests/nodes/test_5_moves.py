"""A client calls a Service with one replica all the time, while that is moved and then drained."""

import socket
from collections import Counter

from tests.nodes import workloads
from tests.nodes.images import REPOSITORY
from tests.nodes.release import IN_OURS, ON_BIG, leader
from tests.nodes.workloads import SHOP, deployment, running
from tests.support import build
from tests.support.background import Background
from tests.support.chart import NAME

API = {"app": "api"}
VALUES = f"replicas=1,{ON_BIG},config.rebalance.assistDrains.enabled=true"


class Client(Background):
    """It reaches the Service through a node's kube-proxy."""

    pause = 0.2

    def __init__(self, address):
        super().__init__()
        self._address, self.answers = address, Counter()

    def step(self):
        try:
            with socket.create_connection((self._address, 80), timeout=60) as call:
                call.sendall(b"GET /hostname HTTP/1.0\r\n\r\n")
                self.answers[call.makefile().read().split()[-1]] += 1
        except (OSError, IndexError):
            self.answers["failed"] += 1


def api():
    """Like any app that is to lose no request, it serves on while kube-proxy learns that it is going."""
    made = deployment("api", 1, "exec httpd -f -p 8080 -h /etc", schedulerName=NAME, terminationGracePeriodSeconds=40)
    (container,) = made["spec"]["template"]["spec"]["containers"]
    container["readinessProbe"] = {"tcpSocket": {"port": 8080}, "timeoutSeconds": 30}
    container["lifecycle"] = {"preStop": {"sleep": {"seconds": 30}}}
    return made


def test_no_request_fails_through_a_return_to_an_earlier_unit_and_a_drain(cluster):
    workloads.remove(cluster, "kept", "web")
    returns = "config.rebalance.enabled=true,config.rebalance.interval=10s"
    returns += ",config.rebalance.returnToEarlierUnit.enabled=true,config.rebalance.returnToEarlierUnit.roomFor=10s"
    cluster.shell(
        f"helm install {NAME} deploy/chart {IN_OURS} --set 'image.repository={REPOSITORY},{VALUES},{returns}'"
    )
    cluster.until(lambda: leader(cluster))
    on = [{"nodeSelector": {"kubernetes.io/hostname": name}} for name in ("tiny", "big")]
    budget = build.keeping("api", API, 1) | {"status": None}
    service = build.service("api", API) | {"spec": {"selector": API, "ports": [{"port": 80, "targetPort": 8080}]}}
    cluster.apply(SHOP, build.policy(on[1], name="api", selector=API), budget, service)
    assert workloads.start(cluster, api()) == {"big": 1}
    (address,) = (one["spec"]["clusterIP"] for one in cluster.items("services", f"--namespace={SHOP}"))

    def is_only_on(node):
        pods = cluster.items("pods", f"--namespace={SHOP}", "--selector=app=api")
        return len(pods) == 1 and running(cluster, "api") == {node: 1}

    probe = Client(address)
    cluster.until(lambda: probe.step() or probe.answers.keys() - {"failed"})
    with Client(address) as client:
        cluster.apply(SHOP, build.policy(*on, name="api", selector=API))
        cluster.until(lambda: is_only_on("tiny"))
        cluster.kubectl("drain", "tiny", "--timeout=15m")
        cluster.until(lambda: is_only_on("big"))
    print(client.answers)
    assert (client.answers["failed"], len(+client.answers)) == (0, 3)

"""Two real nodes under a whole control plane, which runs on the host's processor, as a managed one runs elsewhere."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.image.buildah import output_of
from tests.nodes.disk import disk
from tests.nodes.guest import BRIDGE, Guest, Machine
from tests.nodes.metrics_server import start_metrics_server
from tests.support.control_plane import ControlPlane
from tests.support.processes import ROOT, Process, program, until

BIG = Machine("big", "192.168.77.11", "10.244.1.0/24", "4G")
TINY = Machine("tiny", "192.168.77.12", "10.244.2.0/29", "4G")
MACHINES = BIG, TINY
IPS_OF_TINY = 5
PATIENCE = 900  # seconds; an emulated processor is tens of times slower than its host
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "systemd",
    "resolvConf": "",
    "clusterDNS": ["10.96.0.10"],  # nothing asks it, but each pod would get a warning
    "localStorageCapacityIsolation": False,
    "volumeStatsAggPeriod": "1h",
    "syncFrequency": "10m",
    "imageGCHighThresholdPercent": 100,  # no image could be pulled again
}
_KUBE_PROXY = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "clientConnection": {"kubeconfig": "/etc/kubernetes/kubelet.conf"},
    "clusterCIDR": "10.244.0.0/16",
    "conntrack": {"maxPerCore": 0},
}


def is_ready(one):
    return any((each["type"], each["status"]) == ("Ready", "True") for each in one["status"].get("conditions", ()))


class Cluster(ControlPlane):
    address = "192.168.77.1"

    def other_flags(self):
        certificate, key = self.certificate("front-proxy")
        return {
            "endpoint-reconciler-type": "lease",
            "disable-admission-plugins": "",
            "enable-priority-and-fairness": "true",
            "kubelet-preferred-address-types": "InternalIP",
            "client-ca-file": self.ca_file,
            "proxy-client-cert-file": certificate,
            "proxy-client-key-file": key,
            "requestheader-client-ca-file": self.ca_file,
            "requestheader-allowed-names": "front-proxy",
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        }

    def _start(self):
        self._make_network()
        self.guests = {one.name: self.enter_context(Guest(self.folder, disk(), one)) for one in MACHINES}
        super()._start()
        common = f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"
        controllers = [f"--root-ca-file={self.ca_file}", "--node-monitor-grace-period=10m"]
        self.enter_context(Process(self.folder, [program("kube-controller-manager"), *common, *controllers]))
        self.enter_context(Process(self.folder, [program("kube-scheduler"), *common]))
        for machine in MACHINES:
            self._join(machine)
        until(lambda: all(map(is_ready, self.items("nodes"))), PATIENCE, lambda: self.kubectl("describe", "nodes"))
        start_metrics_server(self)
        (self.folder / "deploy").symlink_to(ROOT / "deploy")

    def _make_network(self):
        assert os.getpid() == 1, "run `make test-nodes`, which makes the network namespace"
        steps = ["link set lo up", f"link add {BRIDGE} up type bridge", f"address add {self.address}/24 dev {BRIDGE}"]
        steps += [f"route add 10.96.0.0/24 via {BIG.address}"]  # its kube-proxy takes the API server to the webhook
        steps += [f"route add {one.pod_cidr} via {one.address}" for one in MACHINES]
        for step in steps:
            output_of("ip", *step.split())

    def _join(self, machine):
        spec = {"podCIDR": machine.pod_cidr, "podCIDRs": [machine.pod_cidr]}
        self.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": machine.name}, "spec": spec})
        files = {"kubelet.yaml": json.dumps(_KUBELET), "kube-proxy.yaml": json.dumps(_KUBE_PROXY)}
        files["ca.pem"] = self.ca_file.read_text()
        files["kubelet.conf"] = self.kubeconfig.read_text().replace(str(self.ca_file), "ca.pem")
        script = ["mkdir -p /etc/kubernetes"]
        script += [f"cat > /etc/kubernetes/{name} <<'END'\n{text}\nEND" for name, text in files.items()]
        script += [f"ip route add {other.pod_cidr} via {other.address}" for other in MACHINES if other != machine]
        script += [f"ip route add default via {self.address}", "systemctl start kubelet kube-proxy"]
        guest = self.guests[machine.name]
        guest.wait_for(guest.has_booted, PATIENCE).run("\n".join(script))

    def shell(self, script):
        """As a user would type it in a checkout. Returns what it prints."""
        folders = [Path(one).parent for one in (sys.executable, program("kubectl"), program("helm"))]
        environment = {"PATH": os.pathsep.join(map(str, [*folders, os.environ["PATH"]])), "HOME": str(self.folder)}
        environment |= {"KUBECONFIG": str(self.kubeconfig), "COLUMNS": "400"}
        options = {"cwd": self.folder, "env": environment, "capture_output": True, "text": True}
        result = subprocess.run(["bash", "-ec", script], timeout=2 * PATIENCE, **options)
        assert result.returncode == 0, result.stdout + result.stderr + self.state()
        return result.stdout

    def items(self, kinds, *flags):
        return json.loads(self.kubectl("get", kinds, "--output=json", *flags))["items"]

    def apply(self, namespace, *manifests):
        moved = [one | {"metadata": one["metadata"] | {"namespace": namespace}} for one in manifests]
        self.kubectl("apply", "--filename=-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": moved}))

    def state(self):
        warnings = self.kubectl("events", "--all-namespaces", "--types=Warning")
        return self.kubectl("get", "pods", "--all-namespaces", "--output=wide") + warnings[-4000:]

    def until(self, check):
        return until(check, PATIENCE, self.state, pause=2)

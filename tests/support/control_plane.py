"""A real etcd, kube-apiserver, kube-scheduler and kube-controller-manager, on loopback. No pod ever starts."""

import json
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import trustme
import urllib3
import yaml

from tests.support import build
from tests.support.processes import ROOT, Process, free_port, program, status_of, until, write_yaml

ADMIN_TOKEN = "admin-token-5f1c"
POLICY_CRD = yaml.safe_load((ROOT / "deploy/chart/crds/resourcepolicies.yaml").read_text())
CLUSTER_POLICY_CRD = yaml.safe_load((ROOT / "deploy/chart/crds/clusterresourcepolicies.yaml").read_text())
DATASET_CRD = build.crd("data.fluid.io", "v1alpha1", "Dataset", "datasets")
API_SERVICE_IP = "10.96.0.1"
AUDITED = "audited"  # a namespace, whose service accounts' calls are logged
PODS = "/api/v1/namespaces/default/pods"
_CLUSTER_POLICIES = "/apis/scheduler-extender.local/v1alpha1/clusterresourcepolicies"
_PROFILES = "/apis/autoscaling.alibabacloud.com/v1alpha1/recommendationprofiles"
_CLUSTER_SCOPED = (
    "Node",
    "CSINode",
    "StorageClass",
    "NodeMetric",
    "Namespace",
    "PersistentVolume",
    "CustomResourceDefinition",
    "APIService",
)
_CLUSTER_SCOPED += ("PriorityClass", "ClusterRole", "ClusterRoleBinding", "MutatingWebhookConfiguration")
_CLUSTER_SCOPED += ("NodePool", "NodeClaim", "KWOKNodeClass", "CiliumNode", "DeviceClass", "ClusterResourcePolicy")
_CLUSTER_SCOPED += ("RecommendationProfile",)


def collection_of(manifest):
    kind, version = manifest["kind"], manifest["apiVersion"]
    plural = kind.lower() + "es" if kind.endswith("s") else kind.lower().replace("policy", "policie") + "s"
    namespace = "" if kind in _CLUSTER_SCOPED else f"/namespaces/{manifest['metadata'].get('namespace', 'default')}"
    return f"/{'apis' if '/' in version else 'api'}/{version}{namespace}/{plural}"


def path_of(manifest):
    return f"{collection_of(manifest)}/{manifest['metadata']['name']}"


class ControlPlane(ExitStack):
    address = "127.0.0.1"

    def __init__(self, folder, **environment):
        super().__init__()
        self.folder = folder
        self._environment = environment  # of etcd and the API server
        self.authority = trustme.CA()
        self.ca_file = folder / "ca.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        self.cert_file, self.key_file = self.certificate("server")
        self.tls = ssl.create_default_context(cafile=self.ca_file)
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        self.http = urllib3.PoolManager(maxsize=16, retries=False, timeout=120, ssl_context=self.tls, headers=headers)
        self.url = f"https://{self.address}:{free_port()}"
        self.kubeconfig = self.write_kubeconfig("admin", {"token": ADMIN_TOKEN})

    def certificate(self, name):
        issued = self.authority.issue_cert(self.address, "localhost", API_SERVICE_IP, common_name=name)
        issued.cert_chain_pems[0].write_to_path(self.folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(self.folder / f"{name}.key")
        return self.folder / f"{name}.crt", self.folder / f"{name}.key"

    def write_kubeconfig(self, name, user, url=None):
        cluster = {"server": url or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        return write_yaml(self.folder / f"{name}.kubeconfig", config)

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self):
        folder, clients, peers = self.folder, *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = [program("etcd"), f"--data-dir={folder}/etcd", f"--initial-cluster=default={peers}"]
        etcd += [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
        etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
        self.enter_context(Process(folder, etcd, ETCD_UNSAFE_NO_FSYNC="true", **self._environment))
        (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,admin,system:masters\n")
        rule = {"level": "Metadata", "userGroups": [f"system:serviceaccounts:{AUDITED}"]}
        audit_policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}
        flags = {
            "audit-policy-file": write_yaml(folder / "audit.yaml", audit_policy),
            "audit-log-path": folder / "audit.log",
            "etcd-servers": clients,
            "tls-cert-file": self.cert_file,
            "tls-private-key-file": self.key_file,
            "cert-dir": folder,
            "secure-port": self.url.rpartition(":")[2],
            "bind-address": self.address,
            "advertise-address": self.address,
            "endpoint-reconciler-type": "none",
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-key-file": self.key_file,
            "service-account-signing-key-file": self.key_file,
            "service-account-issuer": "https://127.0.0.1",
            "service-cluster-ip-range": "10.96.0.0/24",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            "enable-priority-and-fairness": "false",
            "delete-collection-workers": 8,
        } | self.other_flags()
        command = [program("kube-apiserver"), *(f"--{flag}={value}" for flag, value in flags.items())]
        self.api_server = self.enter_context(Process(folder, command, **self._environment))
        self.wait_for_api()

    def other_flags(self):
        return {}

    def wait_for_api(self):
        paths = "/readyz", "/api/v1/namespaces/default"
        self.api_server.wait_for(lambda: all(status_of(self.url + path, self.http) == 200 for path in paths))

    def call(self, method, path, body=None, allow=()):
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = self.http.headers | {"Content-Type": content_type}
        response = self.http.request(method, self.url + path, body=body and json.dumps(body), headers=headers)
        assert response.status < 300 or response.status in allow, response.data
        return response.json() if response.status < 300 else None

    def create(self, *manifests):
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(lambda one: self.call("POST", collection_of(one), one), manifests))

    def get(self, manifest):
        return self.call("GET", path_of(manifest), allow=[404])

    def patch(self, manifest, change, subresource=""):
        return self.call("PATCH", path_of(manifest) + subresource, change, allow=[404])

    def delete(self, manifest):
        self.call("DELETE", path_of(manifest), allow=[404])

    def kubectl(self, *arguments, text=None):
        flags = f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/kubectl"
        result = subprocess.run([program("kubectl"), *flags, *arguments], input=text, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(self, crd):
        def is_established():
            conditions = self.get(crd).get("status", {}).get("conditions") or []
            return any((one["type"], one["status"]) == ("Established", "True") for one in conditions)

        self.call("POST", collection_of(crd), crd, allow=[409])
        until(is_established)

    def uninstall(self, crd):
        self.delete(crd)
        until(lambda: not self.get(crd))

    def pods(self, prefix=""):
        found = self.call("GET", PODS)["items"]
        return [
            pod | {"apiVersion": "v1", "kind": "Pod"} for pod in found if pod["metadata"]["name"].startswith(prefix)
        ]

    def events(self, reason):
        return self.call("GET", f"/api/v1/namespaces/default/events?fieldSelector=reason={reason}")["items"]

    def audited_writes(self):
        """The names of the objects."""
        calls = [json.loads(line) for line in (self.folder / "audit.log").read_text().splitlines()]
        assert calls
        return {one["objectRef"].get("name") for one in calls if one["verb"] not in ("get", "list", "watch")}

    def start_pods(self, prefix=""):
        """Do the kubelet's part for the bound pods."""
        for pod in self.pods(prefix):
            if pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                ready = {"type": "Ready", "status": "True", "lastTransitionTime": build.stamp(time.time() - 1)}
                status = {"phase": "Running", "conditions": [*pod["status"].get("conditions", []), ready]}
                self.patch(pod, {"status": status}, "/status")

    def scheduler(self, config, *flags, wrapper=()):
        file = write_yaml(self.folder / f"scheduler-{time.monotonic_ns()}.yaml", config)
        return Process(
            self.folder, [*wrapper, program("kube-scheduler"), f"--config={file}", "--secure-port=0", *flags]
        )

    def controller_manager(self, controllers="deployment,replicaset,statefulset,daemonset,job,disruption"):
        flags = [f"--controllers={controllers}", "--leader-elect=false", "--secure-port=0"]
        flags += [f"--kubeconfig={self.kubeconfig}", "--kube-api-qps=200"]
        return Process(self.folder, [program("kube-controller-manager"), *flags])

    def clear(self):
        namespaced = {
            "/apis/apps/v1": ["deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions"],
            "/apis/batch/v1": ["jobs"],
            "/apis/autoscaling/v2": ["horizontalpodautoscalers"],
            "/apis/autoscaling.alibabacloud.com/v1alpha1": ["recommendations"],
            "/apis/policy/v1": ["poddisruptionbudgets"],
            "/apis/coordination.k8s.io/v1": ["leases"],
            "/apis/scheduling.alibabacloud.com/v1alpha1": ["resourcepolicies"],
            "/apis/data.fluid.io/v1alpha1": ["datasets"],
            "/api/v1": ["pods", "persistentvolumeclaims", "events"],
        }
        label = "scheduler-extender/config"  # by which `explain` would find these configs
        for one in self.call("GET", f"/api/v1/configmaps?labelSelector={label}")["items"]:
            self.patch(one | {"apiVersion": "v1", "kind": "ConfigMap"}, {"metadata": {"labels": {label: None}}})
        # The API server would put its own back at any moment of the next test.
        ours = "/api/v1/namespaces/default/services?fieldSelector=metadata.name!=kubernetes"
        for one in self.call("GET", ours)["items"]:
            self.delete(one | {"apiVersion": "v1", "kind": "Service"})
        paths = [f"{api}/namespaces/default/{plural}" for api, plurals in namespaced.items() for plural in plurals]
        for path in [*paths, "/api/v1/nodes", "/api/v1/persistentvolumes", _CLUSTER_POLICIES, _PROFILES]:
            self.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}, allow=[404])

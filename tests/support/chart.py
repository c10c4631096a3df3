"""The Helm chart, rendered or installed. Run as a module, it renews its generated files and prints the manifests."""

import base64
import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

from tests.support.chart_permissions import permissions_file
from tests.support.chart_schema import values_schema
from tests.support.cluster_crd import cluster_crd
from tests.support.processes import ROOT, program

CHART = ROOT / "deploy/chart"
SCHEMA = CHART / "values.schema.json"
PERMISSIONS = CHART / "files/permissions.yaml"
NAME = "scheduler-extender"


def helm(*arguments, values=None, check=True):
    command = [program("helm"), *map(str, arguments), *(["--values=-"] if values else [])]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=120)
    assert not check or result.returncode == 0, result.stderr
    return result


def rendered(*arguments, values=None):
    return [document for document in yaml.safe_load_all(helm("template", *arguments, values=values).stdout) if document]


def render(*flags, **values):
    """Without the hooks."""
    return rendered(NAME, CHART, f"--namespace={NAME}", "--no-hooks", *flags, values=values)


def only(kind, manifests):
    (found,) = (manifest for manifest in manifests if manifest["kind"] == kind)
    return found


def config_files(manifests):
    (found,) = (one["data"] for one in manifests if "extender.yaml" in one.get("data", {}))
    return {name: yaml.safe_load(text) for name, text in found.items()}


def extender_config(**config):
    """As the chart writes it, but for any scheduler's name, and any namespace."""
    written = config_files(render(config=config))["extender.yaml"]
    del written["schedulerName"], written["autoscaling"]["namespace"]
    return written


def on_loopback(registration, port, ca_file):
    """The API server would otherwise dial the Service's cluster IP."""
    bundle = base64.b64encode(ca_file.read_bytes()).decode()

    def moved(hook):
        url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
        return hook | {"clientConfig": {"url": url, "caBundle": bundle}}

    return registration | {"webhooks": list(map(moved, registration["webhooks"]))}


@cache
def without_registration(chart, folder):
    """A copy of a chart that Helm can install here: it registers no webhook, which would point at a cluster IP."""
    copy = shutil.copytree(chart, Path(tempfile.mkdtemp(dir=folder)) / "chart")
    template = copy / "templates/webhook.yaml"
    rest, _ = template.read_text().split("---\napiVersion: admissionregistration.k8s.io/v1\n")
    template.write_text(rest + "{{- end }}\n")
    assert not any("WebhookConfiguration" in one.read_text() for one in (copy / "templates").iterdir())
    return copy


def plain_manifests():
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME}}
    # The webhook needs a private key, which a published file cannot hold.
    manifests = render("--include-crds", "--kube-version=v1.34.3", webhook={"enabled": False})
    only("Deployment", manifests)["spec"]["template"]["metadata"].pop("annotations")  # Helm's checksum
    manifests.sort(key=lambda one: (one["kind"] == "Deployment", one["kind"], one["metadata"]["name"]))

    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag, value, style=None):
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    head = "# Made from deploy/chart by `make manifests`. Set both images before you apply it.\n"
    return head + yaml.dump_all([namespace, *manifests], Dumper=Dumper, sort_keys=False, width=120)


class Release:
    """Installed by Helm in a namespace of its name.

    No pod of it runs, so tests start its programs by hand, no webhook is registered, and Helm is told to skip hooks.
    """

    def __init__(self, plane, name, *flags, is_findable=False, chart=CHART, **values):
        self.plane, self.name = plane, name
        self._flags = f"--namespace={name}", f"--kubeconfig={plane.kubeconfig}"
        values = {"fullnameOverride": name, "replicas": 0} | values
        self._install(chart, flags, values)
        self._read_back()
        if not is_findable:  # or `explain` and `snapshot` would take up its config in the same test
            labels = {"scheduler-extender/config": None}
            plane.call("PATCH", f"/api/v1/namespaces/{name}/configmaps/{name}", {"metadata": {"labels": labels}})
        self.kubeconfig = plane.write_kubeconfig(name, {"token": self.token()})

    def _install(self, chart, flags, values):
        chart = without_registration(chart, self.plane.folder)
        flags = "--create-namespace", "--no-hooks", *self._flags, *flags
        self.notes = helm("install", self.name, chart, *flags, values=values).stdout

    def _read_back(self):
        self.files = self.plane.call("GET", f"/api/v1/namespaces/{self.name}/configmaps/{self.name}")["data"]
        self.deployment = self.plane.call("GET", f"/apis/apps/v1/namespaces/{self.name}/deployments/{self.name}")

    def upgrade(self, *flags, reuse="--reuse-values"):
        chart = without_registration(CHART, self.plane.folder)
        self.notes = helm("upgrade", self.name, chart, reuse, "--no-hooks", *self._flags, *flags).stdout
        self._read_back()

    def hooks(self):
        """Those that the last install or upgrade left with Helm."""
        return [one for one in yaml.safe_load_all(helm("get", "hooks", self.name, *self._flags).stdout) if one]

    def secret(self, name):
        data = self.plane.call("GET", f"/api/v1/namespaces/{self.name}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def token(self, **spec):
        path = f"/api/v1/namespaces/{self.name}/serviceaccounts/{self.name}/token"
        return self.plane.call("POST", path, {"spec": spec})["status"]["token"]

    def scheduler_config(self, url):
        config = yaml.safe_load(self.files["scheduler.yaml"])
        config["clientConnection"]["kubeconfig"] = str(self.kubeconfig)
        config["extenders"][0]["urlPrefix"] = url
        return config

    def extender_arguments(self):
        """The container's, but for the addresses, which would reach beyond loopback and collide, and the webhook."""
        file = self.plane.folder / f"{self.name}-extender.yaml"
        file.write_text(self.files["extender.yaml"])
        arguments = self.deployment["spec"]["template"]["spec"]["containers"][0]["args"][1:]
        kept = [one for one in arguments if "listen=" not in one and not one.startswith("--webhook-")]
        return [one.replace("/etc/scheduler-extender/extender.yaml", str(file)) for one in kept]

    def uninstall(self):
        helm("uninstall", self.name, "--no-hooks", *self._flags)


class WebhookRelease(Release):
    """Made without Helm, with the rights of its hooks, and with webhooks that a test can register on loopback."""

    def _install(self, chart, flags, values):
        self.manifests = rendered(self.name, chart, *self._flags, *flags, values=values)
        self._registration = only("MutatingWebhookConfiguration", self.manifests)
        restricted = {"name": self.name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted})
        left_out = "MutatingWebhookConfiguration", "Job", "FlowSchema"  # this plane has no priority and fairness
        self.plane.create(*(one for one in self.manifests if one["kind"] not in left_out))

    def registration(self, port):
        return on_loopback(self._registration, port, self.plane.ca_file)


if __name__ == "__main__":
    SCHEMA.write_text(values_schema(SCHEMA.read_text()))
    PERMISSIONS.write_text(permissions_file())
    (CHART / "crds/clusterresourcepolicies.yaml").write_text(
        cluster_crd((CHART / "crds/resourcepolicies.yaml").read_text())
    )
    print(plain_manifests(), end="")

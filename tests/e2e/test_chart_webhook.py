"""Which requests the API server sends to the chart's webhooks."""

from aiohttp import web

from tests.support.build import pod
from tests.support.chart import NAME, on_loopback, only, render
from tests.support.processes import until
from tests.support.servers import Server

UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


class Recorder(Server):
    """Fails each call, so a write that succeeds also shows that the webhook fails open."""

    def __init__(self, plane):
        super().__init__(plane)
        self.paths = []

    async def handle(self, request):
        self.paths.append(request.path)
        return web.Response(status=400)

    def calls_for(self, *call):
        self.paths.clear()
        self.plane.call(*call)
        return self.paths.copy()


def test_it_sees_our_pods_anywhere_and_any_pod_in_a_labelled_namespace_once(plane, rig):
    recorder = rig.enter_context(Recorder(plane))

    def register(*flags):
        found = only("MutatingWebhookConfiguration", render(*flags))
        plane.delete(found)
        plane.create(on_loopback(found, recorder.port, plane.ca_file))
        return found

    def calls(namespace, scheduler, labels=None):
        manifest = pod("p", labels, meta={"namespace": namespace}, schedulerName=scheduler)
        return len(recorder.calls_for("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", manifest))

    def status_calls(name, **spec):
        plane.create(pod(name, **spec))
        return recorder.calls_for("PATCH", f"/api/v1/namespaces/default/pods/{name}/status", {"status": UNSCHEDULABLE})

    for name, value in (("opted-in", "true"), ("opted-out", "false")):
        labels = {"scheduler-extender/enabled": value}
        plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    rig.callback(plane.delete, register())
    until(lambda: calls("default", NAME))
    schedulers = NAME, f"{NAME}-sampled", f"{NAME}-2", "default-scheduler"
    for namespace in ("default", "kube-system", "opted-out"):
        assert [calls(namespace, one) for one in schedulers] == [1, 1, 0, 0]
    assert [calls("opted-in", one) for one in schedulers] == [1, 1, 1, 1]
    assert [calls(one, NAME, {"scheduler-extender/ignore": "true"}) for one in ("default", "opted-in")] == [0, 0]
    steered = {"meta": {"annotations": {"scheduler-extender/steered": "true"}}}
    assert status_calls("ours", schedulerName=f"{NAME}-sampled", **steered) == ["/mutate-status"]
    assert status_calls("theirs", **steered) == status_calls("bound", schedulerName=NAME, on="a", **steered) == []
    # Or a webhook that cannot be reached would cost kube-scheduler a second for each pod that fits nowhere.
    assert status_calls("plain", schedulerName=NAME) == []
    path, hidden = "/api/v1/namespaces/default/pods/plain/status", [{"type": "PodScheduled", "reason": "AwaitingNode"}]
    assert recorder.calls_for("PATCH", f"{path}?dryRun=All", {"status": UNSCHEDULABLE}) == ["/mutate-status"]
    assert recorder.calls_for("PATCH", path, {"status": {"conditions": hidden}}) == []
    assert recorder.calls_for("PATCH", path, {"status": UNSCHEDULABLE}) == ["/mutate-status"]

    register("--kube-version=v1.33.5-gke.1080000")
    until(lambda: [calls(one, NAME) for one in ("kube-system", "default", "opted-in")] == [0, 1, 1])


def test_its_port_is_one_that_the_api_server_can_reach(need):
    need("helm")

    def port(*flags, **values):
        container = only("Deployment", render(*flags, **values))["spec"]["template"]["spec"]["containers"][0]
        (found,) = (one["containerPort"] for one in container["ports"] if one["name"] == "webhook")
        assert f"--webhook-listen=:{found}" in container["args"]
        return found

    gke = "--api-versions=networking.gke.io/v1"
    assert [port(), port(gke), port(gke, hostNetwork=True), port(gke, webhook={"port": 9443})] == [
        8443,
        10250,
        8443,  # the kubelet has 10250
        9443,
    ]

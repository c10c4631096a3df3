"""The mutating webhooks: one for new pods, and one for their status. They admit everything, whatever goes wrong."""

import base64
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import orjson
from aiohttp import web

from extender import metrics
from extender.features.autoscaling.scale_up.waiting import stays_hidden
from extender.kube import objects
from extender.kube.convert import convert
from extender.kube.pods import FIELD_MANAGER
from extender.server import wire
from extender.server.new_pods import Json, patch_for
from extender.server.routes import Trouble
from extender.state.cluster import Cluster
from extender.state.pods.pods import AWAITING_NODE, PROBE, reduce_pod

log = logging.getLogger(__name__)


class _Options(objects.Struct):
    field_manager: str = ""


class _Request(objects.Struct):
    uid: str
    namespace: str = ""
    operation: str = "CREATE"
    object: Any = None
    old_object: Any = None
    dry_run: bool | None = None
    options: _Options | None = None


class _Review(objects.Struct):
    request: _Request


def _for_new_pod(cluster: Cluster, review: _Request) -> list[Json]:
    match review.object:
        case {"metadata": {"labels": dict(labels)}} if review.dry_run and PROBE in labels:
            return [{"op": "add", "path": "/metadata/labels", "value": labels | {PROBE: "answered"}}]
    return patch_for(cluster, review.namespace, review.object) if review.operation == "CREATE" else []


def _for_status(cluster: Cluster, review: _Request) -> list[Json]:
    """Changing the reason after kube-scheduler's write would be too late: the autoscaler looks at the same moment."""
    if not cluster.autoscalers.are_steered or review.operation != "UPDATE":
        return []
    source = convert(review.object, objects.Pod)
    if not (pod := reduce_pod(source)).is_unschedulable:
        return []
    if review.options and review.options.field_manager == FIELD_MANAGER:
        hides = bool(review.dry_run)  # the leader's probe; its real writes stand
    else:
        hides = stays_hidden(cluster, pod, reduce_pod(convert(review.old_object or {}, objects.Pod)), time.time())
    index = [one.type for one in source.status.conditions].index("PodScheduled")
    return [{"op": "replace", "path": f"/status/conditions/{index}/reason", "value": AWAITING_NODE}] if hides else []


async def _mutate(changes: Callable[[_Request], list[Json]], trouble: Trouble, request: web.Request) -> web.Response:
    try:
        wire.check_size(raw := await request.read(), "AdmissionReview")
        with wire.reading("AdmissionReview"):
            review = msgspec.json.decode(raw, type=_Review).request
    except wire.BadRequest as error:
        return web.Response(status=error.status, text=str(error))
    answer: Json = {"uid": review.uid, "allowed": True}
    fault = trouble()
    try:
        if not fault and (patch := changes(review)):
            answer |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}
    except (ValueError, KeyError) as error:
        fault = f"cannot read the pod: {error}"
    if fault:
        log.warning("a pod in %s is admitted unchanged: %s", review.namespace, fault)
        answer["warnings"] = [f"scheduler-extender left this pod unchanged: {fault}"]
    metrics.ADMISSIONS.labels("failed" if fault else "patched" if "patch" in answer else "unchanged").inc()
    body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer}
    return web.Response(body=orjson.dumps(body), content_type="application/json")


def admission_app(cluster: Cluster, trouble: Trouble) -> web.Application:
    app = web.Application(client_max_size=wire.MAX_OBJECT_BYTES)
    for path, changes in (("/mutate", _for_new_pod), ("/mutate-status", _for_status)):
        app.router.add_post(path, partial(_mutate, partial(changes, cluster), trouble))
    return app

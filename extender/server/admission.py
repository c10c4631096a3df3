"""The mutating webhooks, for new pods and for their status. They admit everything, whatever goes wrong."""

import base64
import logging
from collections.abc import Callable
from functools import partial

import msgspec
import orjson
from aiohttp import web

from extender.features.feature import AdmissionRequest, Features
from extender.kube import objects
from extender.kube.objects import Json
from extender.server import metrics, wire
from extender.server.new_pods import patch_for
from extender.server.routes import NotReadyReason
from extender.state import Cluster
from extender.state.pods.pods import PROBE

log = logging.getLogger(__name__)


class _Review(objects.Struct):
    request: AdmissionRequest


def _for_new_pod(cluster: Cluster, review: AdmissionRequest) -> list[Json]:
    match review.object:
        case {"metadata": {"labels": dict(labels)}} if review.dry_run and PROBE in labels:
            return [{"op": "add", "path": "/metadata/labels", "value": labels | {PROBE: "answered"}}]
    return patch_for(cluster, review.namespace, review.object) if review.operation == "CREATE" else []


def _for_batch_pod(cluster: Cluster, review: AdmissionRequest) -> list[Json]:
    is_new = review.operation == "CREATE"
    return patch_for(cluster, review.namespace, review.object, only_if_batch=True) if is_new else []


def _for_status(cluster: Cluster, review: AdmissionRequest) -> list[Json]:
    features = cluster[Features] if review.operation == "UPDATE" else ()
    return [change for feature in features for change in feature.mutate_status(review)]


async def _mutate(
    changes: Callable[[AdmissionRequest], list[Json]], not_ready_reason: NotReadyReason, request: web.Request
) -> web.Response:
    try:
        wire.check_size(raw := await request.read(), "AdmissionReview")
        with wire.reading("AdmissionReview"):
            review = msgspec.json.decode(raw, type=_Review).request
    except wire.BadRequest as error:
        return web.Response(status=error.status, text=str(error))
    except ConnectionError as error:  # the API server has given up waiting
        return web.Response(status=400, text=str(error))
    answer: Json = {"uid": review.uid, "allowed": True}
    problem = not_ready_reason()
    try:
        if not problem and (patch := changes(review)):
            answer |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}
    except (ValueError, KeyError) as error:
        problem = f"cannot read the pod: {error}"
    if problem:
        log.warning("a pod in %s is admitted unchanged: %s", review.namespace, problem)
        answer["warnings"] = [f"scheduler-extender left this pod unchanged: {problem}"]
    metrics.ADMISSIONS.labels("failed" if problem else "patched" if "patch" in answer else "unchanged").inc()
    body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer}
    return web.Response(body=orjson.dumps(body), content_type="application/json")


def admission_app(cluster: Cluster, not_ready_reason: NotReadyReason) -> web.Application:
    app = web.Application(client_max_size=wire.MAX_OBJECT_BYTES)
    routes = {"/mutate": _for_new_pod, "/mutate-batch": _for_batch_pod, "/mutate-status": _for_status}
    for path, changes in routes.items():
        app.router.add_post(path, partial(_mutate, partial(changes, cluster), not_ready_reason))
    return app

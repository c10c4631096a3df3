"""The bind verb's work: check the limits, mark the pod, bind it, and settle its claim."""

import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from extender.cluster.claims import Claim, Stage
from extender.cluster.pods import PREVIOUS_LABELS, Pod, reduce_pod
from extender.cluster.policy import Seat, as_bound, wanted_marks
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.pods import node_of, pod_binding, pod_patch
from extender.kube.resources import PODS
from extender.placement.placer import NoRoom, Placer
from extender.server.wire import Binding


class Binder:
    def __init__(self, placer: Placer, client: Client | None) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._client = client

    async def bind(self, binding: Binding) -> str:
        """Returns what went wrong, or nothing."""
        cluster, uid = self._cluster, binding.pod_uid
        try:
            pod = await self._find(binding)
            claim = cluster.claims.open.get(uid)
            if claim and claim.stage is Stage.BINDING:
                return "an earlier binding of this pod is still in doubt"
            if node := cluster.nodes.names[claim.rows[0]] if claim and claim.stage is Stage.BOUND else pod.node:
                return "" if node == binding.node else f"the pod is already bound to {node}"
            claim = self._placer.reserve(pod, binding.node, time.time())
            if self._client:
                await self._bind_in_api(self._client, claim, binding.node)
            else:
                cluster.set_pod(as_bound(pod, binding.node, claim.seat, time.time()), time.time())
        except NoRoom as reason:
            return f"{binding.node} can no longer take the pod: {reason}"
        except (ApiError, LookupError, ValueError) as error:
            return str(error)
        return ""

    async def _find(self, binding: Binding) -> Pod:
        """After a restart we have no claim, and our watch may not have shown the pod yet."""
        claim, pod = self._cluster.claims.open.get(binding.pod_uid), self._cluster.pods.get(binding.pod_uid)
        if claim:
            pod = claim.pod
        elif pod is None and self._client:
            pod = reduce_pod(await self._client.get(PODS.at(binding.pod_namespace, binding.pod_name), objects.Pod))
        if pod is None or (pod.uid, pod.key) != (
            binding.pod_uid,
            f"{binding.pod_namespace}/{binding.pod_name}",
        ):
            raise LookupError(f"there is no pod {binding.pod_namespace}/{binding.pod_name} with UID {binding.pod_uid}")
        return pod

    async def _bind_in_api(self, client: Client, claim: Claim, node: str) -> None:
        pod, seat, claims = claim.pod, claim.seat, self._cluster.claims
        previous = _previous_labels(pod, seat) if seat else {}
        was_sent = False
        try:
            if seat:  # a binding can carry annotations, but no labels
                await _set_labels(client, pod, previous | seat.unit.labels, msgspec.json.encode(previous).decode())
            was_sent = True
            await client.send(*pod_binding(pod, node, _annotations(pod, seat) if seat else {}))
        except ApiError as error:
            # With no clear answer it may have landed. If asking fails too, the claim stays until we can ask.
            in_doubt = was_sent and not error.is_definite
            if not in_doubt or await node_of(client, pod) != node:
                if claims.open.get(pod.uid) is claim:
                    claims.release(pod.uid)
                with suppress(ApiError):
                    await _set_labels(client, pod, previous, None)
                raise
        claims.confirm(claim)


def _annotations(pod: Pod, seat: Seat) -> dict[str, str]:
    marks = seat.unit.pod_annotations | wanted_marks(pod, seat).as_annotations()
    return {key: value for key, value in marks.items() if value is not None}


def _previous_labels(pod: Pod, seat: Seat) -> dict[str, str | None]:
    """The pod's own values for the labels that this binding sets, or that one cut short has set."""
    previous = {key: pod.labels.get(key) for key in seat.unit.labels}
    if pod.pending and pod.pending.previous_labels:
        with suppress(ValueError):
            noted = msgspec.json.decode(pod.pending.previous_labels, type=dict[str, str | None])
            previous |= {key: noted[key] for unit in seat.policy.spec.units for key in unit.labels if key in noted}
    return previous


async def _set_labels(client: Client, pod: Pod, labels: Mapping[str, str | None], previous: str | None) -> None:
    """What they replace is noted in the same write, as we may die before the binding."""
    if labels:
        await client.send(*pod_patch(pod, labels=labels, annotations={PREVIOUS_LABELS: previous}))

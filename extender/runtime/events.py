"""Kubernetes events on pods, for what their owners would want to know."""

import logging
import time
import uuid
from collections.abc import Hashable

from cachetools import TTLCache

from extender.kube.client import Write
from extender.kube.objects import timestamp
from extender.kube.pods import PodIdentity
from extender.kube.resources import EVENTS
from extender.runtime.writes import WriteQueue

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 600
_MAX_BACKLOG = 5000  # of one namespace
_Notes = dict[str, str] | None  # an event's annotations


class Events:
    def __init__(self, writes: WriteQueue | None) -> None:
        self._writes = writes
        self._recent: TTLCache[tuple[str, str, Hashable], bool] = TTLCache(20_000, _REPEAT_SECONDS)

    def record(
        self, pod: PodIdentity, kind: str, reason: str, message: str, notes: _Notes = None, news: Hashable = None
    ) -> None:
        """A pod is not given the same reason again for a while, unless the `news` is other."""
        if (pod.uid, reason, news) in self._recent:
            return
        self._recent[pod.uid, reason, news] = True
        if self._writes is None:
            log.warning("%s/%s: %s: %s", pod.namespace, pod.name, reason, message)
        elif self._writes.backlog_of(pod.namespace) < _MAX_BACKLOG:
            now = timestamp(time.time())
            subject = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
            event = {
                "metadata": {"name": f"{pod.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}", "annotations": notes},
                "involvedObject": {"apiVersion": "v1", "kind": "Pod", **subject},
                "type": kind,
                "reason": reason,
                "message": message,
                "source": {"component": "scheduler-extender"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            write = Write("create", EVENTS.at(pod.namespace), event)
            self._writes.add("event", f"{pod.namespace}/{pod.uid}/{reason}", write)

"""Kubernetes events on pods and nodes, for what their owners would want to know."""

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
        subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        self._record(subject, kind, reason, message, notes, news)

    def record_on_node(self, name: str, kind: str, reason: str, message: str, news: Hashable = None) -> None:
        """With its name for a UID, as the kubelet does."""
        self._record({"kind": "Node", "name": name, "uid": name}, kind, reason, message, None, news)

    def _record(
        self, subject: dict[str, str], kind: str, reason: str, message: str, notes: _Notes, news: Hashable
    ) -> None:
        namespace, name, uid = subject.get("namespace", "default"), subject["name"], subject["uid"]
        if (uid, reason, news) in self._recent:
            return
        self._recent[uid, reason, news] = True
        if self._writes is None:
            log.warning("%s/%s: %s: %s", namespace, name, reason, message)
        elif self._writes.backlog_of(namespace) < _MAX_BACKLOG:
            now = timestamp(time.time())
            event = {
                "metadata": {"name": f"{name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}", "annotations": notes},
                "involvedObject": {"apiVersion": "v1", **subject},
                "type": kind,
                "reason": reason,
                "message": message,
                "source": {"component": "scheduler-extender"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            write = Write("create", EVENTS.at(namespace), event)
            self._writes.add("event", f"{namespace}/{uid}/{reason}", write)

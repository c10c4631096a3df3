"""Which replica acts: the one beside the leading kube-scheduler, or the one that wins a Lease of our own."""

import asyncio
import logging
import math
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from extender.kube.client import ApiError, Client, ignoring
from extender.kube.objects import Lease, LeaseSpec, epoch
from extender.kube.resources import LEASES

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_LEASE_SECONDS = 15
_TRUSTED_SHARE = 0.8  # of a lease's duration, so that we stop before another can start
_HANDOVER_SECONDS = 2  # for the next leader's watch to show our last bindings


def _term_of(spec: LeaseSpec) -> str:
    """The same for as long as nobody else has led."""
    return f"{spec.holder_identity} since {spec.acquire_time}"


class Follower:
    """Leads while the Lease is renewed under our host name, and so by our own clock."""

    def __init__(self, client: Client, namespace: str, name: str, hostname: str) -> None:
        self._client = client
        self._address = LEASES.at(namespace, name)
        self._hostname = hostname
        self._lease: Lease | None = None
        self._changed_at = self._leads_until = -math.inf
        self._term = ""

    def term(self) -> str | None:
        """Names our unbroken spell in the lead. None while we cannot show that we lead."""
        return self._term if time.monotonic() < self._leads_until else None

    def standing(self) -> str:
        """For a person who wonders why we do not lead."""
        holder = self._lease.spec.holder_identity if self._lease else None
        lease = f"the Lease {self._address.namespace}/{self._address.name}"
        return f"{self._hostname} does not hold {lease}, which was last seen with {holder or 'no holder'}"

    async def confirm(self, term: str) -> bool:
        """Asks the API server, as a Lease can be given up before its time. Raises ApiError."""
        lease = await self._client.get(self._address, Lease)
        return _term_of(lease.spec) == term == self.term()

    async def run(self) -> None:
        problem = ""
        while True:
            started = time.monotonic()
            try:
                await self._step()
                problem = ""
            except ApiError as error:
                if error.status != 409 and str(error) != problem:
                    log.warning("%s", error)
                problem = str(error)
            await asyncio.sleep(max(started + _POLL_SECONDS - time.monotonic(), 0))

    async def _observe(self) -> Lease | None:
        with ignoring(404):
            lease = await self._client.get(self._address, Lease)
            if self._lease is None or lease.spec != self._lease.spec:
                self._changed_at = time.monotonic()
            self._lease = lease
            return lease
        return None

    async def _step(self) -> None:
        lease = await self._observe()
        # kube-scheduler's identity is "<host name>_<random>".
        if lease is None or (lease.spec.holder_identity or "").partition("_")[0] != self._hostname:
            self._leads_until = -math.inf
            return
        renewed_at = self._changed_at
        if lease.spec.renew_time:  # the answer may be old news, as after a pause
            age = time.time() - epoch(lease.spec.renew_time)
            renewed_at = min(renewed_at, time.monotonic() - age)
        self._term = _term_of(lease.spec)
        self._leads_until = renewed_at + lease.spec.lease_duration_seconds * _TRUSTED_SHARE


class Elector(Follower):
    """Competes for the Lease. The API server's version check lets one writer win."""

    def __init__(self, client: Client, namespace: str, name: str, hostname: str) -> None:
        super().__init__(client, namespace, name, hostname)
        self._identity = f"{hostname}_{uuid.uuid4()}"

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            if self.term():
                self._leads_until = -math.inf
                with suppress(ApiError, TimeoutError):
                    await asyncio.wait_for(self._hand_over(), 2)

    async def _hand_over(self) -> None:
        lease = await self._observe()
        if lease and lease.spec.holder_identity == self._identity:
            await self._write(lease, _HANDOVER_SECONDS)

    async def _step(self) -> None:
        started = time.monotonic()
        lease = await self._observe()
        last_seen = self._lease.spec if self._lease else LeaseSpec()  # a deleted Lease may still be trusted
        if last_seen.holder_identity not in (None, "", self._identity):
            self._leads_until = -math.inf
            if started < self._changed_at + last_seen.lease_duration_seconds:
                return
        renewed_at = time.monotonic()
        self._term = _term_of(await self._write(lease, _LEASE_SECONDS))
        self._leads_until = renewed_at + _LEASE_SECONDS * _TRUSTED_SHARE

    async def _write(self, lease: Lease | None, seconds: int) -> LeaseSpec:
        now = datetime.fromtimestamp(time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        acquired = lease.spec.acquire_time if lease and lease.spec.holder_identity == self._identity else now
        spec = LeaseSpec(self._identity, seconds, acquired)
        written = msgspec.to_builtins(spec) | {"leaseDurationSeconds": seconds, "renewTime": now}
        body: dict[str, Any] = {"metadata": {"name": self._address.name}, "spec": written}
        if lease:
            body["metadata"]["resourceVersion"] = lease.metadata.resource_version
            await self._client.send("update", self._address, body)
        else:
            await self._client.send("create", self._address._replace(name=""), body)
        return spec

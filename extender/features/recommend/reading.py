"""What the controller and the tools both read from the cluster."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from extender.features.recommend.objects import HPAS, Hpa
from extender.kube.client import Client
from extender.kube.resources import Address
from extender.runtime.pacing import in_slices
from extender.state import Workload

T = TypeVar("T")
ScaledOn = dict[Workload, set[tuple[str, str]]]


async def readable(client: Client, address: Address, kind: type[T]) -> AsyncIterator[T]:
    """A page at a time, without the objects that are not of this form. Raises ApiError."""
    async for page in client.pages(address):
        async for raw in in_slices(page.items or ()):
            with suppress(ValueError, RecursionError):
                yield msgspec.json.decode(raw, type=kind)


def scaled_by(hpas: Iterable[Hpa]) -> ScaledOn:
    found: ScaledOn = {}
    for hpa in hpas:
        found.setdefault(hpa.workload, set()).update(hpa.scales_on())
    return found


async def scaled_on(client: Client) -> ScaledOn:
    found: ScaledOn = {}
    async for hpa in readable(client, HPAS.at(), Hpa):  # one by one, as there may be thousands
        found.setdefault(hpa.workload, set()).update(hpa.scales_on())
    return found

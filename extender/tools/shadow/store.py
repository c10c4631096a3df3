"""Keeps the ledger in a ConfigMap, so that the summary outlasts the process."""

import asyncio
import zlib
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec

from extender.base.problems import Problems
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import CONFIG_MAPS
from extender.runtime.pacing import paced
from extender.runtime.tasks import keep_running
from extender.tools.shadow.ledger import Ledger, Saved, shortened

KEY, DAMAGED_KEY = "summary.json.gz", "damaged.json.gz"
MOST_BYTES = 400_000  # so that both keys fit in a ConfigMap's MiB
_MOST_EXPANDED = 16 * 2**20
_GZIP = 31  # as zlib's wbits
_INTERVAL = 15
_TRIES = 3
_LAST_SAVE_SECONDS = 5


class _ConfigMap(objects.Object):
    binary_data: dict[str, bytes] = {}


def packed(saved: Saved) -> bytes:
    while True:
        content = zlib.compress(msgspec.json.encode(saved), wbits=_GZIP)
        if len(content) <= MOST_BYTES or len(saved.by_workload) <= 2:
            return content
        saved = shortened(saved, len(saved.by_workload) // 2)


def unpacked(content: bytes) -> Saved:
    """Raises ValueError."""
    inflater = zlib.decompressobj(_GZIP)
    try:
        text = inflater.decompress(content, _MOST_EXPANDED)
        if not inflater.eof:
            raise ValueError("it is cut short, or too large")
        return msgspec.json.decode(text, type=Saved)
    except (zlib.error, RecursionError) as error:
        raise ValueError(str(error)) from None


class Store:
    def __init__(self, client: Client, namespace: str, name: str, ledger: Ledger, problems: Problems) -> None:
        self._client = client
        self._address = CONFIG_MAPS.at(namespace, name)
        self._key = f"{namespace}/{name}"
        self._ledger = ledger
        self._problems = problems
        self._known: bytes | None = None  # the content that the ledger has taken in, or has given

    @asynccontextmanager
    async def keeping(self) -> AsyncIterator[None]:
        task = asyncio.create_task(keep_running("summary", partial(paced, self.save, _INTERVAL)))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            with suppress(TimeoutError):
                await asyncio.wait_for(self.save(), _LAST_SAVE_SECONDS)

    async def save(self) -> None:
        """Takes in what another process has saved, too. After a fault, the ledger still has all."""
        problem = ""
        for _ in range(_TRIES):
            try:
                await self._exchange()
                problem = ""
                break
            except ApiError as error:
                problem = f"the summary is not saved, so a restart would lose what is new in it: {error}"
                if error.status != 409:
                    break
        self._problems.note(CONFIG_MAPS.kind, self._key, problem)

    async def _exchange(self) -> None:
        found, ledger = await self._client.get(self._address, _ConfigMap), self._ledger
        content, changes = found.binary_data.get(KEY), dict[str, bytes]()
        if content and content != self._known:
            try:
                theirs = unpacked(content)
            except ValueError as error:
                problem = f"it could not be read ({error}), so the summary goes on from what this process has"
                self._problems.note(CONFIG_MAPS.kind, f"{self._key}, key {KEY}", problem)
                if len(content) <= MOST_BYTES:
                    changes[DAMAGED_KEY] = content
            else:
                if theirs.writer != ledger.writer:  # otherwise only the answer to our patch was lost
                    ledger.go_on_from(theirs)
                self._known = content
        if content and content == self._known and not ledger.has_news:
            return
        saved = ledger.to_save()
        changes[KEY] = await asyncio.to_thread(packed, saved)
        patch = {
            "metadata": {"resourceVersion": found.metadata.resource_version},
            "binaryData": {key: b64encode(value).decode() for key, value in changes.items()},
        }
        await self._client.send("patch", self._address, patch)
        self._known = changes[KEY]
        ledger.note_saved(saved)

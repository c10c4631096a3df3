"""Addresses, TLS with certificates that can be replaced on disk, and serving an application."""

import asyncio
import ipaddress
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from aiohttp import web

from extender.base.errors import InputError

log = logging.getLogger(__name__)

_CERTIFICATE_POLL_SECONDS = 1
_SHUTDOWN_SECONDS = 5


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        host, colon, port = text.rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 2**16) or "/" in host:
            raise InputError(f"{flag}: expected HOST:PORT, such as 127.0.0.1:8888, got {text!r}")
        return cls(host.strip("[]"), int(port))

    @property
    def is_loopback(self) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    client_ca: Path | None = None

    def contents(self) -> list[bytes]:
        return [path.read_bytes() for path in (self.certificate, self.key, self.client_ca) if path]

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        if self.client_ca:
            context.load_verify_locations(self.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


async def _follow_files(tls: Tls, listening: ssl.SSLContext, loaded: list[bytes]) -> None:
    current = listening
    listening.sni_callback = lambda connection, _name, _context: setattr(connection, "context", current)
    while True:
        await asyncio.sleep(_CERTIFICATE_POLL_SECONDS)
        try:
            if (contents := tls.contents()) != loaded:
                loaded = contents
                current = tls.context()
                log.info("reloaded %s", tls.certificate)
        except OSError as error:  # such as a new certificate whose key is not there yet
            log.warning("keeping the previous certificate: %s: %s", tls.certificate, error)


@asynccontextmanager
async def listening(app: web.Application, address: Address, tls: Tls | None = None) -> AsyncIterator[str]:
    """Yields the URL. On exit, requests under way get a few seconds to finish."""
    async with AsyncExitStack() as stack:
        context = None
        if tls:
            try:
                loaded, context = tls.contents(), tls.context()
            except OSError as error:
                raise InputError(f"cannot load the certificate {tls.certificate} and its key: {error}") from None
            stack.callback(asyncio.create_task(_follow_files(tls, context, loaded)).cancel)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS / 2)  # it waits twice
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=context, backlog=1024).start()
        except OSError as error:
            raise InputError(f"cannot listen on {address}: {error.strerror}") from None
        yield f"{'https' if tls else 'http'}://{Address(address.host, runner.addresses[0][1])}"

"""Broken objects: each is logged once, and counted until it is mended or removed."""

import logging

log = logging.getLogger(__name__)


class Problems(dict[tuple[str, str], str]):
    def note(self, kind: str, key: str, fault: str) -> None:
        """Record what is wrong with an object now. An empty `fault` clears it."""
        if not fault:
            self.pop((kind, key), None)
        elif self.get((kind, key)) != fault:
            self[kind, key] = fault
            log.warning("%s %s: %s", kind, key, fault)

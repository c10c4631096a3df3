"""Broken objects: each is logged once, and counted until it is mended or removed."""

import logging

log = logging.getLogger(__name__)


class Problems(dict[tuple[str, str], str]):
    def note(self, kind: str, key: str, error: str) -> None:
        """Record what is wrong with an object now. An empty `error` clears it."""
        if not error:
            self.pop((kind, key), None)
        elif self.get((kind, key)) != error:
            self[kind, key] = error
            log.warning("%s %s: %s", kind, key, error)

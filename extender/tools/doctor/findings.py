"""What the doctor finds, and how it spells a command."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import msgspec

CHART = "deploy/chart"
_NAMED = 3


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"  # it may well be meant
    UNCHECKED = "unchecked"
    PROBLEM = "problem"


class Finding(msgspec.Struct):
    check: str
    level: Level
    text: str
    command: str | None = None  # fixes it, or shows the cause where no command can


class Report(msgspec.Struct):
    problems: int
    unchecked: int
    findings: list[Finding]

    @classmethod
    def of(cls, findings: list[Finding]) -> "Report":
        levels = [one.level for one in findings]
        return cls(levels.count(Level.PROBLEM), levels.count(Level.UNCHECKED), findings)


@dataclass(frozen=True)
class Shell:
    """Its commands reach the cluster that the doctor has read."""

    kubeconfig: Path | None = None
    context: str | None = None
    launcher: tuple[str, ...] = ("extender",)
    own_flags: tuple[str, ...] = ()  # for `extender`

    def _flags(self, for_context: str = "--context") -> list[str]:
        flags = {"--kubeconfig": self.kubeconfig and self.kubeconfig.absolute(), for_context: self.context}
        return [f"{flag}={value}" for flag, value in flags.items() if value]

    def kubectl(self, *words: str) -> str:
        return shlex.join(["kubectl", *words, *self._flags()])

    def helm(self, *words: str) -> str:
        return shlex.join(["helm", *words, *self._flags("--kube-context")])

    def explain(self, pod_key: str) -> str:
        return shlex.join([*self.launcher, "explain", *self._flags(), *self.own_flags, "--", pod_key])


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")

"""The cgroups under kubepods. All of the agent's writes are here, and each can be taken back.

What a file held before is noted in an extended attribute of its cgroup. That outlasts the agent, and ends with the pod.
"""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

_RECORD = "user.scheduler-extender"
_KUBEPODS = "kubepods.slice", "kubepods", "*/kubepods", "*.slice/*-kubepods.slice"  # the last two with a cgroupRoot
_POD = re.compile(r"pod([0-9a-f_-]{32,36})(\.slice)?$")
_CONTAINER = re.compile(r"(?:cri-containerd-|crio-|docker-)?([0-9a-f]{64})(\.scope)?")
_WEIGHT_AFTER_IDLE = "100"
GONE = errno.ENOENT, errno.ENODEV


class Unservable(Exception):
    """The node lacks something that the agent cannot do without."""


class _Change(NamedTuple):
    original: str
    ours: tuple[str, ...]  # the last two values, as the agent may have died between its note and its write


@dataclass(frozen=True)
class Cgroup:
    path: Path

    def read(self, file: str) -> str:
        with open(f"{self.path}/{file}", "rb", buffering=0) as opened:
            return opened.read().decode().strip()

    def _write(self, file: str, value: str) -> None:
        with open(os.open(self.path / file, os.O_WRONLY | os.O_TRUNC), "wb", buffering=0) as opened:
            opened.write(value.encode())

    def has(self, file: str) -> bool:
        return (self.path / file).exists()

    def children(self) -> list["Cgroup"]:
        with suppress(FileNotFoundError), os.scandir(self.path) as entries:
            return [Cgroup(Path(one.path)) for one in entries if one.is_dir(follow_symlinks=False)]
        return []

    def containers(self) -> dict[str, "Cgroup"]:
        """Of a pod, by their IDs."""
        return {found[1]: one for one in self.children() if (found := _CONTAINER.fullmatch(one.path.name))}

    def changes(self) -> dict[str, _Change]:
        try:
            return msgspec.json.decode(os.getxattr(self.path, _RECORD), type=dict[str, _Change])
        except OSError as error:
            if error.errno != errno.ENODATA:
                raise
            return {}

    def original(self, file: str) -> str:
        """What the file would hold without us. A value that is not ours is the kubelet's latest."""
        value, change = self.read(file), self.changes().get(file)
        return change.original if change and value in change.ours else value

    def hold(self, wanted: Mapping[str, str]) -> None:
        """Gives the files these values, and any others that we have changed their own again."""
        before, now = self.changes(), {file: self.read(file) for file in wanted}
        due = {file: value for file, value in wanted.items() if now[file] != value}
        noted = before | {file: _Change(self.original(file), (now[file], value)) for file, value in due.items()}
        if "cpu.idle" in due:  # the kernel forgets the weight of an idle cgroup
            noted["cpu.weight"] = _Change(self.read("cpu.weight"), (_WEIGHT_AFTER_IDLE,))
        self._note(before, noted)
        kept = {*wanted, *["cpu.weight"] * ("cpu.idle" in wanted)}
        for file in sorted(noted.keys() - kept):  # by name, so cpu.idle comes before cpu.weight
            if self.read(file) in noted[file].ours:
                self._write(file, noted[file].original)
        for file, value in due.items():
            self._write(file, value)
        settled = {file: change._replace(ours=change.ours[-1:]) for file, change in noted.items() if file in kept}
        self._note(noted, settled)

    def _note(self, before: dict[str, _Change], changes: dict[str, _Change]) -> None:
        if changes and changes != before:
            os.setxattr(self.path, _RECORD, msgspec.json.encode(changes))
        elif before and not changes:
            os.removexattr(self.path, _RECORD)

    def tree(self) -> Iterator["Cgroup"]:
        yield self
        for child in self.children():
            yield from child.tree()


Plan = dict[Cgroup, dict[str, str]]  # the value for each file


class Kubepods:
    def __init__(self, mount: Path) -> None:
        """Raises Unservable."""
        self.node = Cgroup(mount)
        if not self.node.has("cgroup.controllers"):
            raise Unservable(f"{mount} is not cgroup v2" if mount.is_dir() else f"{mount} is no folder")
        if (path := next((found for pattern in _KUBEPODS for found in mount.glob(pattern)), None)) is None:
            raise Unservable(f"{mount} has no kubepods cgroup")
        self.root, self._changed = Cgroup(path), set[Cgroup]()
        if not os.access(path, os.W_OK):
            raise Unservable(f"{path} may not be written")
        try:
            self.root.changes()
        except OSError as error:
            raise Unservable(f"its cgroups take no notes, for which Linux 5.7 is needed: {error}") from None
        for cgroup in self.root.tree():
            with suppress(OSError):
                self._changed.update([cgroup] * bool(cgroup.changes()))

    def pods(self) -> dict[str, Cgroup]:
        """By UID. Guaranteed pods are at the top, and the others under their QoS class."""
        top = self.root.children()
        below = [pod for one in top if not _POD.search(one.path.name) for pod in one.children()]
        return {found[1].replace("_", "-"): one for one in top + below if (found := _POD.search(one.path.name))}

    def ancestors(self, pod: Cgroup) -> list[Cgroup]:
        return [Cgroup(path) for path in pod.path.parents if path.is_relative_to(self.root.path)]

    def carry_out(self, plan: Plan) -> list[str]:
        """Whatever the plan leaves out is restored. Returns what failed."""
        failures, cgroups, self._changed = [], self._changed | plan.keys(), set(plan)
        for cgroup in cgroups:
            assert cgroup.path.is_relative_to(self.root.path)
            try:
                cgroup.hold(plan.get(cgroup, {}))
            except OSError as error:
                if error.errno not in GONE:
                    self._changed.add(cgroup)
                    failures.append(f"{cgroup.path} cannot be changed: {error.strerror}")
        return failures

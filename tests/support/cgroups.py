"""A node's cgroups as plain files. They keep none of the kernel's rules, which `tests/nodes` meets."""

import hashlib
import uuid

UNTOUCHED = {"cpu.max.burst": "0", "cpu.idle": "0", "cpu.weight": "39", "cpu.max": "max 100000", "memory.max": "max"}
UNTOUCHED |= {"memory.min": "0", "memory.low": "0", "memory.high": "max", "memory.current": str(2**30)}


class CgroupTree:
    def __init__(self, mount, driver="systemd"):
        self.mount, self._is_systemd, self._used = mount, driver == "systemd", {}
        self.kubepods = self._make(mount / ("kubepods.slice" if self._is_systemd else "kubepods"))
        self.burstable = self._make(self.kubepods / ("kubepods-burstable.slice" if self._is_systemd else "burstable"))
        self._make(mount, {"cgroup.controllers": "cpu memory"})

    def _make(self, path, files=None):
        path.mkdir(parents=True, exist_ok=True)
        for name, value in (UNTOUCHED | (files or {})).items():
            (path / name).write_text(value)
        self.spend(path, 0)
        return path

    def start(self, manifest, quota="100000", memory="max", *, is_guaranteed=False):
        """Gives the pod its status. Returns its container's cgroup."""
        uid = manifest["metadata"].setdefault("uid", str(uuid.uuid4()))
        name, files = hashlib.sha256(uid.encode()).hexdigest(), {"cpu.max": f"{quota} 100000", "memory.max": memory}
        parent = self.kubepods if is_guaranteed else self.burstable
        in_slice = f"{parent.stem}-pod{uid.replace('-', '_')}.slice"
        pod = self._make(parent / (in_slice if self._is_systemd else f"pod{uid}"), files)
        status = {"name": "main", "containerID": f"containerd://{name}", "image": "example", "imageID": ""}
        manifest["status"] = {"containerStatuses": [status]}
        return self._make(pod / (f"cri-containerd-{name}.scope" if self._is_systemd else name), files)

    def spend(self, path, core_seconds, throttled=0):
        used, periods = self._used.get(path, (0, 0))
        used, periods = self._used[path] = used + int(core_seconds * 1e6), periods + throttled
        (path / "cpu.stat").write_text(f"usage_usec {used}\nnr_throttled {periods}\n")

    def contents(self):
        return {file: file.read_text() for file in self.mount.rglob("*") if file.is_file() and file.name != "cpu.stat"}

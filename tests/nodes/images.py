"""The images that the nodes hold when they boot, as they can reach no registry."""

import subprocess
import tomllib
from pathlib import Path

from tests.image.buildah import Buildah, output_of
from tests.nodes.cache import cached
from tests.support.processes import ROOT, program

REPOSITORY = "example.com/scheduler-extender"  # as in the README
LAST_RELEASE_COMMIT = "63c4f73"
BUSYBOX = "docker.io/library/busybox:static"
_PAUSE = "registry.k8s.io/pause:3.10"
_ARCHIVE = "image.tar"


def archives(guest_root):
    busybox, scheduler = guest_root / "usr/bin/busybox", Path(program("kube-scheduler"))
    version = output_of(scheduler, "--version").split()[-1]
    sources = [ROOT / name for name in ("Dockerfile", "pyproject.toml", "uv.lock", "extender")]
    folders = [
        _of_one_program("pause", _PAUSE, busybox, '["busybox", "sleep", "inf"]'),
        _of_one_program("busybox", BUSYBOX, busybox, '["busybox"]'),
        _of_one_program("kube-scheduler", f"registry.k8s.io/kube-scheduler:{version}", scheduler, "[]", guest_root),
        cached("extender", sources, lambda folder: _from_dockerfile(ROOT, folder)),
        cached("last-release", [LAST_RELEASE_COMMIT], _of_last_release),
    ]
    return [folder / _ARCHIVE for folder in folders]


def _of_one_program(name, tag, file, entry_point, loader_from=None):
    def build(folder):
        with Buildah(folder / "buildah") as buildah:
            container = buildah("from", "scratch")
            buildah("copy", container, file, "/bin/")
            if loader_from:  # conda-forge's programs link no library, and still name the loader
                buildah("copy", container, loader_from / "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "/lib64/")
            buildah("config", "--env=PATH=/bin", "--user=65535:65535", f"--entrypoint={entry_point}", container)
            buildah("commit", "--quiet", container, f"docker-archive:{folder / _ARCHIVE}:{tag}")

    return cached(name, [tag, file, entry_point, str(bool(loader_from))], build)


def _from_dockerfile(checkout, folder):
    version = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    with Buildah(folder / "buildah") as buildah:
        buildah("push", buildah.build(checkout), f"docker-archive:{folder / _ARCHIVE}:{REPOSITORY}:{version}")


def _of_last_release(folder):
    (checkout := folder / "checkout").mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", LAST_RELEASE_COMMIT])
    subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
    _from_dockerfile(checkout, folder)

"""Builds the Dockerfile with no daemon and no container registry."""

import json
import os
import shutil
import subprocess

from tests.support.processes import ROOT, TOOLS, installed

# What pip and uv need to reach a private index. The first group names files, which the build must see as well.
AUTHORITIES = ("PIP_CERT", "SSL_CERT_FILE")
INDEXES = ("PIP_INDEX_URL", "PIP_DEFAULT_TIMEOUT", "UV_DEFAULT_INDEX", "UV_HTTP_TIMEOUT")


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"BUILDAH_ISOLATION": "chroot"})
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout.strip()


def debian():
    folder, unfinished = TOOLS / "debian-bookworm", TOOLS / "debian-bookworm.part"
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        output_of("debootstrap", "--variant=minbase", "bookworm", unfinished)
        unfinished.rename(folder)
    return folder


class Buildah:
    """With a store of its own, which is removed afterwards."""

    def __init__(self, folder):
        assert os.geteuid() == 0, "debootstrap and the mounts need root"
        assert shutil.which("buildah") and shutil.which("debootstrap"), "install buildah and debootstrap"
        self.folder = folder
        self.command = ["buildah", "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]

    def __call__(self, *arguments):
        return output_of(*self.command, *arguments)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.folder)

    def base(self):
        """Stands in for python:3.12-slim. It carries the index settings, as `build --env` does not reach a RUN."""
        python = installed("python", "python=3.12", "python-3.12").removesuffix("/bin/python")
        container = self("from", "scratch")
        self("copy", container, debian(), "/")
        self("copy", container, python, "/opt/python")
        for file in {os.environ[name] for name in AUTHORITIES if name in os.environ}:
            self("copy", container, file, file)
        settings = [f"--env={name}={os.environ[name]}" for name in AUTHORITIES + INDEXES if name in os.environ]
        self("config", "--env=PATH=/opt/python/bin:/usr/sbin:/usr/bin", *settings, container)
        return self("commit", "--quiet", "--rm", container, "localhost/base")

    def build(self, checkout=ROOT):
        self("build", "--pull-never", f"--build-arg=BASE={self.base()}", "--tag=localhost/extender", checkout)
        return "localhost/extender"

    def config_of(self, container):
        return json.loads(self("inspect", container))["OCIv1"]["config"]

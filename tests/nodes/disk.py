"""The nodes' disk: Debian 13 with containerd and the CNI plugins, the kubelet, kube-proxy and all images."""

import shutil
from pathlib import Path
from typing import NamedTuple

from tests.image.buildah import output_of
from tests.nodes import images
from tests.nodes.cache import cached
from tests.support.processes import program

_OUR_FILES = Path(__file__).with_name("root")
_PACKAGES = (
    "linux-image-cloud-amd64,tiny-initramfs,systemd,dbus,kmod,iproute2,iptables,conntrack,procps,"
    "containerd,runc,containernetworking-plugins,busybox-static"
)
# With the guest's own containerd, but on the host's processor. It ends with its namespaces.
_IMPORT = """
mount -t proc proc /proc && mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /tmp
containerd > /tmp/log 2>&1 &
for image in /images/*; do ctr --timeout=1h --connect-timeout=1m --namespace=k8s.io images import $image; done
kill $! && wait
"""


class Disk(NamedTuple):
    kernel: Path
    image: Path


def disk():
    debian = cached("debian", [_PACKAGES], _bootstrap) / "root"
    archives = images.archives(debian)
    programs = [Path(program(name)) for name in ("kubelet", "kube-proxy")]
    inputs = [_OUR_FILES, *programs, *(one.parent.name for one in (debian, *archives))]
    folder = cached("disk", inputs, lambda folder: _assemble(debian, programs, archives, folder))
    return Disk(*debian.glob("boot/vmlinuz-*"), folder / "disk.img")


def _bootstrap(folder):
    output_of("mmdebstrap", "--variant=essential", f"--include={_PACKAGES}", "trixie", folder / "root")


def _assemble(debian, programs, archives, folder):
    root = folder / "root"
    output_of("cp", "-a", debian, root)
    shutil.copytree(_OUR_FILES, root, dirs_exist_ok=True)
    for file in programs:
        shutil.copy(file, root / "usr/bin")
    (root / "images").mkdir()
    for archive in archives:
        (root / "images" / archive.parent.name).hardlink_to(archive)
    output_of("unshare", "--mount", "--net", "--pid", "--fork", "chroot", root, "sh", "-ec", _IMPORT)
    shutil.rmtree(root / "images")
    output_of("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, folder / "disk.img", "20G")
    shutil.rmtree(root)

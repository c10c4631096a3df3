"""A node: a virtual machine on the bridge. It writes nothing to the disk that it boots from."""

import socket
import subprocess
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from tests.image.buildah import output_of
from tests.support.processes import Process

BRIDGE = "nodes"
_SHELL_PORT = 23


class Machine(NamedTuple):
    name: str
    address: str
    pod_cidr: str
    memory: str


@cache
def _accelerator(kernel):
    """Some hosts have a /dev/kvm under which no kernel runs. With no disk, one that does soon panics."""
    options = "-nodefaults -display none -no-reboot -accel kvm -cpu max -m 256M -append panic=-1 -kernel"
    with suppress(subprocess.SubprocessError):
        subprocess.run(["qemu-system-x86_64", *options.split(), kernel], capture_output=True, timeout=8, check=True)
        return "kvm"
    return "tcg"


class Guest(Process):
    def __init__(self, folder, disk, machine):
        self.address = machine.address
        output_of("ip", "tuntap", "add", machine.name, "mode", "tap")
        output_of("ip", "link", "set", machine.name, "master", BRIDGE, "up")
        boot = [
            "root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off net.ifnames=0",
            "nokaslr init_on_alloc=0 audit=0 lsm=capability nowatchdog tsc=reliable",  # all for speed
            "init=/usr/lib/systemd/systemd systemd.unit=node.target",
            f"systemd.hostname={machine.name} systemd.setenv=ADDRESS={machine.address}/24",
        ]
        mac = "52:54:" + socket.inet_aton(machine.address).hex(":")
        options = [
            "-nodefaults -display none -serial file:/dev/stdout -snapshot -no-reboot",
            f"-accel {_accelerator(disk.kernel)} -cpu max,la57=off -smp 2 -m {machine.memory}",
            "-device nvme,drive=disk,serial=disk -device virtio-rng-pci",
            f"-netdev tap,id=net,ifname={machine.name},script=no,downscript=no",
            f"-device virtio-net-pci,netdev=net,mac={mac},romfile=",
        ]
        files = ["-kernel", disk.kernel, "-drive", f"file={disk.image},format=raw,if=none,id=disk"]
        command = ["qemu-system-x86_64", *" ".join(options).split(), *files, "-append", " ".join(boot)]
        super().__init__(folder, command, TMPDIR=str(folder))

    def has_booted(self):
        with suppress(OSError):
            return self.run("echo yes") == "yes"

    def run(self, script):
        """As root. Returns what it prints."""
        with socket.create_connection((self.address, _SHELL_PORT), timeout=300) as shell:
            shell.sendall(f"(set -e\n{script}\n) </dev/null; printf '\\n%s' $?; exit\n".encode())
            output, _, status = shell.makefile().read().rpartition("\n")
        assert status == "0", output
        return output.strip()

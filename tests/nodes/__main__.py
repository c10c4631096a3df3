"""Builds what the nodes need, and runs the tests in namespaces of their own. Every process ends with those."""

import os
import platform
import shutil
import sys

from tests.nodes.disk import disk
from tests.nodes.metrics_server import metrics_server
from tests.support.processes import MissingProgram, program

DEBIAN_PACKAGES = {
    "qemu-system-x86_64": "qemu-system-x86",
    "mmdebstrap": "mmdebstrap",
    "debootstrap": "debootstrap",
    "buildah": "buildah",
    "mke2fs": "e2fsprogs",
    "ip": "iproute2",
    "unshare": "util-linux",
    "git": "git",
}

if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
    sys.exit("The nodes are built for Linux on x86-64, and need such a host.")
if missing := [package for name, package in DEBIAN_PACKAGES.items() if not shutil.which(name)]:
    packages = " ".join([*missing, "debian-archive-keyring"])
    sys.exit(f"Programs are missing. On Debian or Ubuntu, run: sudo apt-get install {packages}")
if os.geteuid():
    sys.exit('The namespaces need root. Run: sudo env "PATH=$PATH" make test-nodes')
try:  # now, as nothing can be downloaded from inside
    for name in ("etcd", "kubectl", "helm"):
        program(name)
    metrics_server()
    disk()
except MissingProgram as error:
    sys.exit(str(error))
namespaces = "unshare", "--net", "--pid", "--mount-proc", "--kill-child"
pytest = sys.executable, "-m", "pytest", "-x", "-v", "--durations=0", "--override-ini=testpaths=tests/nodes"
os.execvp("unshare", [*namespaces, *pytest, *sys.argv[1:]])

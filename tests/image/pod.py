"""Does the kubelet's part for the extender's container, from the Deployment that the chart installed."""

import os
import signal
import socket
from pathlib import Path

from tests.support.processes import Process, free_port, status_of

# Not by way of /var/run: that is a link, which buildah's chroot would follow outside the image.
ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"
# `buildah run` has no flag for this. It keeps a file of its own in /run, where only root may write.
# The mounts are in a namespace of their own, and so end with the container.
REMOUNT = 'mount --bind "$0" "$0" && mount --bind "$0/run" "$0/run" && mount -o remount,bind,ro "$0" && exec "$@"'
READ_ONLY = ["unshare", "--mount", "sh", "-c", REMOUNT]


def volume(folder, files, mode=0o755):
    folder.mkdir()
    folder.chmod(mode)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


class Container(Process):
    def __init__(self, folder, buildah, container, release, **environment):
        self.folder, self.buildah, self.container, self.release = folder, buildah, container, release
        self.pod = release.deployment["spec"]["template"]["spec"]
        (self.spec,) = (one for one in self.pod["containers"] if one["name"] == "extender")
        self.ports = {}  # from the chart's to ours
        self.mounts = {}
        self.flags = [*self._security(), *self._volumes(), *self._environment(environment)]
        self.flags += ["--isolation=chroot", "--network=host", f"--hostname={socket.gethostname()}"]
        self._make_mount_points()
        entry_point = self.spec.get("command") or buildah.config_of(container)["Entrypoint"]
        super().__init__(folder, self.command_for(*entry_point, *map(self._on_loopback, self.spec["args"])))

    def command_for(self, *arguments):
        is_read_only = self.spec["securityContext"]["readOnlyRootFilesystem"]
        wrapper = [*READ_ONLY, self.buildah("mount", self.container)] if is_read_only else []
        return [*wrapper, *self.buildah.command, "run", *self.flags, self.container, *arguments]

    def _make_mount_points(self):
        """Ours and buildah's own, while the root can still be written."""
        self.buildah("run", "--user=0", "--network=host", self.container, "mkdir", "-p", ACCOUNT, *self.mounts)
        for name in ("etc/hosts", "etc/hostname", "etc/resolv.conf"):
            Path(self.buildah("mount", self.container), name).touch()

    def _security(self):
        context = self.pod["securityContext"] | self.spec["securityContext"]
        yield f"--user={context['runAsUser']}:{context['runAsGroup']}"
        yield from (f"--cap-drop={name}" for name in context["capabilities"]["drop"])

    def _volumes(self):
        release, sources = self.release, {one["name"]: one for one in self.pod["volumes"]}
        account = {"token": release.token(), "ca.crt": release.plane.ca_file.read_text(), "namespace": release.name}
        yield f"--volume={volume(self.folder / 'account', account)}:{ACCOUNT}:ro"
        for mount in self.spec["volumeMounts"]:
            (kind,) = sources[mount["name"]].keys() - {"name"}
            if kind == "secret":
                contents = release.secret(sources[mount["name"]][kind]["secretName"]), 0o755
            else:
                contents = {"configMap": (release.files, 0o755), "emptyDir": ({}, 0o777)}[kind]
            folder = self.mounts[mount["mountPath"]] = volume(self.folder / mount["name"], *contents)
            yield f"--volume={folder}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"

    def _environment(self, more):
        host, port = self.release.plane.url.removeprefix("https://").split(":")
        values = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
        values |= {one["name"]: one["value"] for one in self.spec.get("env", [])}
        return [f"--env={name}={value}" for name, value in (values | more).items()]

    def _on_loopback(self, argument):
        flag, _, address = argument.partition("=")
        if not flag.endswith("listen"):
            return argument
        port = self.ports[int(address.rpartition(":")[2])] = free_port()
        return f"{flag}=127.0.0.1:{port}"

    def passes(self, probe):
        request = self.spec[probe]["httpGet"]
        named = {one["name"]: one["containerPort"] for one in self.spec["ports"]}
        port = self.ports[named.get(request["port"], request["port"])]
        return status_of(f"http://127.0.0.1:{port}{request['path']}") == 200

    def ready(self):
        """Within the time that the startup probe allows."""
        startup = self.spec["startupProbe"]
        self.wait_for(lambda: self.passes("startupProbe"), startup["periodSeconds"] * startup["failureThreshold"])
        return self.wait_for(lambda: self.passes("readinessProbe"), 600)

    def pid(self):
        """Of the entry point, which buildah runs under helpers of its own."""
        pid = self.popen.pid
        while children := [
            child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]:
            pid = int(children[0])
        return pid

    def stop(self, how=signal.SIGTERM):
        os.kill(self.pid(), how)
        return self.popen.wait(self.pod["terminationGracePeriodSeconds"])

    def kill(self):
        if self.popen.poll() is None:
            self.stop(signal.SIGKILL)

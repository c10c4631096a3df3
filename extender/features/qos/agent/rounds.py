"""One round: what each cgroup of the node should hold now."""

from collections.abc import Iterator
from contextlib import contextmanager

from extender.features.qos.agent.cgroups import GONE, Kubepods, Plan
from extender.features.qos.agent.cpu_burst import Bursts
from extender.features.qos.agent.cpu_qos import fair_share, files_for_batch, files_for_guaranteed
from extender.features.qos.agent.cpu_use import CpuMeter, Use
from extender.features.qos.agent.memory_qos import Protection
from extender.features.qos.agent.pods import Pod
from extender.features.qos.settings import Settings
from extender.kube import objects
from extender.kube.koordinator import BEST_EFFORT
from extender.kube.quantity import amount

_KERNELS = {"cpu.max.burst": "5.14", "cpu.idle": "5.15"}


class Rounds:
    def __init__(self, kubepods: Kubepods) -> None:
        self.kubepods, self._meter = kubepods, CpuMeter()
        self._lacking = [file for file in _KERNELS if not kubepods.root.has(file)]
        self._bursts = Bursts(self._meter, kernel_has_burst="cpu.max.burst" not in self._lacking)
        self._problems: list[str] = []

    @contextmanager
    def _for_one(self, pod: Pod) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._problems += [f"the cgroup of {pod.key} cannot be read: {error}"] * (error.errno not in GONE)

    def run(self, node: objects.Node, pods: list[Pod], settings: Settings, now: float) -> list[str]:
        """Returns what it could not do."""
        self._problems = [f"the kernel has no {file}, which came with Linux {_KERNELS[file]}" for file in self._lacking]
        self._meter.start_round(now)
        failures = self.kubepods.carry_out(self._plan(node, pods, settings))
        return self._problems + failures

    def _plan(self, node: objects.Node, pods: list[Pod], settings: Settings) -> Plan:
        cgroups, batch, plan = self.kubepods.pods(), list[Use](), Plan()
        running = [(pod, cgroups[pod.metadata.uid], pod.qos_class) for pod in pods if pod.metadata.uid in cgroups]
        for pod, cgroup, qos_class in running:
            with self._for_one(pod):
                batch += [self._meter.use_of(cgroup)] if qos_class == BEST_EFFORT else []
        cores = max(amount("cpu", node.status.capacity.get("cpu", 0)), 1) / 1000
        of_services = max(self._meter.use_of(self.kubepods.node).cores - sum(one.cores for one in batch), 0)
        share = fair_share(batch, cores * settings.suppress_percent / 100 - of_services)
        self._bursts.start_round(100 * of_services / cores)
        protection = Protection(amount("memory", node.status.allocatable.get("memory", 0)))
        for pod, cgroup, qos_class in running:
            with self._for_one(pod):
                containers = pod.running_in(cgroup)
                memory = settings.memory_qos(pod, qos_class, is_beside_batch=bool(batch) and qos_class != BEST_EFFORT)
                _add(plan, protection.plan(cgroup, self.kubepods.ancestors(cgroup), containers, memory))
                if pod.is_resizing:  # the kernel takes no quota below a burst, and no weight for an idle cgroup
                    continue
                _add(plan, self._bursts.plan(cgroup, containers, settings.cpu_burst(pod, qos_class)))
                if qos_class == BEST_EFFORT and settings.has_cpu_qos:
                    has_idle = "cpu.idle" not in self._lacking
                    _add(plan, {cgroup: files_for_batch(cgroup, share, kernel_has_idle=has_idle)})
                elif batch and settings.has_cpu_qos and cgroup.path.parent == self.kubepods.root.path:
                    _add(plan, {cgroup: files_for_guaranteed(cgroup)})
        _add(plan, protection.plan_for_ancestors())
        return plan


def _add(plan: Plan, more: Plan) -> None:
    plan |= {cgroup: plan.get(cgroup, {}) | files for cgroup, files in more.items() if files}

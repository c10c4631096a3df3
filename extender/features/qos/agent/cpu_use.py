"""What a cgroup has used of the CPU since the last round, and what it may use."""

from typing import NamedTuple

from extender.features.qos.agent.cgroups import Cgroup


class Use(NamedTuple):
    cores: float = 0.0
    was_throttled: bool = False
    seconds: float = 0.0  # 0 in a cgroup's first round


class _Sample(NamedTuple):
    at: float
    microseconds: int
    throttled_periods: int
    use: Use


class CpuMeter:
    def __init__(self) -> None:
        self._now = 0.0
        self._before: dict[Cgroup, _Sample] = {}
        self._latest: dict[Cgroup, _Sample] = {}

    def start_round(self, now: float) -> None:
        self._now, self._before, self._latest = now, self._latest, {}

    def use_of(self, cgroup: Cgroup) -> Use:
        if cgroup not in self._latest:
            stat = dict(line.split() for line in cgroup.read("cpu.stat").splitlines())
            used, throttled, use = int(stat["usage_usec"]), int(stat.get("nr_throttled", 0)), Use()
            if (old := self._before.get(cgroup)) and (seconds := self._now - old.at) > 0:
                use = Use((used - old.microseconds) / 1e6 / seconds, throttled > old.throttled_periods, seconds)
            self._latest[cgroup] = _Sample(self._now, used, throttled, use)
        return self._latest[cgroup].use


class Quota(NamedTuple):
    """In microseconds."""

    runtime: int | None  # None is no limit
    period: int

    @classmethod
    def of(cls, cgroup: Cgroup) -> "Quota":
        """As the kubelet has set it."""
        runtime, period = cgroup.original("cpu.max").split()
        return cls(None if runtime == "max" else int(runtime), int(period))

    def changed_to(self, runtime: float) -> dict[str, str]:
        """Ours is odd, and the kubelet's a round number, so that neither is taken for the other."""
        return {} if runtime == self.runtime else {"cpu.max": f"{int(runtime) | 1} {self.period}"}

"""While a RecommendationProfile exists, measures the workloads that it selects, and keeps their Recommendations."""

import asyncio
import logging
import time

from cachetools import TTLCache

from extender.features.feature import Runtime
from extender.features.load.config import LoadConfig
from extender.features.recommend.config import RecommendConfig
from extender.features.recommend.objects import PROFILES, Profile, Recommendation
from extender.features.recommend.past import read_past
from extender.features.recommend.reading import ScaledOn, scaled_on
from extender.features.recommend.recommendation import Profiled
from extender.features.recommend.sampling import sample
from extender.features.recommend.store import Gist, Store
from extender.kube.client import ApiError, decode, ignoring
from extender.runtime.pacing import in_slices
from extender.runtime.prometheus import PrometheusError, prometheus_at
from extender.state import Cluster, Workload

log = logging.getLogger(__name__)

_MOST_PODS_A_SECOND = 500
_ROUNDS_A_CHECKPOINT = 10
_ASK_AGAIN_AFTER = 3600  # seconds, for a workload whose history Prometheus could not fill
_PROBLEM = "Recommendation"


class Recommending:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self._cluster, self._client = cluster, runtime.client
        self._config = cluster.config[RecommendConfig]
        self._store = Store(runtime.client, runtime.writes)
        self._profiles: list[Profile] = []
        self._profiled: dict[Workload, Profiled] = {}
        self._scaled_on: ScaledOn | None = None  # read again with the Recommendations
        self._loaded_at = 0.0
        self._asked: TTLCache[Workload, bool] = TTLCache(100_000, _ASK_AGAIN_AFTER, time.time)
        self._refused: TTLCache[Workload, bool] = TTLCache(100_000, self._checkpoint_period, time.time)

    @property
    def _interval(self) -> float:
        pods = len(self._cluster.pods) * bool(self._profiles)
        return max(self._config.interval, pods / _MOST_PODS_A_SECOND)

    @property
    def _checkpoint_period(self) -> float:
        return _ROUNDS_A_CHECKPOINT * self._interval

    async def run(self) -> None:
        while True:
            started, problem = time.time(), ""
            try:
                await self._round(started + self._interval)
            except ApiError as error:
                problem = str(error)
            self._cluster.problems.note(_PROBLEM, "list", problem)
            await asyncio.sleep(max(started + self._interval - time.time(), self._interval / 10))

    async def _round(self, deadline: float) -> None:
        """The writes that do not fit in wait for the next, so that no reading is missed."""
        listed = None
        with ignoring(404, *[403] * (not self._profiles)):  # the CRD, or the right, may predate this feature
            listed = await self._client.items(PROFILES.at())
        if listed is None:
            self._profiles = []
            return
        self._profiles = [decode(raw, Profile) for raw in listed]
        if not self._loaded_at or (self._profiles and time.time() > self._loaded_at + self._checkpoint_period):
            await self._store.load(self._profiled)
            self._loaded_at, self._scaled_on = time.time(), None
        await self._select()
        if self._profiled:
            await self._measure(deadline)
            if self._scaled_on is None:
                self._scaled_on = await scaled_on(self._client)
        await self._write(deadline)

    def _is_selected(self, workload: Workload) -> bool:
        return workload not in self._store.foreign and any(one.selects(workload) for one in self._profiles)

    async def _select(self) -> None:
        """A workload with no pods keeps its history until it is deleted."""
        async for workload in in_slices([*self._cluster.replicas, *self._profiled]):
            if self._is_selected(workload) and (workload in self._cluster.replicas or workload in self._store.stored):
                self._profiled.setdefault(workload, Profiled(workload))
            else:
                self._profiled.pop(workload, None)

    async def _measure(self, deadline: float) -> None:
        problems, access = [], self._cluster.config[LoadConfig].prometheus
        try:
            with ignoring(*[404] * bool(access.url)):
                await sample(self._cluster, self._client, self._profiled, self._interval)
        except ApiError as error:
            problems.append(f"pods cannot be measured: {error}")
        try:
            if access.url:
                await self._read_past((time.time() + deadline) / 2)
        except PrometheusError as error:
            problems.append(f"the past cannot be read: {error}")
        self._cluster.problems.note(_PROBLEM, "history", "; ".join(problems))

    async def _read_past(self, deadline: float) -> None:
        """For a history that is too short, or that metrics.k8s.io does not keep up."""
        async with prometheus_at(self._cluster.config[LoadConfig].prometheus) as prometheus:
            async for workload, ours in in_slices(list(self._profiled.items())):
                now, replicas = time.time(), len(self._cluster.replicas.get(workload, ()))
                is_stale = ours.measured_at < now - _ASK_AGAIN_AFTER
                is_short = ours.seconds < self._config.min_history
                if replicas and workload not in self._asked and (is_stale or is_short):
                    self._asked[workload] = True
                    past = await read_past(prometheus, Profiled(workload) if is_short else ours, replicas, now)
                    if past.seconds > ours.seconds:
                        ours.take_over(past)
                    if time.time() > deadline:
                        return

    def _recommendation(self, workload: Workload) -> Recommendation:
        scaled = (self._scaled_on or {}).get(workload, ())
        return self._profiled[workload].recommendation(self._config.min_history, scaled)

    async def _due(self) -> list[Workload]:
        """News comes first, and then the oldest checkpoints."""
        due = dict.fromkeys(self._store.stored.keys() - self._profiled.keys(), 0.0)
        async for workload, profiled in in_slices(self._profiled.items()):
            stored = self._store.stored.get(workload)
            if stored is None or Gist.of(self._recommendation(workload)).differs_from(stored.gist):
                due[workload] = 0
            elif profiled.measured_at > stored.measured_at + self._checkpoint_period:
                due[workload] = stored.measured_at
        return sorted(due, key=due.__getitem__)

    async def _write(self, deadline: float) -> None:
        async for workload in in_slices(await self._due()):
            if workload in self._refused:
                continue
            try:
                if workload in self._profiled:
                    await self._store.save(self._profiled[workload], self._recommendation(workload))
                else:
                    await self._store.delete(workload)
            except ApiError as error:
                if not error.is_definite:
                    raise
                self._refused[workload] = True
                log.log(logging.DEBUG if error.status == 404 else logging.WARNING, "%s: %s", "/".join(workload), error)
            if time.time() > deadline:
                return

"""The figures of a snapshot as it stands, counted as those of a run are."""

import math

import msgspec
import numpy as np

from extender.tools.simulate.model.measures import OF_READINGS, Measures, Result
from extender.tools.simulate.scenario.setting import Setting

_OF_PODS = "podsWithoutIp", "podsPendingAtEnd", "nodeHours", "costPerMonth", "podsPerUnitAtEnd"
_OF_REPLICAS = "worstNodePercent", "worstZonePercent"


def measure_today(setting: Setting) -> Result | None:
    """As if that moment lasted for the whole duration. It has only the figures that one moment can tell."""
    snapshot = setting.snapshot
    if not (snapshot.nodes and (snapshot.on_node or snapshot.readings)):
        return None
    cluster = setting.new_cluster()
    measures = Measures(setting, cluster, bills_every_node=True)
    for column, name in enumerate(setting.nodes):
        for _, original in snapshot.on_node.get(name, ()):
            cluster.set_pod(pod := msgspec.structs.replace(original), setting.start)
            measures.count_bound(pod, column, "ip" if original in snapshot.without_ip else None)
        if name not in snapshot.nodes and name not in snapshot.on_node:
            cluster.remove_node(name, setting.start)
    measures.counts["pending"] = sum(not pod.node or pod in snapshot.without_ip for _, pod in snapshot.pods)
    rows = np.array([cluster.nodes.row_of.get(name, 0) for name in setting.nodes])
    loads = np.array([snapshot.readings.get(name, (math.nan, math.nan)) for name in setting.nodes])
    measures.sample(0, setting.scenario.duration, rows, np.minimum(loads, cluster.nodes.size[rows]))
    result = measures.result()
    has_readings, has_replicas = not np.isnan(result.cpu_percent).all(), result.figures["worstNodePercent"] > 0
    known = _OF_PODS + OF_READINGS * has_readings + _OF_REPLICAS * has_replicas
    result.figures = {key: value for key, value in result.figures.items() if key in known}
    return result

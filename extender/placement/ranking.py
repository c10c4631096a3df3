"""Ranks the nodes that pass, by cache tier and then load, and cuts the ranking to a shortlist."""

import zlib
from typing import NamedTuple

import numpy as np

from extender.jit import Floats, Ints, Mask, kernel, unsigned
from extender.placement.case import Case
from extender.placement.rules import cache, load

ZONE_LABEL = "topology.kubernetes.io/zone"
_JITTER = 4e-7  # varies ties between pods


class Ranking(NamedTuple):
    cache_points: Floats
    busyness: Floats
    handicap: Floats
    merit: Floats  # higher is better


@kernel
def _merit(cache_points: Floats, busyness: Floats, handicap: Floats, weight: float) -> Floats:
    merit = np.empty(len(busyness))
    for index in range(len(merit)):
        busy = busyness[index] + handicap[index]
        # Overfull nodes keep their order, but never cost as much as twice the weight.
        merit[index] = cache_points[index] - weight * (busy if busy <= 1 else 2 - 1 / busy)
    return merit


def rank(case: Case, needs: cache.Needs, rows: Ints) -> Ranking:
    cluster = case.cluster
    parts = (
        cache.points(cluster, needs, rows),
        load.busyness(case, rows),
        cache.handicap(cluster, needs, rows),
    )
    return Ranking(*parts, _merit(*parts, float(cluster.config.load.rank_weight)))


def discouraged(case: Case) -> Mask:
    return case.cluster.nodes.untolerated(case.pod.spec.tolerations, "PreferNoSchedule")


@kernel
def _best_of_each_zone(rows: Ints, merit: Floats, zones: Ints, last: Mask, wanted: int, seed: int) -> Ints:
    # A group is a zone's ordinary nodes (even) or its discouraged ones (odd). Each keeps its best, in order.
    groups = np.empty(len(rows), np.int64)
    group_count = 0
    for index in range(len(rows)):
        row = unsigned(rows[index])
        groups[index] = group = 2 * zones[row] + last[row]
        group_count = max(group_count, group + 1)
    starts = np.zeros(group_count + 1, np.int64)
    for group in groups:
        starts[unsigned(group + 1)] += 1
    for group in range(group_count):
        starts[group + 1] = starts[group] + min(starts[group + 1], wanted)
    best, values = np.zeros(starts[-1], np.int64), np.full(starts[-1], -np.inf)
    bars = np.full(group_count, -np.inf)  # what it takes to get into a group's best
    for index in range(len(rows)):
        group = groups[index]
        if merit[index] + _JITTER > bars[unsigned(group)]:
            mixed = ((rows[index] + seed) * 0x9E3779B1) & 0xFFFFFFFF
            value = merit[index] + (((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF) * (_JITTER / 2**32)
            first, place = starts[group], starts[group + 1] - 1
            if value > values[place]:
                while place > first and values[place - 1] < value:
                    best[place], values[place] = best[place - 1], values[place - 1]
                    place -= 1
                best[place], values[place] = index, value
                bars[group] = values[starts[group + 1] - 1]

    picks, taken = np.empty(min(wanted, len(rows)), np.int64), np.zeros(group_count, np.int64)
    for pick in range(len(picks)):
        winner, winning = 0, (2, 0, 0.0)
        for group in range(group_count):
            place = starts[group] + taken[group]
            if place < starts[group + 1] and (group % 2, taken[group], -values[place]) < winning:
                winner, winning = group, (group % 2, taken[group], -values[place])
        picks[pick] = best[starts[winner] + taken[winner]]
        taken[winner] += 1
    return picks


def shortlist(case: Case, rows: Ints, merit: Floats) -> Ints:
    """Indexes into `rows`, the best first."""
    length = 0 if case.pod.spec.has_soft_preferences else case.cluster.config.shortlist
    zones = case.cluster.nodes.labels.codes(ZONE_LABEL)
    picks = _best_of_each_zone(rows, merit, zones, discouraged(case), length or 1, zlib.crc32(case.pod.uid.encode()))
    if length:
        return picks
    everyone = np.arange(len(rows))
    everyone[0], everyone[picks[0]] = picks[0], 0
    return everyone

"""The index answers as a search of every pod would, whatever has come and gone."""

from random import Random

import numpy as np
import pytest

from extender.kube.objects import Requirement
from extender.kube.selectors import matches
from extender.scheduling import SchedulingContext
from tests.support import build
from tests.support.build import node, pod
from tests.support.world import World

KEYS = "app", "tier", "apps.kubernetes.io/pod-index"


@pytest.mark.parametrize("seed", range(15))
def test_selectors_and_terms_agree_with_a_search_and_nothing_is_left_behind(seed):
    random, world = Random(seed), World(*(node(name) for name in "abc"))
    cluster, index = world.cluster, world.cluster.pod_index

    def labels():
        return {key: random.choice("xy") for key in random.sample(KEYS, random.randint(0, 3))}

    for _ in range(60):
        name, namespace = random.choice("pqrstu"), random.choice(["default", "other"])
        one = pod(name, labels(), meta={"namespace": namespace}, affinity=build.prefers_apart(labels()))
        uid, action = f"{namespace}/{name}", random.choice(["reserve", "bind", "bind", "end", "delete"])
        if action == "reserve":
            world.filter(one)
        elif action == "delete":
            cluster.remove_pod(uid, world.now)
        else:
            one["spec"]["nodeName"] = random.choice("abc")
            one["metadata"] |= {"deletionTimestamp": build.stamp(world.now)} if action == "end" else {}
            world.add(one)
        placed = [(other, other.row) for other in cluster.pods.values()]
        placed += [(held.pod, held.rows[0]) for held in cluster.reservations.open.values()]
        asking = world.record(pod("asking", labels()))
        context = SchedulingContext(cluster, asking, np.zeros(0, np.int64), world.now)
        selector = tuple(Requirement(key, random.choice(["In", "NotIn"]), (value,)) for key, value in labels().items())
        for with_terminating in (False, True):
            counted = ((other, row) for other, row in placed if with_terminating or not other.terminating)
            rows = [row for other, row in counted if other.namespace == namespace and matches(selector, other.labels)]
            found = context.pods_by_row([namespace], selector, with_terminating=with_terminating)
            assert found.tolist() == context.by_row(rows).tolist()
        terms = ((term, row) for other, row in placed if other.namespace == "default" for term in other.affinity_terms)
        expected = sorted(row for term, row in terms if matches(term.selector, asking.labels))
        assert sorted(row for _, rows in index.terms_selecting(asking) for row in rows) == expected
    for uid in [*cluster.pods, *cluster.reservations.open]:
        cluster.remove_pod(uid, world.now)
    assert not any(vars(index).values())

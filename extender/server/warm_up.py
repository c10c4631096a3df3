"""Compiles every kernel before the first request, by placing a pod on the demo cluster."""

import time

import orjson

from extender.cluster.state import Cluster
from extender.config import Config
from extender.placement.placer import Placer
from extender.server import wire
from extender.server.names import NameTable
from extender.sources.manifests import DEMO_CLUSTER, load_manifests, read_manifests


def compile_kernels() -> None:
    now = time.time()
    cluster = Cluster(Config())
    load_manifests(cluster, read_manifests([DEMO_CLUSTER]), now)
    offer = wire.read_offer(orjson.dumps({"Pod": {}, "NodeNames": cluster.nodes.existing()}), now)
    rows, placer = NameTable(cluster.nodes).rows(offer.names), Placer(cluster)
    decision = placer.consider(offer.pod, rows, now)
    placer.commit(decision)
    wire.filter_result(offer, decision.picks, decision.choice.verdicts)
    wire.priorities(offer, placer.score(offer.pod, rows, now))

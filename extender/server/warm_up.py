"""Compiles every kernel before the first request, by placing a pod on the demo cluster."""

import time

import orjson

from extender.cluster.state import Cluster
from extender.config import Config
from extender.placement.placer import Placer
from extender.placement.verdict import count_verdicts
from extender.server import wire
from extender.server.names import NameTable
from extender.sources.manifests import DEMO_CLUSTER, load_manifests, read_manifests


def compile_kernels() -> None:
    now = time.time()
    cluster = Cluster(Config())
    load_manifests(cluster, read_manifests([DEMO_CLUSTER]), now)
    body = orjson.dumps({"Pod": {"metadata": {"labels": {"app": "web"}}}, "NodeNames": cluster.nodes.existing()})
    table = NameTable(cluster.nodes)
    offer = wire.read_offer(body, table, lambda *_: None, now)
    rows, placer = offer.names.rows, Placer(cluster)
    decision = placer.consider(offer.pod, rows, now)
    placer.commit(decision)
    count_verdicts(decision.choice.verdicts)
    wire.filter_result(offer, table.in_row_order(offer.names), decision.picks, decision.choice.verdicts)
    wire.priorities(offer, placer.score(offer.pod, rows, now))
